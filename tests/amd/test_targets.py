"""The expected values are those of LLVM's "User Guide for AMDGPU Backend"."""

import pytest

from kernelabi.amd import targets
from kernelabi.artifact import Artifact
from kernelabi.target import Target


@pytest.mark.parametrize(
    ("arch", "vendor", "warp_size"),
    [
        ("sm_90", "nvidia", 32),
        ("gfx90a", "amd", 64),
        ("gfx942:sramecc+:xnack-", "amd", 64),
        ("gfx1030", "amd", 32),
        ("gfx1100", "amd", 32),
    ],
)
def test_a_name_gives_the_vendor_and_the_warp_size(arch, vendor, warp_size):
    assert Target.named(arch) == Target(vendor, arch, warp_size)


@pytest.mark.parametrize(
    ("gpu", "offered", "chosen"),
    [
        ("gfx942:sramecc+:xnack-", "sm_80 gfx90a gfx942", "gfx942"),
        ("gfx90a:sramecc+:xnack-", "gfx90a gfx90a:xnack- gfx90a:xnack+", "gfx90a:xnack-"),
        ("gfx90a:sramecc+:xnack-", "gfx90a:xnack+", None),
        ("gfx1101", "gfx1100", None),
        ("sm_80", "sm_80", None),
    ],
)
def test_code_runs_on_its_own_processor_if_the_features_agree(gpu, offered, chosen):
    artifacts = [Artifact("hsaco", Target.named(arch), b"") for arch in offered.split()]
    best = targets.best(gpu, artifacts)
    assert (best and best.target.arch) == chosen
