from tests.compiler.conftest import ptxas_accepts_every_kernel

__all__ = ["ptxas_accepts_every_kernel"]
