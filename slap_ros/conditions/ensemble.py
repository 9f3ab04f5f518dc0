"""An ensemble of small MLPs for each view, all of which train as one batched computation."""

from typing import NamedTuple

import torch
from torch import Tensor

MEMBERS = 25
HIDDEN = 32
RATE, DECAY = 0.01, 0.3
BATCH = 64
LENGTH = 4.0  # of an input
NOISE = 0.18  # of an input's length, on each of its features


class Dataset(NamedTuple):
    inputs: Tensor  # views x N x features
    labels: Tensor  # these two spread to views x members x N
    weights: Tensor


class Ensemble:
    """Inputs are (views, N, features), and logits (views, members, N, classes).

    Losses are summed over members and Adam scales each weight alone, so no member affects another.
    """

    def __init__(
        self, views: int, features: int, classes: int, seed: int = 0, members: int = MEMBERS
    ) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.shape = views, members

        def layer(inputs: int, outputs: int) -> list[Tensor]:
            weight = torch.randn(*self.shape, outputs, inputs, generator=self.generator)
            return [weight * 0.3 / inputs**0.5, torch.zeros(*self.shape, outputs, 1)]

        self.weights = [
            w.requires_grad_() for w in layer(features, HIDDEN) + layer(HIDDEN, classes)
        ]
        self._optimizer = torch.optim.AdamW(self.weights, RATE, weight_decay=DECAY, fused=True)

    def logits(self, inputs: Tensor) -> Tensor:
        first, first_bias, second, second_bias = self.weights
        # A view's members share their input, so their first layers are one product.
        hidden = torch.baddbmm(first_bias.flatten(1, 2), first.flatten(1, 2), inputs.mT).relu_()
        return (second @ hidden.unflatten(1, (-1, HIDDEN)) + second_bias).mT

    def losses(self, inputs: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """Each member's mean cross-entropy."""
        cross_entropy = -self.logits(inputs).mT.log_softmax(2)
        chosen = labels.expand(*self.shape, -1).unsqueeze(2)
        return (cross_entropy.gather(2, chosen)[:, :, 0] * weights).sum(2) / (
            weights.sum(-1) + 1e-6
        )

    def gradients(self, losses: Tensor) -> list[Tensor]:
        return list(torch.autograd.grad(losses.sum(), self.weights))

    def step(self, gradients: list[Tensor]) -> None:
        for weight, gradient in zip(self.weights, gradients, strict=True):
            weight.grad = gradient
        self._optimizer.step()

    def fit(self, dataset: Dataset, steps: int) -> None:
        for _ in range(steps):
            self.step(self.gradients(self.losses(*self.batch(dataset))))

    def batch(self, dataset: Dataset) -> Dataset:
        rows = self.some(dataset.inputs.shape[1])
        inputs = self.blurred(dataset.inputs[:, rows])
        return Dataset(inputs, dataset.labels[..., rows], dataset.weights[..., rows])

    def some(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.generator)[:BATCH]

    def blurred(self, inputs: Tensor) -> Tensor:
        """Noise keeps the borders between classes away from where examples crowd."""
        return inputs + NOISE * LENGTH * torch.randn(inputs.shape, generator=self.generator)

    @torch.no_grad()
    def probabilities(self, inputs: Tensor) -> Tensor:
        """Each member's, (views, members, N, classes)."""
        return self.logits(inputs).mT.softmax(2).mT
