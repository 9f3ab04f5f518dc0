"""Gradient projection, against forgetting, with no outside data.

A layer's input has a few principal directions that nearly all images share. A weight change along
those alters the layer's output for every image, so updates are scaled down there, by the inverse
of the input's second moment. Close-up crops of the robot's own frames stand in for "all images".
"""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn

from slap_ros.training.hooks import watching

RANK = 128  # principal directions per layer


def _rows(tensor: Tensor) -> Tensor:
    """Channels last: a view, for an activation or a weight in that memory layout."""
    return tensor.permute(0, 2, 3, 1) if tensor.dim() == 4 else tensor


def _dense_layers(network: nn.Module) -> list[nn.Conv2d | nn.Linear]:
    """Those that are trained."""
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    return [layer for layer in layers if layer.weight.requires_grad]


def freeze_unprojected(network: nn.Module) -> None:
    """Biases and norms act on every input alike, so no projection can protect them."""
    for weight in {*network.parameters()} - {layer.weight for layer in _dense_layers(network)}:
        weight.requires_grad_(False)


class GradientProjection:
    def __init__(self, network: nn.Module, batches: Iterable[Tensor]) -> None:
        moments: dict[Tensor, Tensor] = {}

        def measure(layer: nn.Module, inputs: Tensor, _: Tensor) -> None:
            weight = cast(Tensor, layer.weight)
            rows = _rows(inputs) if weight.dim() == 4 else inputs
            if rows.shape[-1] == weight.shape[1] > 1:  # not so in a grouped convolution
                rows = rows.reshape(-1, weight.shape[1])
                moments[weight] = moments.get(weight, 0) + rows.T @ rows / len(rows)

        with torch.no_grad(), watching(_dense_layers(network), measure):
            for batch in batches:
                network(batch)
        self._projectors = {weight: _projector(moment) for weight, moment in moments.items()}

    def project(self, weight: Tensor, update: Tensor) -> None:
        """Shrink, in place, the part of a change to `weight` that all pictures would feel.

        This is the square root of the whole scaling: apply it to the gradient, then to the update.
        """
        if weight in self._projectors:
            directions, cuts = self._projectors[weight]
            rows = _rows(update)
            rows -= (rows @ directions) @ cuts


def _projector(moment: Tensor) -> tuple[Tensor, Tensor]:
    rank = min(RANK, len(moment) // 2)
    with torch.random.fork_rng([moment.device] if moment.is_cuda else []):
        torch.manual_seed(0)
        directions, strength, _ = torch.svd_lowrank(moment, min(len(moment), rank + 32), niter=2)
    strength = strength.clamp(min=1e-9)
    cut = 1 - (strength[rank] / strength[:rank]).sqrt()
    directions = directions[:, :rank].contiguous()
    return directions, (directions * cut).T.contiguous()
