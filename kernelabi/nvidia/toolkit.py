"""Where CUDA's headers are, and what its compilers have in common.

Headers come from a toolkit, from NVIDIA's wheels or from NVRTC itself. Those of cuRAND and the
other libraries are not part of a plain install, so this also says how to get them.
"""

from __future__ import annotations

import functools
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelabi import cache
from kernelabi.ptx.syntax import Location

NVCC_FLAGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")

_ENVIRONMENT = ("CUDA_HOME", "CUDA_PATH", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH", *NVCC_FLAGS)
# These are the extras of NVIDIA's `cuda-toolkit` package that kernelabi depends on.
_PARTS = {
    12: "cccl,cudart,nvcc,nvjitlink,nvrtc",
    13: "cccl,crt,cudart,nvcc,nvjitlink,nvrtc,nvvm",
}
_WHEELS = (  # CUDA 13's names for them
    *("nvidia-cuda-nvrtc", "nvidia-cuda-cccl", "nvidia-cuda-crt", "nvidia-cuda-nvcc"),
    *("nvidia-cuda-runtime", "nvidia-nvjitlink", "nvidia-nvvm"),
)
# Every toolkit has this header. CUDA 12's wheels each have a folder, and it is in nvcc's.
_CRT = "crt/host_config.h"
_INCLUDE_FOLDER = re.compile(
    r"(.*/(?:cuda[-\d.]*|CUDA/v[\d.]+|targets/[^/]+"
    r"|nvidia/(?:cu(?:\d+|da_\w+|blas|fft|rand|solver|sparse)|npp))(?:/bin/\.\.)?/include)/"
)
# This maps a header's prefix to its library's name in `cuda.pathfinder`, and to its wheel.
_LIBRARIES = {
    "cublas": ("cublas", "nvidia-cublas"),
    "cuda_profiler_api": ("profiler", "nvidia-cuda-profiler-api"),
    "cufft": ("cufft", "nvidia-cufft"),
    "curand": ("curand", "nvidia-curand"),
    "cusolver": ("cusolver", "nvidia-cusolver"),
    "cusparse": ("cusparse", "nvidia-cusparse"),
    "npp": ("npp", "nvidia-npp"),
}


class Compilation(NamedTuple):
    """The result of one run of NVRTC or nvcc."""

    ptx: str  # empty if the compiler refused the source
    log: str
    files: Sequence[str]  # the headers that it read


def encoded(text: str) -> bytes:
    """Encodes text for a compiler, restoring any bytes of the file that were not UTF-8."""
    return text.encode(errors="surrogateescape")


def find_program(name: str) -> str | None:
    """Returns the path of a program from NVIDIA's wheel, or else from a toolkit."""
    try:
        from cuda import pathfinder
    except ImportError:  # There are no wheels for macOS.
        return None
    found: str | None = pathfinder.find_nvidia_binary_utility(name)
    return found or shutil.which(name)


def run(command: Sequence[str | Path], folder: Path, **environment: str) -> tuple[int, str]:
    """Runs one of CUDA's programs in `folder`, and returns its status and all that it printed."""
    import subprocess  # A cached build loads this module, and starts no process.

    result = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | environment | {"LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    return result.returncode, result.stdout.decode(errors="replace")


def toolchain_key() -> str:
    """Returns text that changes when a compiler is installed, upgraded or reconfigured."""
    environment = [os.environ.get(name, "") for name in _ENVIRONMENT]
    return repr([cache.installed_versions(), _compilers_on(os.getenv("PATH")), environment])


def wheels() -> dict[str, str]:
    """Returns the version of each installed wheel of NVIDIA's, by a name like "nvidia-nvvm"."""
    found = re.findall(r"(nvidia_\w+)-(\S+)\.dist-info", cache.installed_versions())
    return {name.replace("_", "-"): version for name, version in found}


def major_release() -> int:
    """Whether the wheels in use are those of CUDA 12 or 13. With both, pathfinder takes 13's."""
    installed = wheels()
    return 12 if "nvidia-cuda-nvrtc-cu12" in installed and _WHEELS[0] not in installed else 13


def install_command(major: int = 0, flags: str = "") -> str:
    """Returns the command that installs one release of all the parts of CUDA that we use."""
    major = major or major_release()
    wanted = f"'cuda-toolkit[{_PARTS[major]}]=={major}.*' 'cuda-bindings=={major}.*'"
    return f"pip install {flags}{' ' * bool(flags)}{wanted}"


def switch_command(major: int) -> str:
    """Works like `install_command`, but first removes the wheels that would hide that release."""
    hiding = [name for name in _WHEELS if major < 13 and name in wheels()]
    return f"pip uninstall -y {' '.join(hiding)} && " * bool(hiding) + install_command(major)


@functools.cache
def include_folders() -> list[str]:
    """Returns the folders of CUDA's own headers."""
    folders = _folders_of(["cudart", "cccl"])
    if folders and not Path(folders[0], _CRT).is_file():
        folders += _folders_of(["nvcc"])
    return folders


def library_folders(headers: Iterable[str]) -> list[str]:
    """Returns the folders of the installed libraries to which these headers belong."""
    return _folders_of(dict.fromkeys(name for name, _ in filter(None, map(_library, headers))))


def how_to_get(header: str) -> str | None:
    """Says how to install a missing header, if it belongs to a CUDA library."""
    if (library := _library(header)) is None:
        return None
    wheel = library[1] + "-cu12" * (major_release() == 12)
    return (
        f"`pip install {wheel}` provides {header}, and so does a CUDA toolkit that CUDA_HOME names."
    )


def is_include_folder(folder: Path) -> bool:
    """True for /usr/local/cuda/include, but not for /usr/include, which holds other headers too."""
    return _is_in_toolkit(f"{folder.as_posix().removesuffix('/cccl')}/", whole=True)


@functools.lru_cache(maxsize=4096)
def is_header(file: str) -> bool:
    """Whether a header is CUDA's own. A path from another machine is judged by its name."""
    path = file.replace("\\", "/")
    found = _INCLUDE_FOLDER.match(path)
    is_elsewhere = found is not None and not Path(found[1]).is_dir()
    return "__nv_nvrtc" in file or is_elsewhere or _is_in_toolkit(path, whole=False)


def users_location(files: Mapping[int, str], location: Location | None) -> Location | None:
    """Steps out of inlined CUDA headers, such as `atomicAdd`'s, to the user's own line."""
    while location and location.inlined_at:
        if location.line and not is_header(files.get(location.file, "")):
            break
        location = location.inlined_at
    return location


@functools.cache
def _compilers_on(search_path: str | None) -> str:
    names = ("nvcc", "ptxas", "g++")
    found = filter(None, (shutil.which(name, path=search_path) for name in names))
    return repr([(path, Path(path).stat().st_mtime_ns) for path in found])


def _is_in_toolkit(path: str, whole: bool) -> bool:
    found = _INCLUDE_FOLDER.fullmatch(path) if whole else _INCLUDE_FOLDER.match(path)
    homes = (".", "../../cuda_nvcc/include")
    return found is not None and any(Path(found[1], home, _CRT).is_file() for home in homes)


def _library(header: str) -> tuple[str, str] | None:
    return next((each for start, each in _LIBRARIES.items() if header.startswith(start)), None)


def _folders_of(libraries: Iterable[str]) -> list[str]:
    try:
        from cuda import pathfinder
    except ImportError:  # There are no wheels for macOS.
        return []
    return list(filter(None, map(pathfinder.find_nvidia_header_directory, libraries)))
