"""Adam with its update laid open, so that it can be projected, and an EMA of the weights."""

import copy

import torch
from torch import Tensor, nn

WARM_UP_STEPS = 10
MAX_GRADIENT_NORM = 0.1


def trainable_weights(network: nn.Module) -> list[Tensor]:
    return [weight for weight in network.parameters() if weight.requires_grad]


class Adam:
    """With gradient clipping and a warm-up. It proposes updates, and leaves the weights alone."""

    def __init__(self, weights: list[Tensor], learning_rate: float) -> None:
        self.weights = weights
        # torch's Adam steps these from zero, so that afterwards they hold the update.
        self._updates = [torch.zeros_like(weight) for weight in weights]
        self._gradients = [torch.zeros_like(weight) for weight in weights]
        for update, gradient in zip(self._updates, self._gradients, strict=True):
            update.grad = gradient
        self._adam = torch.optim.Adam(self._updates, learning_rate, betas=(0.9, 0.99), fused=True)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._adam, lambda step: min(1.0, (step + 1) / WARM_UP_STEPS)
        )

    def backward(self, loss: Tensor) -> list[Tensor]:
        """The gradients, which may be changed in place before `updates` is called."""
        gradients = torch.autograd.grad(loss, self.weights, materialize_grads=True)
        torch._foreach_copy_(self._gradients, gradients)  # the fused step needs this layout
        return self._gradients

    def updates(self) -> list[Tensor]:
        torch._foreach_zero_(self._updates)
        nn.utils.clip_grad_norm_(self._updates, MAX_GRADIENT_NORM)
        self._adam.step()
        self._schedule.step()
        return self._updates


class Ema:
    """An exponential moving average of a network's weights and batch-norm statistics."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        self.network, self._decay = copy.deepcopy(network), decay
        self._sources, self._averages = _averaged(network), _averaged(self.network)

    def update(self) -> None:
        torch._foreach_lerp_(self._averages, self._sources, 1 - self._decay)


def _averaged(network: nn.Module) -> list[Tensor]:
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    statistics = [one for norm in norms for one in norm.buffers() if one.is_floating_point()]
    return trainable_weights(network) + statistics
