"""What a family of detectors must offer. Nothing outside its adapter knows more than this."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Target:
    """One image's labels, on the CPU. Corners are fractions of the width and height."""

    boxes: Tensor  # K x 4
    classes: Tensor  # K, the model's own ids
    ignore: Tensor  # M x 4, regions that are neither object nor background
    # Q x C, on the training device: the pretrained network's scores on the image before it was
    # made hard. Only an adapter with `feature_layers` gets them.
    scores: Tensor | None = None

    def to(self, device: torch.device) -> "Target":
        boxes, classes, ignore = (one.to(device) for one in (self.boxes, self.classes, self.ignore))
        return replace(self, boxes=boxes, classes=classes, ignore=ignore)


@dataclass(frozen=True)
class Evidence:
    """What the labels can say about each class, by the model's own ids."""

    sought: frozenset[int]  # the teachers look for these, so a sure box that they lack is false
    seen: frozenset[int]  # these have had a label in this scene


class Detector(Protocol):
    """An adapter is built from the NAME in its `FAMILY:NAME` spec.

    It may also have `max_overlap`, the IoU above which the weaker of two boxes of one class is
    dropped; `merge_from`, the IoU from which they are averaged; `multi_label`, if a box may be
    reported under several classes; `stretch_to`, the one (width, height) that it works at; and
    `side_multiple` and `side_offset`, if its input's sides should be k * multiple + offset.

    An adapter with `feature_layers`, a list of its network's modules, is distilled: on a hard
    image, their outputs are pulled to those of the pretrained network on the easy one.

    `losses` runs in float32, unless the adapter sets `mixed_precision`. Then it may run under bf16
    autocast, and must cast the network's outputs to float32 itself.
    """

    classes: dict[int, str]
    """Class names by the model's own id, which is their column in the scores."""

    network: nn.Module
    """Maps RGB in 0..1 (N, 3, H, W), of any size, to corners as fractions (N, Q, 4) and scores in
    0..1 (N, Q, C). `torch.export` must be able to follow it, or it runs without OpenVINO. Its
    state is the whole of a version's weights. Weights that need no gradient are not trained."""

    def losses(self, images: Tensor, targets: list[Target], evidence: Evidence) -> Tensor:
        """One loss per image."""
        ...


def traits(detector: Detector) -> dict[str, Any]:
    """What a version's manifest records of its adapter."""
    names: tuple[str, ...] = ("classes", "max_overlap", "merge_from", "multi_label")
    names += ("stretch_to", "side_multiple", "side_offset")
    return {name: getattr(detector, name) for name in names if hasattr(detector, name)}
