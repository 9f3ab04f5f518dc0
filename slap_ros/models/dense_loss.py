"""The loss of a detector that proposes a box at each of many fixed places, with ignore regions."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from slap_ros.boxes import excused
from slap_ros.models.protocol import Evidence, Target

CANDIDATES = 9  # places that learn each label
BOX_WEIGHT = 2.0
FAINT = 0.3  # a belief in a class that the scene never shows is left alone up to this
FEW = 2  # the loss is averaged over at least this many labels


def in_float32(loss: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For a loss whose first argument is on the training device: it runs without autocast."""

    @wraps(loss)
    def exact(first: Tensor, *others: Any, **named: Any) -> Tensor:
        with torch.autocast(first.device.type, enabled=False):
            return loss(first, *others, **named)

    return exact


def is_excused(boxes: Tensor, target: Target) -> Tensor:
    found = excused(boxes.detach().cpu().numpy(), target.ignore.cpu().numpy())
    return torch.from_numpy(found).to(boxes.device)


def dense_losses(
    boxes: Tensor, logits: Tensor, places: Tensor, targets: list[Target], evidence: Evidence
) -> Tensor:
    """One per image of a batch. The places are the same in each."""
    each, places = zip(boxes.float(), logits.float(), targets, strict=True), places.float()
    return torch.stack([dense_loss(b, s, places, target, evidence) for b, s, target in each])


@in_float32
def dense_loss(
    boxes: Tensor, logits: Tensor, places: Tensor, target: Target, evidence: Evidence
) -> Tensor:
    """For one image: corners (Q, 4), independent logits (Q, C), and where each sits (Q, 2).

    A place that is given a label learns its box, and to score how well it fits.
    """
    if not (boxes.isfinite().all() and logits.isfinite().all()):
        return boxes.sum() + logits.sum()  # not finite either, which the caller acts on
    target, chances = target.to(boxes.device), logits.detach().sigmoid()
    wanted = torch.zeros_like(chances)
    counted = denied(chances, evidence)
    counted[is_excused(boxes, target)] = False
    counted[_offsets(places, target.ignore).le(0.5).any(1)] = False

    chosen, labels, fit = _assign(boxes.detach(), chances, places, target)
    wanted[chosen, target.classes[labels]] = fit
    misfit = generalized_box_iou_loss(boxes[chosen], target.boxes[labels])
    total = varifocal(logits, wanted, counted) + BOX_WEIGHT * (misfit * (fit + 0.1)).sum()
    return total / (CANDIDATES * max(len(target.boxes), FEW))


def varifocal(logits: Tensor, wanted: Tensor, background: Tensor) -> Tensor:
    """Cross-entropy that weighs good boxes most, and of the background what is most believed."""
    surprise = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    focus = torch.where(wanted > 0, wanted, 0.75 * logits.detach().sigmoid() ** 2 * background)
    return (surprise * focus).sum()


def denied(chances: Tensor, evidence: Evidence) -> Tensor:
    """Which of the beliefs (Q, C) are wrong where no label bears them out.

    Faint ones in classes that the scene never shows are not: pushing those down wherever they are
    absent is how they get forgotten.
    """
    wrong = torch.zeros_like(chances, dtype=torch.bool)
    wrong[:, list(evidence.sought)] = chances[:, list(evidence.sought)] > FAINT
    wrong[:, list(evidence.seen)] = True
    return wrong


def _offsets(places: Tensor, boxes: Tensor) -> Tensor:
    """How far each place is from each box's centre, (Q, K): 1 on the ellipse that fills it."""
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    return torch.linalg.vector_norm((places[:, None] - centres) / halves.clamp(min=1e-6), dim=2)


def _assign(
    boxes: Tensor, chances: Tensor, places: Tensor, target: Target
) -> tuple[Tensor, Tensor, Tensor]:
    """The chosen places, the label of each, and the score that it should give."""
    if not len(target.boxes):
        return target.classes, target.classes, boxes[:0, 0]
    offsets, overlap = _offsets(places, target.boxes), box_iou(boxes, target.boxes)
    # Centrality decides at first; later, the places that already do best.
    merit = (overlap + 0.05) ** 4 * (chances[:, target.classes] + 0.05).sqrt() / (1 + offsets**2)
    # A label too small to hold a place still gets the nearest.
    merit = merit * ((offsets <= 1) | (offsets <= offsets.amin(0)))
    merit = merit * (merit >= merit.topk(min(CANDIDATES, len(merit)), dim=0).values[-1])
    best, labels = merit.max(1)
    chosen = best.nonzero()[:, 0]
    labels = labels[chosen]
    return chosen, labels, (overlap[chosen, labels] + 0.05).clamp(max=1)
