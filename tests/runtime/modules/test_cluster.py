"""A real Dask cluster on loopback, whose workers are processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

import kernelabi as ka

SOURCE = """
struct Reading { char sensor; double value; };
extern "C" __global__ void square(Reading* r) { r[threadIdx.x].value *= r[threadIdx.x].value; }
"""


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def module():
    return ka.Module.from_cuda(SOURCE)


def test_a_stale_worker_refuses_and_the_client_gets_the_whole_error(client, module, tmp_path):
    kernel = module["square"]
    fresh, stale = client.scheduler_info()["workers"]
    for worker, align in ((fresh, True), (stale, False)):
        folder = tmp_path / f"aligned-{align}"
        folder.mkdir()
        definition = f"np.dtype([('sensor', 'i1'), ('value', 'f8')], align={align})"
        (folder / "readings.py").write_text(f"import numpy as np\nREADING = {definition}\n")
        client.run(lambda path: sys.path.append(path), str(folder), workers=[worker])

    def job():
        from readings import READING

        readings = np.array([(1, 3.0)], READING)
        kernel[1, 1](readings)
        return readings["value"][0]

    assert client.submit(job, workers=[fresh], pure=False).result() == 9
    with pytest.raises(ka.AbiError) as remote:
        client.submit(job, workers=[stale], pure=False).result()
    with pytest.raises(ka.AbiError) as local:
        kernel.check(np.zeros(1, [("sensor", "i1"), ("value", "f8")]))
    assert str(remote.value) == str(local.value)
    assert remote.value.differences == local.value.differences != []


def test_a_worker_killed_midway_loses_no_result(client, module, tmp_path):
    kernel, dtype, first_attempt = module["square"], module.dtype("Reading"), tmp_path / "killed"

    def job(number):
        readings = np.zeros(32, dtype)
        readings["value"] = number
        kernel[1, 32](readings)
        if number == 10 and not first_attempt.exists():
            first_attempt.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return readings["value"].sum()

    results = client.gather(client.map(job, range(20)))
    assert first_attempt.exists()
    assert results == [32 * number**2 for number in range(20)]


# As a notebook runs a cell: its source is in `linecache` alone, and never reaches the workers.
NOTEBOOK = '''
import linecache, sys
cell = """
import numpy as np, typelayout, kernelabi as ka
from distributed import Client

class Reading(ka.Struct):
    sensor: ka.u8
    value: ka.f64

GAIN = 3

@ka.function
def amplified(reading: Reading) -> ka.f64:
    return GAIN * reading.value

@ka.kernel
def amplify(readings: ka.MutSlice[Reading], offset: Reading) -> None:
    i = ka.global_id()
    readings[i].value = amplified(readings[i]) + offset.value

def job(offset, layout):
    assert typelayout.of(Reading) == layout
    readings = np.array([(0, 1.0), (1, 2.0)], ka.dtype(Reading))
    amplify[1, 2](readings, offset)
    return Reading(7, readings["value"].sum())

with Client(sys.argv[1]) as client:
    total = client.submit(job, Reading(value=0.5), typelayout.of(Reading)).result()
print(type(total) is Reading, total.sensor, total.value)
"""
linecache.cache["<cell 1>"] = len(cell), None, cell.splitlines(True), "<cell 1>"
exec(compile(cell, "<cell 1>", "exec"))
'''


def test_what_a_notebook_defines_runs_on_the_workers(client):
    command = [sys.executable, "-c", NOTEBOOK, client.scheduler.address]
    assert subprocess.check_output(command, text=True).split() == ["True", "7", "10.0"]


@pytest.mark.cuda_only
def test_the_example():
    example = Path(__file__).parents[3] / "examples" / "cluster.py"
    assert "80,000 particles" in subprocess.check_output([sys.executable, example], text=True)
