"""The pretrained network, frozen, teaches the student its scores and features.

It looks at the easy image and the student at the hard one. Boxes say where a few objects are;
this says what every cell should look like, and for every class.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from slap_ros.models.protocol import Detector, Evidence, Target
from slap_ros.training.hooks import watching

FEATURE_WEIGHT = 5.0


def is_distilled(detector: Detector) -> bool:
    return hasattr(detector, "feature_layers")


@contextmanager
def _features_of(detector: Detector) -> Iterator[list[Tensor]]:
    """A list that gathers the outputs of the feature layers while the network runs."""
    features: list[Tensor] = []
    layers = getattr(detector, "feature_layers", ())
    with watching(layers, lambda _, __, output: features.append(output)):
        yield features


def distilled_losses(
    student: Detector,
    pretrained: Detector,
    hard: Tensor,
    easy: Tensor,
    targets: list[Target],
    evidence: Evidence,
) -> Tensor:
    """One per image: the student's own loss, and how far its features are from the wanted ones."""
    with torch.no_grad(), _features_of(pretrained) as wanted:
        scores = pretrained.network(easy)[1]
    targets = [replace(target, scores=one) for target, one in zip(targets, scores, strict=True)]
    with _features_of(student) as found:
        losses = student.losses(hard, targets, evidence)
    errors = [_relative_error(*pair) for pair in zip(found, wanted, strict=True)]
    return losses + FEATURE_WEIGHT * torch.stack(errors).mean(0)


def _relative_error(found: Tensor, wanted: Tensor) -> Tensor:
    wanted = wanted.float()
    squares = functional.mse_loss(found.float(), wanted, reduction="none")
    return squares.mean(tuple(range(1, found.dim()))) / (wanted.var() + 1e-6)
