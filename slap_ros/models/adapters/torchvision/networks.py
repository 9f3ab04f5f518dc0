"""torchvision's detectors as networks that give every box, with no filtering."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models import detection
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.ops import nms

from slap_ros.models.adapters.dense_loss import dense_loss, dense_losses
from slap_ros.models.adapters.tensors import Normalise, centres, log_odds, sides, spare, stretched
from slap_ros.models.protocol import Evidence, Target

PROPOSALS = 300  # that an R-CNN looks at
_ANY_OBJECT = Evidence(frozenset({0}), frozenset())


class _VisionNetwork(Normalise):
    def __init__(self, model: Any) -> None:
        super().__init__(model.transform.image_mean, model.transform.image_std)
        self.model = model

    def features(self, images: Tensor) -> tuple[ImageList, dict[str, Tensor], Tensor]:
        """The input as the model's own transform pads it, its feature maps, and its sides."""
        transform = self.model.transform
        images = self.normalised(stretched(images, transform.fixed_size))
        columns, rows = spare(images, transform.size_divisible)
        padded = functional.pad(images, (0, columns, 0, rows))
        maps = self.model.backbone(padded)
        sizes = [(images.shape[2], images.shape[3])] * len(images)
        return (
            ImageList(padded, sizes),
            maps if isinstance(maps, dict) else {"0": maps},
            sides(images),
        )


class OneStage(_VisionNetwork):
    def predict(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        batch, maps, scale = self.features(images)
        levels, coder = list(maps.values()), self.model.box_coder
        outputs = {name: value.float() for name, value in self.model.head(levels).items()}
        anchors = self.model.anchor_generator(batch, levels)[0].float()
        logits = outputs["cls_logits"]
        if isinstance(self.model, detection.FCOS):
            probabilities = (logits.sigmoid() * outputs["bbox_ctrness"].sigmoid() + 1e-12).sqrt()
            boxes = coder.decode(outputs["bbox_regression"], anchors)
        else:
            probabilities = logits.sigmoid()
            if isinstance(self.model, detection.ssd.SSD):
                probabilities = _without_background(logits)
            boxes = torch.stack(
                [coder.decode_single(b, anchors) for b in outputs["bbox_regression"]]
            )
        return boxes / scale, probabilities, centres(anchors / scale)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, probabilities, _ = self.predict(images)
        return boxes.clamp(0, 1), probabilities

    def losses(self, images: Tensor, targets: list[Target], evidence: Evidence) -> Tensor:
        boxes, probabilities, anchor_points = self.predict(images)
        return dense_losses(boxes, log_odds(probabilities), anchor_points, targets, evidence)


class TwoStage(_VisionNetwork):
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        batch, maps, scale = self.features(images)
        boxes, probabilities = self._refine(batch, maps, self._propose(batch, maps, scale)[0])
        return (boxes / scale).clamp(0, 1), probabilities

    def losses(self, images: Tensor, targets: list[Target], evidence: Evidence) -> Tensor:
        batch, maps, scale = self.features(images)
        proposals, (rough, objectness, anchors) = self._propose(batch, maps, scale)
        unnamed = [Target(one.boxes, one.classes * 0, one.ignore) for one in targets]
        first = dense_losses(
            rough / scale, objectness, centres(anchors / scale), unnamed, _ANY_OBJECT
        )
        boxes, probabilities = self._refine(batch, maps, proposals)
        stages = boxes / scale, log_odds(probabilities), centres(proposals / scale)
        each = zip(*stages, targets, strict=True)
        return first + torch.stack([dense_loss(*one, evidence) for one in each])

    def _propose(
        self, batch: ImageList, maps: dict[str, Tensor], scale: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """The best boxes of each image, and all of them with their logits and anchors."""
        rpn, levels, count = self.model.rpn, list(maps.values()), len(batch.tensors)
        by_level, deltas = rpn.head(levels)
        anchors = rpn.anchor_generator(batch, levels)[0].float()
        objectness, deltas = (one.float() for one in concat_box_prediction_layers(by_level, deltas))
        rough = rpn.box_coder.decode_single(deltas, anchors.repeat(count, 1)).view(count, -1, 4)
        objectness = objectness.view(count, -1, 1)
        levels = [torch.full_like(one[0].flatten(), n) for n, one in enumerate(by_level)]
        inside = torch.minimum(rough.detach().clamp(min=0), scale)
        each = zip(inside, objectness.detach()[..., 0], strict=True)
        best = [_strongest(*one, torch.cat(levels).float(), rpn.nms_thresh) for one in each]
        return torch.stack(best), [rough, objectness, anchors]

    def _refine(
        self, batch: ImageList, maps: dict[str, Tensor], proposals: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each proposal's box, as refined for its likeliest class, and its scores."""
        heads, flat = self.model.roi_heads, proposals.flatten(0, 1)
        pooled = heads.box_roi_pool(maps, list(proposals), batch.image_sizes)
        logits, deltas = (one.float() for one in heads.box_predictor(heads.box_head(pooled)))
        probabilities = _without_background(logits) * (flat[:, 2:3] > flat[:, :1])
        likeliest = probabilities.argmax(1).view(-1, 1, 1).expand(-1, 1, 4)
        chosen = deltas.view(len(flat), -1, 4).gather(1, likeliest)[:, 0]
        boxes = heads.box_coder.decode_single(chosen, flat)
        return boxes.view_as(proposals), probabilities.view(len(proposals), PROPOSALS, -1)


def _strongest(boxes: Tensor, logits: Tensor, levels: Tensor, max_overlap: float) -> Tensor:
    """PROPOSALS boxes, suppressed within each level. torchvision's own filter branches on the data,
    and a graph that branches cannot be quantized."""
    order = logits.argsort(descending=True)[: 10 * PROPOSALS]
    apart = boxes[order] + levels[order, None] * (boxes.max() + 1)
    kept = boxes[order[nms(apart, logits[order].sigmoid(), max_overlap)]]
    return torch.cat([kept, kept.new_zeros(PROPOSALS, 4)])[:PROPOSALS]


def _without_background(logits: Tensor) -> Tensor:
    return functional.pad(logits.softmax(-1)[..., 1:], (1, 0))
