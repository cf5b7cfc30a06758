"""Headers of CUDA's libraries, which a plain install lacks: where they are, or how to get them."""

from __future__ import annotations

import functools

from kernelabi.cxx.unit import Unit

# From how a header's name starts to the library's name for `cuda.pathfinder`, and to its wheel.
_LIBRARIES = {
    "cublas": ("cublas", "nvidia-cublas"),
    "cuda_profiler_api": ("profiler", "nvidia-cuda-profiler-api"),
    "cufft": ("cufft", "nvidia-cufft"),
    "curand": ("curand", "nvidia-curand"),
    "cusolver": ("cusolver", "nvidia-cusolver"),
    "cusparse": ("cusparse", "nvidia-cusparse"),
    "npp": ("npp", "nvidia-npp"),
}
_INCLUDED = rf'#[ \t]*include[ \t]*[<"]({"|".join(_LIBRARIES)})'


def folders(unit: Unit) -> list[str]:
    """Where a toolkit or a wheel has those that the unit includes. Search them last."""
    from cuda import pathfinder

    names = (_LIBRARIES[start][0] for start in unit.words(_INCLUDED))
    found = filter(None, map(pathfinder.find_nvidia_header_directory, names))
    return [*map(str, unit.options.toolkit_dirs), *found]


@functools.cache
def toolkit_folders() -> list[str]:
    """Those of CUDA's own headers."""
    try:
        from cuda import pathfinder
    except ImportError:  # as on macOS
        return []
    return list(filter(None, map(pathfinder.find_nvidia_header_directory, ("cudart", "cccl"))))


def how_to_get(header: str) -> str | None:
    """None unless the header is a library's."""
    for start, (_, wheel) in _LIBRARIES.items():
        if header.startswith(start):
            return (
                f"`pip install {wheel}` provides {header}, and so does a CUDA toolkit that "
                "CUDA_HOME names."
            )
    return None
