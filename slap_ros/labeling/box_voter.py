"""A frozen box detector as a voter, and the fusion of its passes."""

from dataclasses import dataclass, replace

import numpy as np

from slap_ros.boxes import Box
from slap_ros.config import Labeling
from slap_ros.labeling.ballots import SAME, Ballot, group, mean_box
from slap_ros.labeling.scene import Scene
from slap_ros.models.predictor import Predictor

SECOND_SCALE = 0.6  # of the mirrored pass; also its weight, as a smaller input sees less
FAINT = 0.1
SMALLEST = 10  # pixels of its input, on an object's longer side


@dataclass(frozen=True)
class BoxVoter:
    name: str
    predictor: Predictor
    settings: Labeling

    def vote(self, scene: Scene, so_far: list[Box]) -> Ballot:
        least = SMALLEST * max(scene.image.shape) / self.predictor.input_size

        def sees(box: Box) -> bool:
            return box.name in self.predictor.wanted and max(box.xywh[2:]) >= least

        fused = fuse(self.passes(scene.image))
        boxes = [box for box in fused if box.score >= self.settings.ignore_score]
        return Ballot(self.name, boxes, self.settings.positive_score, sees, exact=True)

    def passes(self, image: np.ndarray) -> list[list[Box]]:
        boxes = self.predictor.detect(image, FAINT)
        if not self.settings.fuse:
            return [boxes]
        small = replace(self.predictor, input_size=round(self.predictor.input_size * SECOND_SCALE))
        mirrored = small.detect(np.ascontiguousarray(image[:, ::-1]), FAINT)
        return [boxes, [box.moved(-1, 1, image.shape[1]) for box in mirrored]]


def fuse(passes: list[list[Box]]) -> list[Box]:
    """Average the boxes that both passes found. One that missed a box counts as a score of 0,
    so what a single pass imagines ends up as an ignore region at most."""
    fused, weights = [], (1.0, SECOND_SCALE)[: len(passes)]
    for found in group(passes, [SAME] * len(passes)):
        support = [box.score * weights[number] for number, box in found.items()]
        mean = mean_box(list(found.values()), support)
        fused.append(replace(mean, score=sum(support) / sum(weights)))
    return fused
