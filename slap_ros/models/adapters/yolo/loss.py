"""Ultralytics' own assigner and box losses, with ignore regions and distilled scores."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from slap_ros.models.adapters.dense_loss import negative_mask
from slap_ros.models.protocol import Evidence, Target

BOX_GAIN, CLASS_GAIN, DFL_GAIN = 7.5, 0.5, 1.5  # as the models were trained


@dataclass(frozen=True)
class HeadOutput:
    """Lengths are in pixels of the image, without its border."""

    boxes: Tensor  # N x Q x 4
    logits: Tensor  # N x Q x C
    distances: Tensor  # N x Q x 4 * bins, from the anchor point to each side, in strides
    anchors: Tensor  # Q x 2
    strides: Tensor  # Q x 1
    sides: Tensor  # width, height, width, height


class YoloLoss:
    def __init__(self, classes: int, bins: int, strides: list[int], one_to_one: bool) -> None:
        from ultralytics.utils.loss import BboxLoss
        from ultralytics.utils.tal import TaskAlignedAssigner

        candidates, kept = (7, 1) if one_to_one else (10, 10)
        self._assign = TaskAlignedAssigner(
            candidates, classes, 0.5, 6.0, strides, topk2=kept, reg_max=bins
        )
        self._box_loss = BboxLoss(bins)

    def __call__(self, output: HeadOutput, targets: list[Target], evidence: Evidence) -> Tensor:
        """One loss per image."""
        if not (output.boxes.isfinite().all() and output.logits.isfinite().all()):
            return output.boxes.sum((1, 2)) + output.logits.sum((1, 2))  # the caller acts on that
        targets = [target.to(output.logits.device) for target in targets]
        scores = output.logits.detach().sigmoid()
        boxes, fit, is_positive = self._assigned(output, scores, targets)

        each = zip(scores, targets, strict=True)
        unlabelled = torch.stack([_unlabelled_scores(output, *one, evidence) for one in each])
        wanted = torch.where(fit > 0, fit, unlabelled)
        cross_entropy = functional.binary_cross_entropy_with_logits
        # Less the targets' own entropy, which has no gradient and would hide how hard an image is.
        losses = cross_entropy(output.logits, wanted, reduction="none").sum((1, 2))
        losses = CLASS_GAIN * (losses - _entropy(wanted).sum((1, 2)))

        box_losses = [
            self._box_losses(output, index, boxes, fit, is_positive) for index in range(len(boxes))
        ]
        return (losses + torch.stack(box_losses)) / wanted.amax(2).sum(1).mean().clamp(min=1)

    def _assigned(
        self, output: HeadOutput, scores: Tensor, targets: list[Target]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each anchor point: its label's box, the scores to give, and whether it has one."""
        labels = pad_sequence([target.boxes for target in targets], batch_first=True) * output.sides
        classes = pad_sequence([target.classes for target in targets], batch_first=True)
        exists = (labels.sum(2, keepdim=True) > 0).float()
        predicted = scores, output.boxes.detach(), output.anchors
        _, boxes, fit, is_positive, _ = self._assign(
            *predicted, classes[..., None], labels, exists, output.strides[:, 0]
        )
        return boxes, fit, is_positive

    def _box_losses(
        self, output: HeadOutput, index: int, boxes: Tensor, fit: Tensor, is_positive: Tensor
    ) -> Tensor:
        one, strides = slice(index, index + 1), output.strides
        if not is_positive[one].any():
            return boxes.new_zeros(())
        overlap_loss, distance_loss = self._box_loss(
            output.distances[one],
            output.boxes[one] / strides,
            output.anchors / strides,
            boxes[one] / strides,
            fit[one],
            1.0,
            is_positive[one],
            output.sides[:2].flip(0),
            strides,
        )
        loss: Tensor = BOX_GAIN * overlap_loss + DFL_GAIN * distance_loss
        return loss


def _unlabelled_scores(
    output: HeadOutput, own: Tensor, target: Target, evidence: Evidence
) -> Tensor:
    """What an anchor point with no label should score: 0 where the labels deny an object, and
    else what the pretrained network gave. Without that, its own score, which changes nothing."""
    scores = own if target.scores is None else target.scores
    regions, anchors = target.ignore * output.sides, output.anchors[:, None]
    is_ignored = ((anchors >= regions[:, :2]) & (anchors <= regions[:, 2:])).all(2).any(1)
    if target.scores is not None:  # whose faint scores rank what the labels leave out
        evidence = replace(evidence, seen=frozenset())
    return scores * ~(negative_mask(scores, evidence) & ~is_ignored[:, None])


def _entropy(scores: Tensor) -> Tensor:
    return functional.binary_cross_entropy(scores, scores, reduction="none")
