"""Where networks run. torch takes seconds to import, so it is asked only if there is a driver."""

from functools import cache
from pathlib import Path

from slap_ros import SlapError
from slap_ros.core.settings.schema import Settings

# NVIDIA's, Jetson's two, WSL's and AMD's.
_DRIVERS = ("/dev/nvidiactl", "/dev/nvhost-gpu", "/dev/nvgpu", "/dev/dxg", "/dev/kfd")


@cache
def _gpus() -> int:
    if not any(Path(driver).exists() for driver in _DRIVERS):
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def pick_device(settings: Settings) -> str:
    if settings.device == "auto":
        return "cuda" if _gpus() else "cpu"
    if settings.device != "cpu" and int(settings.device.partition(":")[2] or 0) >= _gpus():
        raise SlapError(f"Setting 'device' is '{settings.device}', and torch finds no such GPU.")
    return settings.device


def uses_openvino(settings: Settings) -> bool:
    on_cpu = pick_device(settings) == "cpu"
    return settings.engine == "openvino" or (settings.engine == "auto" and on_cpu)


def uses_cpu(settings: Settings) -> bool:
    return uses_openvino(settings) or pick_device(settings) == "cpu"
