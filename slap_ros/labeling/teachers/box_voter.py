"""A frozen box detector as a voter, with test-time augmentation."""

from dataclasses import dataclass, replace

import numpy as np

from slap_ros.core.boxes import Box
from slap_ros.core.detections import Detections
from slap_ros.core.teacher_views import PLAIN, apply_view, undo_view
from slap_ros.labeling.teachers.fusion import weighted_box_fusion
from slap_ros.labeling.teachers.scene import Scene
from slap_ros.labeling.teachers.voting import Prediction
from slap_ros.models.adapters.family import TeacherConfig, TeacherPass
from slap_ros.models.predictor import Predictor

FAINT = 0.1
FAINT_IF_FOREIGN = 0.02
SMALLEST = 10  # pixels of its input, on an object's longer side
QUICK_PASS = TeacherPass(0.6)  # with which the views are compared
QUICK_SCORE = 0.25


@dataclass(frozen=True)
class BoxVoter:
    name: str
    predictor: Predictor
    config: TeacherConfig
    # Classes whose thresholds may be lowered. For all of a model's classes, that would label
    # whatever it imagines in a foreign scene.
    adaptive: frozenset[str] = frozenset()

    def vote(self, scene: Scene, proposals: list[Box]) -> Prediction:
        min_side = SMALLEST * max(scene.image.shape) / self.config.size

        def can_see(box: Box) -> bool:
            return box.name in self.predictor.wanted and max(box.xywh[2:]) >= min_side

        domain, usual = scene.domain, self.config.positive_score
        passes = self.passes(
            scene.image, domain.view, FAINT_IF_FOREIGN if domain.is_foreign else FAINT
        )
        fused = weighted_box_fusion(passes, [one.weight for one in self.config.passes])
        least_scores = dict.fromkeys({box.name for box in fused}, usual)
        also_sure: set[Box] = set()
        for name in self.adaptive & least_scores.keys():
            own = [box for box in fused if box.name == name]
            least_scores[name] = domain.threshold(self.name, name, [b.score for b in own], usual)
            labels = [box for box in own if box.score >= least_scores[name]]
            also_sure |= {*labels} - {*domain.odd_sized(self.name, name, labels)}
        ignored_share = self.config.ignore_score / usual
        boxes = [box for box in fused if box.score >= least_scores[box.name] * ignored_share]
        return Prediction(self.name, boxes, usual, can_see, exact=True, also_sure=also_sure)

    def passes(
        self, image: np.ndarray, view: str = PLAIN, min_score: float = FAINT
    ) -> list[Detections]:
        shown = apply_view(image, view)
        return [self._detect(shown, view, one, min_score) for one in self.config.passes]

    def quick_detect(self, image: np.ndarray, view: str) -> Detections:
        return self._detect(apply_view(image, view), view, QUICK_PASS, QUICK_SCORE)

    def _detect(
        self, shown: np.ndarray, view: str, one: TeacherPass, min_score: float
    ) -> Detections:
        sized = replace(self.predictor, input_size=round(self.config.size * one.scale))
        found = sized.detect(
            np.ascontiguousarray(shown[:, :: -1 if one.mirrored else 1]), min_score
        )
        if one.mirrored:
            found = Detections.of(box.moved(-1, 1, shown.shape[1]) for box in found)
        return undo_view(found, shown, view)
