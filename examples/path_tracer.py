"""A room with a mirror ball, a glass ball and a lamp, path traced into room.png."""

import sys
from pathlib import Path

import numpy as np
from pictures import save

import kernelabi as ka
from kernelabi import f32, i32, u8

Vector = ka.Vec3[f32]

BOUNCES = 6
MATTE, MIRROR, GLASS, LAMP = range(4)
EYE = Vector(0, 0, -3.4)
WHITE, RED, GREEN = Vector(0.75, 0.75, 0.75), Vector(0.75, 0.15, 0.12), Vector(0.15, 0.6, 0.2)


class Sphere(ka.Struct):
    centre: Vector
    radius: f32
    colour: Vector
    material: i32


class Hit(ka.Struct):
    distance: f32
    normal: Vector
    colour: Vector
    material: i32


class Ray(ka.Struct):
    origin: Vector
    direction: Vector

    @ka.function
    def __call__(self, distance: f32) -> Vector:
        return self.origin + self.direction * distance

    @ka.function(mutates=("self", "rng"))
    def scatter(self, hit: Hit, rng: ka.random.Philox) -> None:
        """Go on from a surface, in a direction that its material makes likely."""
        self.origin = self(hit.distance)
        cosine = -ka.math.dot(self.direction, hit.normal)
        normal, ratio = hit.normal * ka.math.sign(cosine), f32(1 / 1.5 if cosine > 0 else 1.5)
        along = self.direction + normal * abs(cosine)
        inward = 1 - ratio**2 * ka.math.dot(along, along)
        if hit.material == MATTE:
            anywhere = ka.math.normalize(Vector(rng.normal(), rng.normal(), rng.normal()))
            self.direction = ka.math.normalize(normal + anywhere)
        elif hit.material == GLASS and inward > 0 and rng.uniform() > reflectance(abs(cosine)):
            self.direction = along * ratio - normal * ka.math.sqrt(inward)
        else:
            self.direction = along + normal * abs(cosine)


@ka.function
def reflectance(cosine: f32) -> f32:
    return ka.math.lerp(0.04, 1, (1 - cosine) ** 5)


@ka.function
def wall(ray: Ray) -> Hit:
    """Where a ray leaves the cube from -1 to 1. The front is open, and the lamp is in the top."""
    ahead = (ka.math.copysign(1, ray.direction) - ray.origin) / ray.direction
    distance = min(ahead.x, ahead.y, ahead.z)
    x, y, z = ray(distance)
    if distance == ahead.x:
        return Hit(distance, Vector(-ka.math.sign(x), 0, 0), RED if x < 0 else GREEN, MATTE)
    if distance == ahead.z:
        return Hit(distance, Vector(0, 0, -1), WHITE * f32(z > 0), MATTE if z > 0 else LAMP)
    if y > 0 and max(abs(x), abs(z)) < 0.5:
        return Hit(distance, Vector(0, -1, 0), Vector(6, 5.5, 4.5), LAMP)
    return Hit(distance, Vector(0, -ka.math.sign(y), 0), WHITE, MATTE)


@ka.function
def nearest(ray: Ray, spheres: ka.Slice[Sphere]) -> Hit:
    best = wall(ray)
    for sphere in spheres:
        along = ka.math.dot(sphere.centre - ray.origin, ray.direction)
        half = ka.math.sqrt(sphere.radius**2 - ka.math.distance(ray(along), sphere.centre) ** 2)
        distance = along - half if along - half > 0.001 else along + half  # NaN for a miss
        if 0.001 < distance < best.distance:
            normal = ka.math.normalize(ray(distance) - sphere.centre)
            best = Hit(distance, normal, sphere.colour, sphere.material)
    return best


@ka.function(mutates="rng")
def light_along(direction: Vector, spheres: ka.Slice[Sphere], rng: ka.random.Philox) -> Vector:
    ray, share = Ray(EYE, ka.math.normalize(direction)), Vector.full(1)
    for _ in range(BOUNCES):
        hit = nearest(ray, spheres)
        share *= hit.colour
        if hit.material == LAMP:
            return share
        ray.scatter(hit, rng)
    return Vector()


@ka.kernel(lints={"double-precision": "deny"})
def render(spheres: ka.Slice[Sphere], samples: i32, picture: ka.MutSlice2D[ka.Vec3[u8]]) -> None:
    row, column = ka.index(2)
    side = len(picture)
    rng, total = ka.random.Philox(2024, row * side + column), Vector()
    for _ in range(samples):
        aim = Vector((column + rng.uniform()) / side - 0.5, 0.5 - (row + rng.uniform()) / side, 1.2)
        total += light_along(aim, spheres, rng)
    brightness = ka.math.clamp(total / samples, 0, 1) ** (1 / 2.2)
    picture[row, column] = ka.cast(255 * brightness, ka.Vec3[u8])


def main(path: Path, side: int = 256, samples: int = 256) -> None:
    spheres = ka.empty(2, Sphere)
    spheres[0] = Sphere(Vector(-0.45, -0.6, 0.35), 0.4, Vector.full(0.95), MIRROR)
    spheres[1] = Sphere(Vector(0.45, -0.62, -0.3), 0.38, Vector.full(1), GLASS)
    picture = np.empty((side, side, 3), u8)
    with ka.timer() as timer:
        render.forall((side, side))(spheres, samples, picture)
    print(f"Compiling and {side * side * samples:,} paths took {timer.milliseconds:.0f} ms.")
    save(picture, path)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "room.png"))
