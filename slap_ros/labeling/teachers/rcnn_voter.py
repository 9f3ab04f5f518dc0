"""torchvision's Mask R-CNN and Keypoint R-CNN as voters. They also see where the head is."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from slap_ros.core import head_shoulder
from slap_ros.core.boxes import Box
from slap_ros.core.teacher_views import enhance
from slap_ros.labeling.teachers.box_voter import SMALLEST
from slap_ros.labeling.teachers.scene import Scene
from slap_ros.labeling.teachers.voting import Prediction
from slap_ros.models.adapters.family import TeacherConfig

SMALLEST_POSE = 40  # pixels of its input: COCO has no keypoints on smaller people


def has_masks_or_keypoints(model: Any) -> bool:
    heads = getattr(model, "roi_heads", None)
    return heads is not None and (heads.has_mask() or heads.has_keypoint())


@dataclass(frozen=True)
class RcnnVoter:
    name: str
    model: Any  # on its device
    classes: Mapping[int, str]  # those that it votes on, under the detector's names
    config: TeacherConfig

    def __post_init__(self) -> None:
        size = self.config.size
        self.model.transform.min_size, self.model.transform.max_size = (size,), size
        self.model.roi_heads.score_thresh = self.config.ignore_score
        self.model.eval()

    @torch.inference_mode()
    def vote(self, scene: Scene, proposals: list[Box]) -> Prediction:
        device, image = (
            next(self.model.parameters()).device,
            enhance(scene.image, scene.domain.view),
        )
        (found,) = self.model([torch.tensor(image, device=device).permute(2, 0, 1) / 255])
        boxes, heads = [], {}
        for row, number in enumerate(found["labels"].tolist()):
            if number in self.classes:
                one = {key: values[row].cpu().numpy() for key, values in found.items()}
                box = Box(self.classes[number], (0, 0, 0, 0), float(one["scores"])).at(one["boxes"])
                boxes.append(box)
                if box.name.casefold() == head_shoulder.SOURCE and (head := _head(box, one)):
                    heads[box] = head
        smallest = SMALLEST_POSE if "keypoints" in found else SMALLEST
        least = smallest * max(scene.image.shape) / self.config.size

        def can_see(box: Box) -> bool:
            return box.name in self.classes.values() and max(box.xywh[2:]) >= least

        return Prediction(self.name, boxes, self.config.positive_score, can_see, True, heads)


def _head(person: Box, found: dict[str, Any]) -> Box | None:
    if "masks" in found:
        return head_shoulder.from_mask(replace(person, origin="mask"), found["masks"][0] > 0.5)
    if len(found["keypoints"]) != 17:
        return None
    points, seen = found["keypoints"][:, :2], found["keypoints_scores"] > 0
    return head_shoulder.from_keypoints(replace(person, origin="keypoints"), points, seen)
