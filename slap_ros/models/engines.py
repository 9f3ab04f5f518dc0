"""The ways to run a network: OpenVINO on a CPU, or torch, in half precision on CUDA."""

import copy
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from slap_ros import SlapError
from slap_ros.config import Settings

Engine = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From one uint8 RGB image to corners (Q, 4) and scores (Q, C)."""


def pick_device(settings: Settings) -> torch.device:
    if settings.device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(settings.device)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SlapError(f"Setting 'device' is '{device}', and torch finds no such GPU.")
    return device


def uses_openvino(settings: Settings) -> bool:
    on_cpu = pick_device(settings).type == "cpu"
    return settings.engine == "openvino" or (settings.engine == "auto" and on_cpu)


def uses_cpu(settings: Settings) -> bool:
    return uses_openvino(settings) or pick_device(settings).type == "cpu"


def engine_for(network: nn.Module, settings: Settings) -> Engine:
    if uses_openvino(settings):
        return openvino_engine(_convert(network))
    return torch_engine(network, pick_device(settings))


class _FromBytes(nn.Module):
    """Lets the engine do the conversion from uint8, which it can fuse with the first layer."""

    def __init__(self, network: nn.Module, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.network, self._dtype = network, dtype

    def forward(self, images: Tensor) -> Any:
        return self.network(images.permute(0, 3, 1, 2).to(self._dtype) / 255)


def torch_engine(network: nn.Module, device: torch.device) -> Engine:
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    frozen = _FromBytes(copy.deepcopy(network), dtype).eval().to(device, dtype)

    @torch.inference_mode()
    def run(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, scores = frozen(torch.from_numpy(image[None]).to(device))
        return boxes[0].float().cpu().numpy(), scores[0].float().cpu().numpy()

    return run


def openvino_engine(model: Any) -> Engine:
    """From the path of an exported model, or from a converted one."""
    import openvino

    # Unpinned threads can move to whichever core the learner is not using.
    options = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
    core = openvino.Core()
    core.set_property({"ENABLE_MMAP": False})  # the file may be replaced or damaged while it serves
    request = core.compile_model(model, "CPU", options).create_infer_request()

    def run(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = request.infer([image[None]])
        return outputs[0][0], outputs[1][0]

    return run


def export_openvino(network: nn.Module, path: Path) -> None:
    import openvino

    openvino.save_model(_convert(network), path, compress_to_fp16=True)


def _convert(network: nn.Module) -> Any:
    import openvino

    # A copy, because tracing must not see the student's device or memory layout.
    traced = _FromBytes(copy.deepcopy(network)).cpu().eval()
    example = torch.zeros(1, 96, 128, 3, dtype=torch.uint8)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer warns of every shape check that it passes
        return openvino.convert_model(
            traced, example_input=example, input=([1, -1, -1, 3], openvino.Type.u8)
        )
