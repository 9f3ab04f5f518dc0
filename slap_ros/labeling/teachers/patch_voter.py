"""A boosted patch verifier as a voter. It learns from the other voters' labels of this stream."""

from collections import deque
from dataclasses import replace

import numpy as np

from slap_ros.core.boxes import Box, positives
from slap_ros.labeling.teachers.boosting.boost import Boosted, boost
from slap_ros.labeling.teachers.boosting.control_points import ControlPoints
from slap_ros.labeling.teachers.boosting.cotraining import cotrain_views
from slap_ros.labeling.teachers.boosting.patches import misses, patches_of
from slap_ros.labeling.teachers.boosting.rules import RobustBoost
from slap_ros.labeling.teachers.scene import Scene
from slap_ros.labeling.teachers.voting import Prediction

KEPT = 600, 1800, 2000  # patches of objects, of background, and with no label
FIRST = 40  # objects before the first training; then it trains whenever as many again are new
BACKGROUND = 4  # boxes tried for each object, and as many again with no label
SMALLEST = 16  # pixels of the grey frame, on an object's longer side
GOAL, MARGIN, ROUNDS = 0.08, 0.5, 80


class PatchVoter:
    """What it has collected is in memory only, so after a restart it abstains for some frames."""

    def __init__(self, name: str, subject: str, seed: int) -> None:
        self.name, self._subject, self._rng = name, subject, np.random.default_rng(seed)
        # Each patch is in grey, followed on a fixed camera by its difference from the background.
        self._pools: list[deque[np.ndarray]] = [deque(maxlen=size) for size in KEPT]
        self._models: list[Boosted] = []
        self._new = self._learnt = 0

    def vote(self, scene: Scene, proposals: list[Box]) -> Prediction | None:
        def can_see(box: Box) -> bool:
            return box.name == self._subject and max(box.xywh[2:]) * scene.scale >= SMALLEST

        offered, prediction = list(filter(can_see, proposals)), None
        if self._models:
            each = zip(self._models, _views(scene, offered), strict=False)
            scores = np.mean([model.scores(view) for model, view in each], 0).tolist()
            judged = [replace(b, score=(s + 1) / 2) for b, s in zip(offered, scores, strict=True)]
            prediction = Prediction(self.name, judged, 0.5, can_see)
        if not scene.is_held_out:
            self._collect(scene, offered, proposals)
        if self._new >= min(max(FIRST, self._learnt), KEPT[0]):
            self._train()
        return prediction

    def forget(self) -> None:
        for pool in self._pools:
            pool.clear()
        self._new = self._learnt = 0

    def _collect(self, scene: Scene, offered: list[Box], every: list[Box]) -> None:
        sure, size = positives(offered), (scene.image.shape[1], scene.image.shape[0])
        background = misses(sure, every, size, BACKGROUND, self._rng)
        unknown = [b for b in offered if b.ignore] + misses(sure, sure, size, BACKGROUND, self._rng)
        for pool, boxes in zip(self._pools, (sure, background, unknown), strict=True):
            pool.extend(_views(scene, boxes).swapaxes(0, 1))
        self._new += len(sure)

    def _train(self) -> None:
        self._new, self._learnt = 0, len(self._pools[0])
        with_both = [[one for one in pool if len(one) == 2] for pool in self._pools]
        fixed = all(
            len(some) > len(pool) / 2 for some, pool in zip(with_both, self._pools, strict=True)
        )
        objects, background, unknown = with_both if fixed else map(list, self._pools)
        if len(background) < FIRST / 2:
            return
        labels = np.repeat([1, -1], [len(objects), len(background)])
        if fixed:
            labelled, unlabelled = np.stack(objects + background, 1), np.stack(unknown, 1)
            self._models = cotrain_views(labelled, labels, unlabelled, self._boost, turns=1)
        else:
            self._models = [self._boost(np.stack([one[0] for one in objects + background]), labels)]

    def _boost(self, patches: np.ndarray, labels: np.ndarray) -> Boosted:
        """Some of the teachers' labels are wrong, and AdaBoost would learn those by heart."""
        return boost(ControlPoints(), RobustBoost(GOAL, MARGIN), patches, labels, ROUNDS, self._rng)


def _views(scene: Scene, boxes: list[Box]) -> np.ndarray:
    images = [one for one in (scene.grey, scene.difference) if one is not None]
    return np.stack([patches_of(image, boxes, scene.scale) for image in images])
