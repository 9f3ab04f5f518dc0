"""A frozen box detector as a voter, and the fusion of its passes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slap_ros.boxes import Box
from slap_ros.families import TeacherPass, Teaching
from slap_ros.labeling.ballots import SAME, Ballot, group, mean_box
from slap_ros.labeling.scene import Scene
from slap_ros.models.predictor import Predictor
from slap_ros.teacher_views import PLAIN, detect_in_view

FAINT = 0.1
FAINT_IF_FOREIGN = 0.02
SMALLEST = 10  # pixels of its input, on an object's longer side
GLANCE = TeacherPass(0.6)  # with which the views are compared
GLANCE_SCORE = 0.25


@dataclass(frozen=True)
class BoxVoter:
    name: str
    predictor: Predictor
    teaching: Teaching
    # Classes whose thresholds may be lowered. For all of a model's classes, that would label
    # whatever it imagines in a foreign scene.
    adaptive: frozenset[str] = frozenset()

    def vote(self, scene: Scene, so_far: list[Box]) -> Ballot:
        least = SMALLEST * max(scene.image.shape) / self.teaching.size

        def sees(box: Box) -> bool:
            return box.name in self.predictor.wanted and max(box.xywh[2:]) >= least

        domain, usual = scene.domain, self.teaching.positive_score
        passes = self.passes(
            scene.image, domain.view, FAINT_IF_FOREIGN if domain.is_foreign else FAINT
        )
        fused = fuse(passes, [one.weight for one in self.teaching.passes])
        least_scores = dict.fromkeys({box.name for box in fused}, usual)
        also_sure: set[Box] = set()
        for name in self.adaptive & least_scores.keys():
            own = [box for box in fused if box.name == name]
            least_scores[name] = domain.threshold(self.name, name, [b.score for b in own], usual)
            labels = [box for box in own if box.score >= least_scores[name]]
            also_sure |= {*labels} - {*domain.odd_sized(self.name, name, labels)}
        ignored_share = self.teaching.ignore_score / usual
        boxes = [box for box in fused if box.score >= least_scores[box.name] * ignored_share]
        return Ballot(self.name, boxes, usual, sees, exact=True, also_sure=also_sure)

    def passes(self, image: np.ndarray, view: str = PLAIN, least: float = FAINT) -> list[list[Box]]:
        return [
            detect_in_view(partial(self._detect, one, least), image, view)
            for one in self.teaching.passes
        ]

    def glance(self, image: np.ndarray, view: str) -> list[Box]:
        return detect_in_view(partial(self._detect, GLANCE, GLANCE_SCORE), image, view)

    def _detect(self, one: TeacherPass, least: float, image: np.ndarray) -> list[Box]:
        sized = replace(self.predictor, input_size=round(self.teaching.size * one.scale))
        if not one.mirrored:
            return sized.detect(image, least)
        boxes = sized.detect(np.ascontiguousarray(image[:, ::-1]), least)
        return [box.moved(-1, 1, image.shape[1]) for box in boxes]


def fuse(passes: list[list[Box]], weights: Sequence[float]) -> list[Box]:
    """Weighted box fusion. A pass that missed a box counts as a score of 0, so what a single
    pass imagines ends up as an ignore region at most."""
    fused = []
    for found in group(passes, [SAME] * len(passes)):
        support = [box.score * weights[number] for number, box in found.items()]
        mean = mean_box(list(found.values()), support)
        fused.append(replace(mean, score=sum(support) / sum(weights)))
    return fused
