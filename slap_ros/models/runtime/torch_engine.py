"""Running a network through torch, in half precision on CUDA."""

import copy
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from slap_ros.models.runtime.engine import Engine

GRAPHS = 4  # input shapes that keep a captured graph


class FromBytes(nn.Module):
    """A frozen copy that takes uint8 (N, H, W, 3), as an engine can fuse that with a layer."""

    def __init__(self, network: nn.Module, device: str = "cpu") -> None:
        super().__init__()
        self._dtype = torch.float32 if device == "cpu" else torch.float16
        self.network = copy.deepcopy(network).requires_grad_(False).to(device, self._dtype)
        self.eval()

    def forward(self, images: Tensor) -> Any:
        return self.network(images.permute(0, 3, 1, 2).to(self._dtype) / 255)


def torch_engine(network: nn.Module, device: str, graphs: bool = False) -> Engine:
    frozen: Callable[[Tensor], Any] = FromBytes(network, device)
    if graphs and device != "cpu":
        frozen = _as_graphs(frozen, device)

    @torch.inference_mode()
    def run(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, scores = frozen(torch.tensor(image[None], device=device))
        return boxes[0].float().cpu().numpy(), scores[0].float().cpu().numpy()

    return run


def _as_graphs(network: Callable[[Tensor], Any], device: str) -> Callable[[Tensor], Any]:
    """On one small image a GPU mostly waits for kernels to be launched. A graph is one launch."""

    @lru_cache(GRAPHS)
    def captured(shape: torch.Size) -> tuple[Any, Tensor, Any]:
        images, graph = torch.zeros(shape, dtype=torch.uint8, device=device), torch.cuda.CUDAGraph()
        for _ in range(3):
            network(images)
        # Another thread may be detecting with the version before.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            return graph, images, network(images)

    def run(images: Tensor) -> Any:
        with torch.cuda.device(device):
            graph, inputs, outputs = captured(images.shape)
            inputs.copy_(images)
            graph.replay()
        return outputs

    return run
