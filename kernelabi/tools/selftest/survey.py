"""A process that prints a line about each GPU. It makes no context on any."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from kernelabi.devices.cuda import discovery as cuda
from kernelabi.devices.cuda.wrapper import driver
from kernelabi.devices.hip import discovery as hip
from kernelabi.devices.hip.wrapper import runtime


def main() -> None:
    release = ""
    with contextlib.suppress(OSError):  # The file also names the host that built the driver.
        numbers = re.search(r" \d+\.[\d.]+ ", Path("/proc/driver/nvidia/version").read_text())
        release = f", driver {numbers[0].strip()}" if numbers else ""
    for ordinal in range(cuda.count()):
        gpu = driver.cuDeviceGet(ordinal)
        name = driver.cuDeviceGetName(256, gpu).partition(b"\0")[0].decode(errors="replace")
        print(f"cuda:{ordinal} {name}, {driver.cuDeviceTotalMem(gpu) >> 20:,} MiB{release}")
    for ordinal in range(hip.count()):
        gpu = runtime.hipGetDeviceProperties(ordinal)
        memory = f"{gpu.totalGlobalMem >> 20:,} MiB"
        print(f"hip:{ordinal} {gpu.name}, {gpu.gcnArchName}, {memory}, HIP {hip.release()}")


if __name__ == "__main__":
    main()
