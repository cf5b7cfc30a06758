"""Spheres with shadows and reflections over a chequered floor, written to spheres.png."""

import math
import sys
from pathlib import Path

import numpy as np
from pictures import save

import kernelabi as ka
from kernelabi import f32, u8

Vector = ka.Vec3[f32]

WIDTH, HEIGHT = 640, 400
BOUNCES = 4
EYE = Vector(0, 1.2, -5)
TO_SUN = Vector(-2, 3, -2) / math.sqrt(17)


class Sphere(ka.Struct):
    centre: Vector
    radius: f32
    colour: Vector
    shine: f32


class Surface(ka.Struct):
    distance: f32
    normal: Vector
    colour: Vector
    shine: f32


class Ray(ka.Struct):
    origin: Vector
    direction: Vector

    @ka.function
    def at(self, distance: f32) -> Vector:
        return self.origin + self.direction * distance


@ka.function
def nearest(ray: Ray, spheres: ka.Slice[Sphere]) -> Surface:
    best = Surface(distance=math.inf)
    if ray.direction.y < 0:
        distance = -ray.origin.y / ray.direction.y
        point = ray.at(distance)
        grey = f32(0.8 if (ka.math.floor(point.x) + ka.math.floor(point.z)) % 2 else 0.25)
        best = Surface(distance, Vector(0, 1, 0), Vector(grey, grey, grey), shine=0.15)
    for sphere in spheres:
        offset = sphere.centre - ray.origin
        along = ka.math.dot(offset, ray.direction)
        inside = sphere.radius**2 - ka.math.dot(offset, offset) + along**2
        distance = along - ka.math.sqrt(inside)  # NaN for a miss, which fails the test below
        if 0 < distance < best.distance:
            normal = (ray.at(distance) - sphere.centre) / sphere.radius
            best = Surface(distance, normal, sphere.colour, sphere.shine)
    return best


@ka.function
def trace(ray: Ray, spheres: ka.Slice[Sphere]) -> Vector:
    light, share = Vector(0, 0, 0), f32(1)
    for _ in range(BOUNCES):
        surface = nearest(ray, spheres)
        if surface.distance == math.inf:
            return light + (Vector(0.7, 0.8, 1) - Vector(0.6, 0.45, 0.1) * ray.direction.y) * share
        point = ray.at(surface.distance) + surface.normal * 0.001
        is_lit = nearest(Ray(point, TO_SUN), spheres).distance == math.inf
        sun = max(ka.math.dot(surface.normal, TO_SUN), f32(0)) if is_lit else f32(0)
        light += surface.colour * ((0.15 + 0.85 * sun) * share * (1 - surface.shine))
        share *= surface.shine
        towards = ka.math.dot(ray.direction, surface.normal)
        ray = Ray(point, ray.direction - surface.normal * (2 * towards))
    return light


@ka.kernel(lints={"double-precision": "deny"})
def render(spheres: ka.Slice[Sphere], picture: ka.MutSlice3D[u8]) -> None:
    row, column = ka.global_id(1), ka.global_id(0)
    height, width, _ = picture.shape
    if row < height and column < width:
        aim = Vector((column - width / 2) / height, 0.42 - row / height, 1.2)
        colour = trace(Ray(EYE, aim * ka.math.rsqrt(ka.math.dot(aim, aim))), spheres)
        for channel in range(3):
            picture[row, column, channel] = u8(255 * min(colour[channel], f32(1)) ** (1 / 2.2))


def main(path: Path) -> None:
    spheres = np.array(
        [
            ((0, 1, 0.5), 1, (0.9, 0.9, 0.9), 0.8),
            ((-1.8, 0.6, -0.4), 0.6, (0.9, 0.1, 0.1), 0.15),
            ((1.5, 0.45, -0.9), 0.45, (0.1, 0.4, 0.9), 0.3),
        ],
        ka.dtype(Sphere),
    )
    picture = np.zeros((HEIGHT, WIDTH, 3), u8)
    render[(WIDTH // 16, HEIGHT // 16), (16, 16)](spheres, picture)
    save(picture, path)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "spheres.png"))
