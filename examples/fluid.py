"""Hot smoke that rises in a box, by Stam's stable fluids, drawn into smoke.png.

Each step carries the smoke and the velocity along the flow, and then removes the velocity's
divergence by solving for a pressure. Lengths are in cells, times in steps, and y points down.
"""

import sys
from pathlib import Path
from typing import TypeVar

import numpy as np
from pictures import save

import kernelabi as ka
from kernelabi import f32, u8

Point = ka.Vec2[f32]
Colour = ka.Vec3[f32]
T = TypeVar("T", f32, Point)

SWEEPS = 40


@ka.function
def at(field: ka.Slice2D[T], row: int, column: int) -> T:
    """Beyond a wall, a field repeats its edge."""
    height, width = field.shape
    return field[ka.math.clamp(row, 0, height - 1), ka.math.clamp(column, 0, width - 1)]


@ka.kernel
def advect(velocity: ka.Slice2D[Point], old: ka.Slice2D[T], new: ka.MutSlice2D[T]) -> None:
    row, column = ka.index(2)
    source = Point(column, row) - velocity[row, column]
    corner = ka.math.floor(source)
    (s, t), x, y = source - corner, int(corner.x), int(corner.y)
    upper = ka.math.lerp(at(old, y, x), at(old, y, x + 1), s)
    lower = ka.math.lerp(at(old, y + 1, x), at(old, y + 1, x + 1), s)
    new[row, column] = ka.math.lerp(upper, lower, t)


@ka.kernel
def heat(step: int, smoke: ka.MutSlice2D[f32], velocity: ka.MutSlice2D[Point]) -> None:
    row, column = ka.index(2)
    side = len(smoke)
    away = ka.math.distance(Point(column, row) / side, Point(0.5, 0.9))
    source = 1 - ka.math.smoothstep(0.03, 0.06, away)
    flicker = ka.random.Philox(1, step // 8).normal()
    smoke[row, column] = max(0.997 * smoke[row, column], source)
    velocity[row, column] += Point(source * flicker, -smoke[row, column]) * (side / 4000)


@ka.kernel
def relax(velocity: ka.Slice2D[Point], old: ka.Slice2D[f32], new: ka.MutSlice2D[f32]) -> None:
    """One Jacobi sweep towards the pressure whose Laplacian is the velocity's divergence."""
    y, x = ka.index(2)
    across = at(velocity, y, x + 1).x - at(velocity, y, x - 1).x
    down = at(velocity, y + 1, x).y - at(velocity, y - 1, x).y
    around = at(old, y, x - 1) + at(old, y, x + 1) + at(old, y - 1, x) + at(old, y + 1, x)
    new[y, x] = (around - (across + down) / 2) / 4


@ka.kernel
def project(pressure: ka.Slice2D[f32], velocity: ka.MutSlice2D[Point]) -> None:
    y, x = ka.index(2)
    across = at(pressure, y, x + 1) - at(pressure, y, x - 1)
    down = at(pressure, y + 1, x) - at(pressure, y - 1, x)
    is_inside = min(x, y) > 0 and max(x, y) < len(pressure) - 1
    velocity[y, x] = velocity[y, x] - Point(across, down) / 2 if is_inside else Point()


@ka.kernel
def paint(smoke: ka.Slice2D[f32], picture: ka.MutSlice2D[ka.Vec3[u8]]) -> None:
    glow = ka.math.smoothstep(Colour(0, 0.15, 0.5), Colour(0.5, 0.9, 1.3), smoke[ka.index(2)])
    picture[ka.index(2)] = ka.cast(ka.math.lerp(Colour(8, 10, 24), 255, glow), ka.Vec3[u8])


def main(path: Path, side: int = 256, steps: int = 240) -> None:
    cells = side, side
    smoke, pressure, spare = (ka.zeros(cells, f32) for _ in range(3))
    velocity, carried = ka.zeros(cells, Point), ka.empty(cells, Point)
    for step in range(steps):
        advect.forall(cells)(velocity, smoke, spare)
        advect.forall(cells)(velocity, velocity, carried)
        smoke, spare, velocity, carried = spare, smoke, carried, velocity
        heat.forall(cells)(step, smoke, velocity)
        for _ in range(SWEEPS):
            relax.forall(cells)(velocity, pressure, spare)
            pressure, spare = spare, pressure
        project.forall(cells)(pressure, velocity)
    picture = np.empty((*cells, 3), u8)
    paint.forall(cells)(smoke, picture)
    save(picture, path)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "smoke.png"))
