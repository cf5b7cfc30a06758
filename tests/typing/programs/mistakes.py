"""One mistake in each function, on the marked line. Its docstring is its row in docs/typing.md."""

from typing import Any, Literal, TypeVar

import numpy as np
import numpy.typing as npt

import kernelabi as ka
from kernelabi import f32, f64, i32, u8

F = TypeVar("F", bound=ka.Float)

SOURCE = """
struct Particle { float3 position; float mass; };
__global__ void step(Particle* particles, int n) {}
"""
module = ka.Module.from_cuda(SOURCE)


class Particle(ka.Struct):
    position: ka.Vec3[f32]
    mass: f32


class Wall(ka.Struct):
    height: f64


class Trace(ka.Struct):
    samples: ka.FixedArray[f32, Literal[4]]


@module.bind
def step(particles: ka.MutPtr[Particle], n: i32) -> None: ...


@ka.kernel
def scale(factor: f32, x: ka.Slice[f32], count: u8) -> None: ...


@ka.kernel
def spawn(template: Particle, particles: ka.MutSlice[Particle]) -> None: ...


@ka.kernel
def copy(source: ka.Slice[F], target: ka.MutSlice[F]) -> None: ...


@ka.kernel
def reduce(scratch: ka.SharedSlice[f32]) -> None: ...


@ka.function
def weight(particle: Particle) -> f32:
    return particle.mass * 9.81


@ka.function
def clear(x: ka.MutSlice[f32]) -> None:
    x[0] = 0


narrow: ka.DeviceArray[f32] = ka.zeros(8, f32)
wide: ka.DeviceArray[f64] = ka.zeros(8, f64)
narrow_host: npt.NDArray[np.float32] = np.zeros(8, np.float32)
wide_host: npt.NDArray[np.float64] = np.zeros(8, np.float64)
particles = ka.zeros(8, Particle)
walls = ka.zeros(8, Wall)


def too_few() -> None:
    """An argument too few"""
    scale[1, 8](2.0, narrow)  # wrong


def too_many() -> None:
    """An argument too many, through `launch`"""
    scale.launch(ka.LaunchConfig(1, 8), 2.0, narrow, 8, 8)  # wrong


def exchanged() -> None:
    """An array and a number exchanged, through `forall`"""
    scale.forall(8)(narrow, 2.0, 8)  # wrong


def misspelt() -> None:
    """A misspelt keyword"""
    scale[1, 8](2.0, narrow, length=8)  # wrong


def float_for_integer() -> None:
    """A float for an integer"""
    scale[1, 8](2.0, narrow, 8.0)  # wrong


def wrong_device_array() -> None:
    """A `DeviceArray[f64]` for a `Slice[f32]`"""
    scale[1, 8](2.0, wide, 8)  # wrong


def wrong_host_array() -> None:
    """An `NDArray[float64]` for a `Slice[f32]`"""
    scale[1, 8](2.0, wide_host, 8)  # wrong


def wrong_fresh_array() -> None:
    """`ka.zeros(8, i32)` for a `Slice[f32]`"""
    scale[1, 8](2.0, ka.zeros(8, i32), 8)  # wrong


def wrong_struct() -> None:
    """Another Struct"""
    spawn[1, 8](Wall(), particles)  # wrong


def wrong_struct_array() -> None:
    """An array of another Struct"""
    spawn[1, 8](Particle(), walls)  # wrong


def numbers_for_structs() -> None:
    """An array of numbers for one of Structs"""
    spawn[1, 8](Particle(), wide_host)  # wrong


def wrong_pointee() -> None:
    """An array of another Struct, for a C++ pointer"""
    step[1, 8](walls, 8)  # wrong


def number_for_pointer() -> None:
    """A number for a C++ pointer"""
    step[1, 8](0, 8)  # wrong


def array_for_length() -> None:
    """An array for the length of a `SharedSlice`"""
    reduce[1, 8](narrow)  # wrong


def generics_disagree() -> None:
    """Two DeviceArrays that disagree on a TypeVar"""
    copy[1, 8](narrow, wide)  # wrong


def host_generics_disagree() -> None:
    """Two numpy arrays that disagree on a TypeVar"""
    copy[1, 8](narrow_host, wide_host)  # wrong


def outside_bound() -> None:
    """Structs for a TypeVar that is bound to floats"""
    copy[1, 8](walls, walls)  # wrong


def called() -> None:
    """A kernel called like a function"""
    scale(2.0, narrow, 8)  # wrong


def fractional_grid() -> None:
    """A float as the grid"""
    scale[8 / 8, 8](2.0, narrow, 8)  # wrong


def out_of_range() -> None:
    """A number out of range"""
    scale[1, 8](2.0, narrow, 256)  # wrong


def wrong_axes() -> None:
    """Another number of axes"""
    scale[1, 8](2.0, narrow_host.reshape(2, 4), 8)  # wrong


def wrong_dtype() -> None:
    """A structured dtype with other fields"""
    spawn[1, 8](Particle(), np.zeros(8, ka.dtype(Wall)))  # wrong


def unbound() -> None:
    """Any wrong argument to an unbound `module["step"]`"""
    module["step"][1, 8](walls, 8)  # wrong


def write_to_slice() -> object:
    """A write to a `Slice`"""

    @ka.kernel
    def kernel(x: ka.Slice[f32]) -> None:
        x[0] = 1  # wrong

    return kernel.ptx


def write_to_reference() -> object:
    """A write to a `Ref`"""

    @ka.kernel
    def kernel(x: ka.Ref[f32]) -> None:
        x.value = 1  # wrong

    return kernel.ptx


def atomic_on_slice() -> object:
    """An atomic on a `Slice`"""

    @ka.kernel
    def kernel(x: ka.Slice[f32]) -> None:
        ka.atomic.add(x, 0, 1)  # wrong

    return kernel.ptx


def lent_to_writer() -> object:
    """A `Slice` given to a function that takes a `MutSlice`"""

    @ka.kernel
    def kernel(x: ka.Slice[f32]) -> None:
        clear(x)  # wrong

    return kernel.ptx


def write_to_field() -> object:
    """A write to a field of an element of a `Slice`"""

    @ka.kernel
    def kernel(x: ka.Slice[Particle]) -> None:
        x[0].mass = 1  # wrong

    return kernel.ptx


def write_to_member_array() -> object:
    """A write to an array within a `Ref`"""

    @ka.kernel
    def kernel(x: ka.Ref[Trace]) -> None:
        x.value.samples[0] += 1  # wrong

    return kernel.ptx


def unknown_field() -> object:
    """A field that is not there"""

    @ka.kernel
    def kernel(x: ka.MutSlice[Particle]) -> None:
        x[0].charge = 1  # wrong

    return kernel.ptx


def missing_axis() -> object:
    """The `w` of a `Vec3`"""

    @ka.kernel
    def kernel(x: ka.MutSlice[Particle]) -> None:
        x[0].mass = x[0].position.w  # wrong

    return kernel.ptx


def unknown_keyword() -> object:
    """A constructor with an unknown field"""

    @ka.kernel
    def kernel(x: ka.MutSlice[Particle]) -> None:
        x[0] = Particle(weight=1)  # wrong

    return kernel.ptx


def wrong_initialiser() -> object:
    """A constructor with a number for a vector"""

    @ka.kernel
    def kernel(x: ka.MutSlice[Particle]) -> None:
        x[0] = Particle(position=1.0)  # wrong

    return kernel.ptx


def wrong_argument() -> object:
    """Another Struct given to a function"""

    @ka.kernel
    def kernel(x: ka.MutSlice[f32], wall: Wall) -> None:
        x[0] = weight(wall)  # wrong

    return kernel.ptx


def mixed() -> object:
    """`f32` plus `f64`"""

    @ka.kernel
    def kernel(x: ka.MutSlice[f64], a: f32) -> None:
        x[0] = x[1] + a  # wrong

    return kernel.ptx


def narrowed() -> object:
    """An `f64` stored as an `f32`"""

    @ka.kernel
    def kernel(x: ka.MutSlice[f32], a: f64) -> None:
        x[0] = a  # wrong

    return kernel.ptx


def narrowed_integer() -> object:
    """An `i32` stored as a `u8`"""

    @ka.kernel
    def kernel(x: ka.MutRef[u8], a: i32) -> None:
        x.value = a + 1  # wrong

    return kernel.ptx


def narrowed_index() -> object:
    """`ka.global_id()` stored as an `i32`"""

    @ka.kernel
    def kernel(x: ka.MutSlice[i32]) -> None:
        x[0] = ka.global_id()  # wrong

    return kernel.ptx


def quotient_as_integer() -> object:
    """A quotient stored as an integer"""

    @ka.kernel
    def kernel(x: ka.MutSlice[i32]) -> None:
        x[0] = x[1] / 2  # wrong

    return kernel.ptx


def float_index() -> object:
    """A float as an index"""

    @ka.kernel
    def kernel(x: ka.MutSlice[f32]) -> None:
        x[0] = x[len(x) / 2]  # wrong

    return kernel.ptx


def extra_index() -> object:
    """Two indices into a `Slice`"""

    @ka.kernel
    def kernel(x: ka.MutSlice[f32]) -> None:
        x[0] = x[0, 1]  # wrong

    return kernel.ptx


def extra_axis() -> object:
    """Three names for `ka.index(2)`"""

    @ka.kernel
    def kernel(x: ka.MutSlice3D[f32]) -> None:
        i, j, k = ka.index(2)  # wrong
        x[i, j, k] = 0

    return kernel.ptx


def write_to_batch() -> object:
    """A write to a `Slice4D`"""

    @ka.kernel
    def kernel(x: ka.Slice4D[f32]) -> None:
        x[ka.index(4)] = 0  # wrong

    return kernel.ptx


def lost_write() -> object:
    """A write to a copy that is never read"""

    @ka.kernel
    def kernel(x: ka.MutSlice[Trace]) -> None:
        trace = x[0]
        trace.samples[0] = 1  # wrong

    return kernel.ptx


def unannotated() -> object:
    """A parameter with no annotation"""

    @ka.kernel
    def kernel(n, x: ka.Slice[f32]) -> None: ...  # wrong

    return kernel.ptx


def unsupported() -> object:
    """A `list[int]` parameter"""

    @ka.kernel(max_threads=8)
    def kernel(sizes: list[int]) -> None: ...  # wrong

    return kernel.ptx


def anything() -> object:
    """An `Any` parameter"""

    @ka.kernel
    def kernel(x: Any) -> None: ...  # wrong

    return kernel.ptx


def unsupported_element() -> object:
    """A `Slice[str]` parameter"""

    @ka.kernel
    def kernel(x: ka.Slice[str]) -> None: ...  # wrong

    return kernel.ptx


def with_default() -> object:
    """A parameter with a default"""

    @ka.kernel
    def kernel(n: int = 1) -> None: ...  # wrong

    return kernel.ptx


def raw_pointer() -> object:
    """A raw pointer without `unsafe=True`"""

    @ka.kernel(unsafe=False)
    def kernel(x: ka.Ptr[f32]) -> None: ...  # wrong

    return kernel.ptx


def with_result() -> object:
    """A kernel with a result"""

    @ka.kernel  # wrong
    def kernel(x: f32) -> f32:  # wrong
        return x

    return kernel.ptx


def method() -> object:
    """A kernel as a method"""

    class Solver:
        @ka.kernel
        def kernel(self, x: f32) -> None: ...  # wrong

    return Solver.kernel.ptx
