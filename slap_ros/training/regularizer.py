"""The three measures against forgetting that `training.retain` turns on."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from slap_ros.core.settings.schema import Settings
from slap_ros.models.protocol import Detector
from slap_ros.training.gradient_projection import GradientProjection
from slap_ros.training.optimizer import trainable_weights
from slap_ros.training.rehearsal import Rehearsal
from slap_ros.training.synthesis import can_synthesise

PULL_BACK = 1 / 300  # of the way to the pretrained weights, each step, so that drift stays bounded


@dataclass
class Regularizer:
    """A student has those that its adapter allows. An empty one does nothing."""

    weights: list[Tensor] = field(default_factory=list)  # the student's trainable ones
    pretrained_weights: list[Tensor] = field(default_factory=list)  # in the same order
    rehearsal: Rehearsal | None = None
    projection: GradientProjection | None = None

    @classmethod
    def of(
        cls, student: Detector, pretrained: Detector | None, settings: Settings
    ) -> "Regularizer":
        """The projection is set later, once there are frames to fit it on."""
        weights = trainable_weights(student.network)
        if not pretrained:
            return cls(weights)
        pairs = zip(student.network.parameters(), pretrained.network.parameters(), strict=True)
        rehearsal = Rehearsal(student, pretrained, settings) if can_synthesise(pretrained) else None
        return cls(weights, [theirs for ours, theirs in pairs if ours.requires_grad], rehearsal)

    def rehearsal_loss(self) -> Tensor | float:
        return self.rehearsal.loss() if self.rehearsal else 0.0

    def project(self, updates: list[Tensor]) -> None:
        """In place. There is one gradient or update for each weight."""
        if self.projection:
            for weight, update in zip(self.weights, updates, strict=True):
                self.projection.project(weight, update)

    def pull_back(self) -> None:
        if self.pretrained_weights:
            torch._foreach_lerp_(self.weights, self.pretrained_weights, PULL_BACK)
