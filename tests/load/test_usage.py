"""GPU figures, from a stand-in for NVML that answers as its reference says."""

from types import SimpleNamespace

import pynvml
import pytest

from otelvoice._load.usage import UsageMeter

NOT_SUPPORTED, NO_PERMISSION = pynvml.NVMLError_NotSupported, pynvml.NVMLError_NoPermission


def answers(table, wrap=lambda value: value):
    def call(*arguments):
        found = table.get(arguments[-1], pynvml.NVMLError_NotFound)
        if isinstance(found, type):
            raise found()
        return wrap(found)

    return call


@pytest.mark.parametrize(
    ("use", "memory_mb", "expected"),
    [
        ({"a": 30, "b": 70}, {"a": 100, "b": 200}, (70, 300)),
        ({"a": NOT_SUPPORTED}, {"a": 100}, (None, 100)),
        ({"a": NOT_SUPPORTED}, {"a": NO_PERMISSION, "first": 10, "second": 20}, (None, 30)),
        ({"a": NOT_SUPPORTED, "b": 70}, {"a": 100, "b": 200}, (70, 300)),
        ({}, {}, (None, None)),
    ],
)
def test_each_figure_that_the_driver_gives(monkeypatch, use, memory_mb, expected):
    functions = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetCount": lambda: len(use),
        "nvmlDeviceGetHandleByIndex": list(use).__getitem__,
        "nvmlDeviceGetUtilizationRates": answers(use, lambda n: SimpleNamespace(gpu=n)),
        "nvmlDeviceGetMemoryInfo": answers(memory_mb, lambda n: SimpleNamespace(used=n * 2**20)),
        "nvmlDeviceGetMaxMigDeviceCount": lambda _: 7,
        "nvmlDeviceGetMigDeviceHandleByIndex": answers({1: "first", 4: "second"}),
    }
    for name, function in functions.items():
        monkeypatch.setattr(pynvml, name, function)
    usage = UsageMeter().stop()
    assert (usage.gpu_percent, usage.gpu_memory_mb) == expected
