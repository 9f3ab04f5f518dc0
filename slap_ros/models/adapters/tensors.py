"""Steps that the adapters' networks share. Each stays right for any image size when traced."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Normalise(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, mean: list[float], std: list[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1))

    def normalised(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


def stretched(images: Tensor, size: tuple[int, int] | None) -> Tensor:
    return functional.interpolate(images, size[::-1], mode="bilinear") if size else images


def sides(images: Tensor) -> Tensor:
    """Width, height, width, height. Counted, because a tracer would fix a tensor of the shape."""
    height, width = (torch.ones(n, device=images.device).sum() for n in images.shape[2:])
    return torch.stack([width, height, width, height])


def spare(images: Tensor, multiple: int) -> tuple[int, int]:
    """The columns and rows that make the sides a multiple."""
    height, width = ((n + multiple - 1) // multiple * multiple - n for n in images.shape[2:])
    return width, height


def cell_centres(features: Tensor) -> Tensor:
    """The x and y of each cell of a feature map, in cells, row by row."""
    rows, columns = (torch.arange(n, device=features.device) for n in features.shape[2:])
    return torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], 2).view(-1, 2) + 0.5


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def log_odds(probabilities: Tensor) -> Tensor:
    return torch.logit(probabilities * (1 - 2e-6) + 1e-6)


def fuse_frozen_norms(network: nn.Module) -> None:
    """Frozen batch norms multiply and add in two passes over memory. torch's own takes one."""
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if type(child).__name__.endswith("FrozenBatchNorm2d"):
                setattr(parent, name, _FrozenNorm(child))


class _FrozenNorm(nn.Module):
    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, original: nn.Module) -> None:
        super().__init__()
        self._eps = getattr(original, "eps", 1e-5)
        for name, buffer in original.named_buffers():
            self.register_buffer(name, buffer)

    def forward(self, x: Tensor) -> Tensor:
        return functional.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, eps=self._eps
        )
