"""Step particles on a Dask cluster, each worker on its own device.

Needs `pip install distributed`. The kernel and the struct travel to the workers as pickles, and
each worker verifies them again before it launches.
"""

from pathlib import Path
from typing import Any

import distributed
import numpy as np
import numpy.typing as npt

import kernelabi as ka

dask: Any = distributed  # which is only partly typed

CHUNKS = 8
STEPS = 100
DT = 0.01

Particles = npt.NDArray[np.void]


class Particle(ka.Struct):
    position: ka.Vec3[ka.f32]
    velocity: ka.Vec4[ka.f32]
    bounces: ka.i32


module = ka.Module.load(Path(__file__).with_name("particles.cu"), arch="sm_75")
step = module["step"]


def device_for(worker: int) -> ka.Device:
    """Workers are numbered from 0, and take the NVIDIA GPUs of their machine in turn."""
    gpus = ka.gpu_count()
    return ka.device(f"cuda:{worker % gpus}" if gpus else "cpu")


def thrown(seed: int, count: int = 10_000) -> Particles:
    rng = np.random.default_rng(seed)
    particles: Particles = np.zeros(count, ka.dtype(Particle))
    particles["position"]["z"] = rng.uniform(0, 5, count)
    particles["velocity"]["x"] = rng.normal(0, 1, count)
    particles["velocity"]["w"] = 0.8
    return particles


def simulate(particles: Particles, device: ka.Device) -> Particles:
    resident = ka.to_device(particles, device=device)
    for _ in range(STEPS):
        step.forall(len(particles), device=device)(resident, len(particles), DT)
    return resident.to_numpy()


def simulate_chunk(seed: int) -> Particles:
    return simulate(thrown(seed), device_for(int(dask.get_worker().name)))


def main() -> None:
    cluster = dask.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with cluster, dask.Client(cluster) as client:
        chunks = client.gather(client.map(simulate_chunk, range(CHUNKS)))
    np.testing.assert_array_equal(chunks[0], simulate(thrown(0), device_for(0)))
    bounces = sum(chunk["bounces"].sum() for chunk in chunks)
    print(f"{sum(map(len, chunks)):,} particles bounced {bounces:,} times.")


if __name__ == "__main__":
    main()
