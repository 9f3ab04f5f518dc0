"""The loss of a set-predicting detector, with the ignore regions that transformers' own lacks."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torchvision.ops import box_convert, generalized_box_iou

from slap_ros.models.adapters.dense_loss import in_float32, is_ignored, negative_mask, varifocal
from slap_ros.models.protocol import Evidence, Target

L1_WEIGHT, GIOU_WEIGHT, BACKGROUND_WEIGHT = 5.0, 2.0, 0.1  # as DETR was trained
NEAR = 0.3  # GIoU from which a spare query is taken to be looking at a label
DUPLICATE = 0.7  # and from which it has found it
FEW = 3  # box losses are averaged over at least this many, so that a lone box is not overweighted


@in_float32
def set_loss(
    boxes: Tensor, logits: Tensor, target: Target, evidence: Evidence, exclusive: bool = True
) -> Tensor:
    """For one image: corners (Q, 4) and logits (Q, C). If the classes are `exclusive`, there is
    one more logit, for "no object"."""
    if not (boxes.isfinite().all() and logits.isfinite().all()):
        return boxes.sum() + logits.sum()  # not finite either, which the caller acts on
    target = target.to(boxes.device)
    probabilities = (logits.softmax(-1) if exclusive else logits.sigmoid()).detach()
    overlap = generalized_box_iou(boxes, target.boxes)
    centres, wanted = (box_convert(b, "xyxy", "cxcywh") for b in (boxes, target.boxes))
    cost = L1_WEIGHT * torch.cdist(centres, wanted, p=1) + GIOU_WEIGHT * (1 - overlap)
    queries, labels = linear_sum_assignment(
        (cost - probabilities[:, target.classes]).detach().cpu()
    )

    wrong = negative_mask(probabilities, evidence)
    counted = ~is_ignored(boxes, target)
    counted[(overlap > DUPLICATE).any(1)] = (
        False  # a second good box is suppressed later: no mistake
    )
    counted[queries] = True
    if exclusive:
        log_p = logits.log_softmax(-1)
        cross_entropy = -log_p.masked_fill(wrong, -torch.inf).logsumexp(1)
        cross_entropy[queries] = -log_p[queries, target.classes[labels]]
        weight = counted * BACKGROUND_WEIGHT
        weight[queries] = 1
        loss = (cross_entropy * weight).sum() / weight.sum().clamp(min=1)
    else:
        fit = torch.zeros_like(probabilities)
        fit[queries, target.classes[labels]] = overlap[queries, labels].detach().clamp(min=0.1)
        loss = varifocal(logits, fit, wrong & counted[:, None]) / max(len(labels), FEW)
    if not len(labels):
        return loss

    # Spare queries near a label learn its box too: more signal from each of few images.
    least, nearest = cost.min(1)
    near = overlap.gather(1, nearest[:, None])[:, 0] > NEAR
    near[queries] = False
    for costs in (cost[queries, labels], least[near]):
        loss = loss + costs.sum() / max(len(costs), FEW)
    return loss
