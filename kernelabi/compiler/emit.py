"""Stage 4: makes the checks in LLVM IR cheap, links the vendor's maths, and optimises it all."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Sequence

import llvmlite.binding as llvm

from kernelabi import locks
from kernelabi.compiler.bounds import rewriting, symbols

LLVM_VERSION = f"LLVM {'.'.join(map(str, llvm.llvm_version_info))}"

lock = locks.new()  # A target machine serves one thread at a time.


@contextlib.contextmanager
def _option(name: str, value: int, default: int) -> Iterator[None]:
    """Set one of LLVM's options for a while, since they belong to the whole process."""
    llvm.set_option("", f"-{name}={value}")
    try:
        yield
    finally:
        llvm.set_option("", f"-{name}={default}")


@contextlib.contextmanager
def _parsed(ir: str) -> Iterator[tuple[llvm.ContextRef, llvm.ModuleRef]]:
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        module.verify()  # This raises an exception, where the back end would abort the process.
        yield context, module


def in_registers(ir: str, machine: llvm.TargetMachine) -> str:
    """Inline the small functions and put the variables in registers, which `bounds` needs."""
    with _parsed(ir) as (_, module):
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_dead_code_elimination_pass()
        passes.add_instruction_namer_pass()
        tuning = llvm.create_pipeline_tuning_options()
        passes.run(module, llvm.create_pass_builder(machine, tuning))
        return str(module)


@contextlib.contextmanager
def optimised(
    ir: str,
    maths: Collection[str],
    libraries: Sequence[bytes],
    machine: llvm.TargetMachine,
    unwinds_faults: bool,
) -> Iterator[llvm.ModuleRef]:
    """`libraries` has the bitcode of `maths` and all else that `ir` calls. Hold `lock` too."""
    if symbols.REQUIRE in ir:
        ir = rewriting.with_cheap_checks(in_registers(ir, machine), maths, unwinds_faults)
    with _parsed(ir) as (context, module):
        for bitcode in libraries:
            module.link_in(llvm.parse_bitcode(bitcode, context))
        for each in (*module.functions, *module.global_variables) if libraries else ():
            is_linked = each.name in maths or each.linkage == llvm.Linkage.linkonce_odr
            if is_linked and not each.is_declaration:
                each.linkage = "internal"
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
        builder = llvm.create_pass_builder(machine, tuning)
        # LLVM tries to prove each bounds check from all the conditions that dominate it. Every
        # check adds a condition, so without a low limit a long kernel takes quadratic time.
        with _option("constraint-elimination-max-rows", 32, default=500):
            builder.getModulePassManager().run(module, builder)
        # Redundant loads are gone by now. The back end would search 200 blocks for each one again.
        with _option("enable-gvn-memdep", 0, default=1):
            yield module
