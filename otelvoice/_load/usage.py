"""Measures this machine's CPU, memory and GPU use while one level of load runs."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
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
        self._gpu: list[tuple[float, float]] = []
        self._stopped = threading.Event()
        self._began = time.perf_counter(), time.process_time()
        psutil.cpu_percent()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def _watch(self) -> None:
        while True:
            memory = psutil.virtual_memory()
            self._memory.append(memory.total - memory.available)
            with suppress(pynvml.NVMLError, ValueError):  # no GPU, or one that gives no figure
                busiest = max(pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu for gpu in self._gpus)
                used = sum(pynvml.nvmlDeviceGetMemoryInfo(gpu).used for gpu in self._gpus)
                self._gpu.append((busiest, used))
            if self._stopped.wait(_EVERY_S):
                return

    def stop(self) -> Usage:
        self._stopped.set()
        self._thread.join()
        own = (time.process_time() - self._began[1]) / (time.perf_counter() - self._began[0])
        return Usage(
            psutil.cpu_percent(),
            round(max(self._memory) / 2**20),
            round(fmean(busy for busy, _ in self._gpu), 1) if self._gpu else None,
            round(max(used for _, used in self._gpu) / 2**20) if self._gpu else None,
            round(100 * own, 1),
        )


def _gpus() -> list[object]:
    try:
        pynvml.nvmlInit()
        return [pynvml.nvmlDeviceGetHandleByIndex(n) for n in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError:
        return []
