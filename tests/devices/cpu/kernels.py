"""Builds and launches the kernels of these tests."""

import textwrap

import pytest

import kernelabi as ka
from kernelabi.nvidia.assemble import assemble


def supported(arch):
    """Skips the test on a GPU that is older than `arch`."""
    device = ka.device()
    if device.name != "cpu" and int(device.arch[3:]) < int(arch[3:]):
        pytest.skip(f"needs {arch}")
    return arch


def cuda(source, name="k", arch="sm_80", **options):
    return ka.Module.from_cuda(textwrap.dedent(source), arch=supported(arch), **options)[name]


def ptx(body, before="", target="sm_80"):
    """A kernel of one pointer, in `%p`. `%t` is its thread, and `%mine` points to that word."""
    text = f"""
        .version 8.3
        .target {target}
        .address_size 64
        {before}
        .visible .entry k(.param .u64 pointer) {{
            .reg .b64 %p, %mine, %d<8>;
            .reg .b32 %t, %r<16>;
            .reg .pred %q<4>;
            ld.param.u64 %p, [pointer];
            mov.u32 %t, %tid.x;
            mad.wide.u32 %mine, %t, 4, %p;
            {body}
            ret;
        }}"""
    assemble(text, supported(target))  # what ptxas refuses would be no test
    return ka.Module.from_ptx(text, allow_unverified=True)["k"]


def on_cpu(kernel, grid, block, *arguments, sanitize=False, **config):
    device = ka.device("cpu", sanitize=sanitize)
    kernel.launch(ka.LaunchConfig(grid, block, device=device, **config), *arguments)
    device.synchronize()


def fault_of(*launch, **options):
    with pytest.raises(ka.DeviceFault) as caught:
        on_cpu(*launch, **options)
    return caught.value


def line_of(source, marker):
    return next(n for n, line in enumerate(source.splitlines(), 1) if marker in line)
