"""Measures this machine's CPU, memory and GPU use while one level of load runs."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import psutil
import pynvml

_EVERY_S = 0.25


@dataclass(frozen=True)
class Usage:
    cpu_percent: float  # of all the cores, as a mean
    memory_mb: float  # at its peak
    gpu_percent: float | None  # the mean use of the busiest GPU
    gpu_memory_mb: float | None
    generator_cpu_percent: float  # of one core


class UsageMeter:
    def __init__(self) -> None:
        self._gpus = _gpus()
        self._memory: list[float] = []
        self._gpu_use: list[float] = []
        self._gpu_memory: list[float] = []
        self._stopped = threading.Event()
        self._began = time.perf_counter(), time.process_time()
        psutil.cpu_percent()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def _watch(self) -> None:
        while True:
            memory = psutil.virtual_memory()
            self._memory.append(memory.total - memory.available)
            if known := [use for use in map(_use_of, self._gpus) if use is not None]:
                self._gpu_use.append(max(known))
            if known := [used for used in map(_memory_of, self._gpus) if used is not None]:
                self._gpu_memory.append(sum(known))
            if self._stopped.wait(_EVERY_S):
                return

    def stop(self) -> Usage:
        self._stopped.set()
        self._thread.join()
        own = (time.process_time() - self._began[1]) / (time.perf_counter() - self._began[0])
        return Usage(
            psutil.cpu_percent(),
            round(max(self._memory) / 2**20),
            round(fmean(self._gpu_use), 1) if self._gpu_use else None,
            round(max(self._gpu_memory) / 2**20) if self._gpu_memory else None,
            round(100 * own, 1),
        )


def _gpus() -> list[object]:
    try:
        pynvml.nvmlInit()
        return _handles(pynvml.nvmlDeviceGetHandleByIndex, pynvml.nvmlDeviceGetCount())
    except pynvml.NVMLError:
        return []


def _handles(handle_of: Callable[[int], object], count: int) -> list[object]:
    """A number may be unused, or belong to a device that this process may not see."""
    handles = []
    for number in range(count):
        with suppress(pynvml.NVMLError):
            handles.append(handle_of(number))
    return handles


def _use_of(gpu: object) -> float | None:
    """NVML does not give this for a GPU that MIG has divided."""
    with suppress(pynvml.NVMLError):
        return float(pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu)
    return None


def _memory_of(gpu: object) -> float | None:
    with suppress(pynvml.NVMLError):
        return float(pynvml.nvmlDeviceGetMemoryInfo(gpu).used)
    # Under MIG the whole GPU's figure needs privileges, and those of our own instances do not.
    with suppress(pynvml.NVMLError):
        instance = partial(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, gpu)
        if instances := _handles(instance, pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
            return float(sum(pynvml.nvmlDeviceGetMemoryInfo(each).used for each in instances))
    return None
