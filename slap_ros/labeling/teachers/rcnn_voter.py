"""torchvision's Mask R-CNN and Keypoint R-CNN as voters. They also give masks or keypoints."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from slap_ros.core.boxes import Box
from slap_ros.core.detections import Detections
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
        detections = self._detect(enhance(scene.image, scene.domain.view))
        smallest = SMALLEST if detections.keypoints is None else SMALLEST_POSE
        min_side = smallest * max(scene.image.shape) / self.config.size

        def can_see(box: Box) -> bool:
            return box.name in self.classes.values() and max(box.xywh[2:]) >= min_side

        return Prediction(self.name, detections, self.config.positive_score, can_see, exact=True)

    def _detect(self, image: np.ndarray) -> Detections:
        device = next(self.model.parameters()).device
        (output,) = self.model([torch.tensor(image, device=device).permute(2, 0, 1) / 255])
        found = {key: values.cpu().numpy() for key, values in output.items()}
        names = np.array([self.classes.get(number, "") for number in found["labels"]], object)
        detections = Detections(found["boxes"], found["scores"], names)
        if "masks" in found:
            detections = replace(detections, masks=found["masks"][:, 0] > 0.5)
        if "keypoints" in found:
            points = np.dstack([found["keypoints"][..., :2], found["keypoints_scores"]])
            detections = replace(detections, keypoints=points)
        return detections[names != ""]
