"""The weight update: Adam, gradient projection, a pull to the pretrained weights, and an EMA."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from slap_ros.training.gradient_projection import GradientProjection

WARM_UP_STEPS = 10  # steps
MAX_GRADIENT_NORM = 0.1
RESTORE = 1 / 300  # of the way back to the pretrained weights, each step: drift stays bounded


def _trainable(network: nn.Module) -> list[Tensor]:
    return [weight for weight in network.parameters() if weight.requires_grad]


def _statistics(network: nn.Module) -> list[Tensor]:
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    return [one for norm in norms for one in norm.buffers() if one.is_floating_point()]


class Optimizer:
    def __init__(
        self, network: nn.Module, rate: float, decay: float, pretrained: nn.Module | None
    ) -> None:
        """`decay` is the EMA's. The weights are pulled to those of `pretrained`, if it is given."""
        self.weights, self._decay = _trainable(network), decay
        self.ema = copy.deepcopy(network)
        self.projection: GradientProjection | None = None
        self._tensors, self._ema_tensors = (
            _trainable(one) + _statistics(one) for one in (network, self.ema)
        )
        pairs = (
            zip(network.parameters(), pretrained.parameters(), strict=True) if pretrained else ()
        )
        self._pretrained_weights: list[Tensor] = [
            original for weight, original in pairs if weight.requires_grad
        ]
        # Adam moves these from zero, so that a step can be damped before it is taken.
        self._updates = [torch.zeros_like(weight) for weight in self.weights]
        self._gradients = [torch.zeros_like(weight) for weight in self.weights]
        for update, gradient in zip(self._updates, self._gradients, strict=True):
            update.grad = gradient
        self._adam = torch.optim.Adam(self._updates, rate, betas=(0.9, 0.99), fused=True)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._adam, lambda step: min(1.0, (step + 1) / WARM_UP_STEPS)
        )

    def step(self, loss: Tensor, retains: bool) -> None:
        """Unless it `retains`, the step is neither projected nor pulled back."""
        gradients = torch.autograd.grad(loss, self.weights, materialize_grads=True)
        with torch.no_grad():
            # Adam's step, with the projection applied half before it and half after.
            torch._foreach_copy_(self._gradients, gradients)  # the fused step needs this layout
            self._project(self._gradients, retains)
            nn.utils.clip_grad_norm_(self._updates, MAX_GRADIENT_NORM)
            self._adam.step()
            self._schedule.step()
            self._project(self._updates, retains)
            torch._foreach_add_(self.weights, self._updates)
            torch._foreach_zero_(self._updates)

            # A little of the way back, and then the EMA follows.
            if retains and self._pretrained_weights:
                torch._foreach_lerp_(self.weights, self._pretrained_weights, RESTORE)
            torch._foreach_lerp_(self._ema_tensors, self._tensors, 1 - self._decay)

    def _project(self, updates: Sequence[Tensor], retains: bool) -> None:
        if retains and self.projection:
            for weight, update in zip(self.weights, updates, strict=True):
                self.projection.project(weight, update)
