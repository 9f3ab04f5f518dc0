"""The loss of a detector that proposes a box at each of many anchor points, with ignore regions."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from slap_ros.core.boxes import in_ignore_regions
from slap_ros.models.protocol import Evidence, Target

CANDIDATES = 9  # anchor points that learn each label
BOX_WEIGHT = 2.0
FAINT = 0.3  # a score for a class that the scene never shows is left alone up to this
FEW = 2  # the loss is averaged over at least this many labels


def in_float32(loss: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For a loss whose first argument is on the training device: it runs without autocast."""

    @wraps(loss)
    def exact(first: Tensor, *others: Any, **named: Any) -> Tensor:
        with torch.autocast(first.device.type, enabled=False):
            return loss(first, *others, **named)

    return exact


def is_ignored(boxes: Tensor, target: Target) -> Tensor:
    found = in_ignore_regions(boxes.detach().cpu().numpy(), target.ignore.cpu().numpy())
    return torch.from_numpy(found).to(boxes.device)


def dense_losses(
    boxes: Tensor, logits: Tensor, anchor_points: Tensor, targets: list[Target], evidence: Evidence
) -> Tensor:
    """One per image of a batch. The anchor points are the same in each."""
    each, anchor_points = (
        zip(boxes.float(), logits.float(), targets, strict=True),
        anchor_points.float(),
    )
    return torch.stack([dense_loss(b, s, anchor_points, target, evidence) for b, s, target in each])


@in_float32
def dense_loss(
    boxes: Tensor, logits: Tensor, anchor_points: Tensor, target: Target, evidence: Evidence
) -> Tensor:
    """For one image: corners (Q, 4), independent logits (Q, C), and where each sits (Q, 2).

    An anchor point that is given a label learns its box, and to score how well it fits.
    """
    if not (boxes.isfinite().all() and logits.isfinite().all()):
        return boxes.sum() + logits.sum()  # not finite either, which the caller acts on
    target, probabilities = target.to(boxes.device), logits.detach().sigmoid()
    wanted = torch.zeros_like(probabilities)
    counted = negative_mask(probabilities, evidence)
    counted[is_ignored(boxes, target)] = False
    counted[_offsets(anchor_points, target.ignore).le(0.5).any(1)] = False

    chosen, labels, fit = _assign(boxes.detach(), probabilities, anchor_points, target)
    wanted[chosen, target.classes[labels]] = fit
    misfit = generalized_box_iou_loss(boxes[chosen], target.boxes[labels])
    total = varifocal(logits, wanted, counted) + BOX_WEIGHT * (misfit * (fit + 0.1)).sum()
    return total / (CANDIDATES * max(len(target.boxes), FEW))


def varifocal(logits: Tensor, wanted: Tensor, background: Tensor) -> Tensor:
    """Varifocal loss: good boxes weigh most, and so do high scores on the background."""
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    focus = torch.where(wanted > 0, wanted, 0.75 * logits.detach().sigmoid() ** 2 * background)
    return (cross_entropy * focus).sum()


def negative_mask(probabilities: Tensor, evidence: Evidence) -> Tensor:
    """Which of the scores (Q, C) are trained towards 0 where there is no label.

    Faint ones in classes that the scene never shows are not: pushing those down wherever they are
    absent is how they get forgotten.
    """
    wrong = torch.zeros_like(probabilities, dtype=torch.bool)
    wrong[:, list(evidence.sought)] = probabilities[:, list(evidence.sought)] > FAINT
    wrong[:, list(evidence.seen)] = True
    return wrong


def _offsets(anchor_points: Tensor, boxes: Tensor) -> Tensor:
    """Each anchor point's distance from each box's centre, (Q, K): 1 on its inner ellipse."""
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    return torch.linalg.vector_norm(
        (anchor_points[:, None] - centres) / halves.clamp(min=1e-6), dim=2
    )


def _assign(
    boxes: Tensor, probabilities: Tensor, anchor_points: Tensor, target: Target
) -> tuple[Tensor, Tensor, Tensor]:
    """The chosen anchor points, the label of each, and the score that it should give."""
    if not len(target.boxes):
        return target.classes, target.classes, boxes[:0, 0]
    offsets, overlap = _offsets(anchor_points, target.boxes), box_iou(boxes, target.boxes)
    # Centrality decides at first; later, the anchor points that already do best.
    alignment = (
        (overlap + 0.05) ** 4 * (probabilities[:, target.classes] + 0.05).sqrt() / (1 + offsets**2)
    )
    # A label too small to hold an anchor point still gets the nearest.
    alignment = alignment * ((offsets <= 1) | (offsets <= offsets.amin(0)))
    alignment = alignment * (
        alignment >= alignment.topk(min(CANDIDATES, len(alignment)), dim=0).values[-1]
    )
    best, labels = alignment.max(1)
    chosen = best.nonzero()[:, 0]
    labels = labels[chosen]
    return chosen, labels, (overlap[chosen, labels] + 0.05).clamp(max=1)
