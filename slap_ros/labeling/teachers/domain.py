"""How a frozen teacher is adapted to one camera's scene, without labels: its view, its thresholds,
and the sizes that objects have there.

All follow from the frozen teachers' own boxes. The student plays no part, so its mistakes cannot
become labels and feed on themselves.
"""

import logging
import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import median_abs_deviation

from slap_ros.core.boxes import Box
from slap_ros.core.teacher_views import PLAIN, QUARTER_TURNS, VIEWS

log = logging.getLogger(__name__)
FIRST_TRIALS = 8  # frames on which every view is tried
TRIAL_EVERY = 6  # frames, after those
DECAY = 0.98  # of the evidence, per trial
PRIOR = 1.0  # evidence that each view starts with, so that a few faint boxes decide nothing
BETTER = 1.1  # times the plain view's evidence, from which another view is used
FOREIGN = 1.5  # and from which the teacher's scores are taken to be too low in this scene
# A camera on its side gains several times. A small gain comes from lying things seen as people.
TURN_DISCOUNT = 0.5
USUAL_TOP = 0.8  # a class's best score in a frame, in a scene that the teacher knows
# Of the frames' best scores. It is high, so that a stretch without the class, where every box is
# false, does not drag the threshold down.
TOP_QUANTILE = 0.9
STEEPNESS = 2.5  # the threshold falls with this power of the best scores
MIN_THRESHOLD = 0.03
SCORE_HISTORY = 256  # frames with a class, for its top score
SIZE_HISTORY, MIN_SIZES = 1024, 20  # boxes of a class
ODD_SIZE = 3.0  # standard deviations from the median size
MIN_DEVIATION = 0.25  # of the logarithm of the size


class Domain:
    def __init__(self) -> None:
        self.view = PLAIN
        self.is_foreign = False
        self._frames = 0
        self._evidence = dict.fromkeys(VIEWS, 0.0)
        self._tops: dict[tuple[str, str], deque[float]] = defaultdict(
            lambda: deque(maxlen=SCORE_HISTORY)
        )
        self._sizes: dict[tuple[str, str], deque[float]] = defaultdict(
            lambda: deque(maxlen=SIZE_HISTORY)
        )

    def choose_view(
        self, detect: Callable[[str], Sequence[Box]], views: Sequence[str] = VIEWS
    ) -> None:
        """For each labelled frame. `detect` gives a teacher's boxes in a view of it."""
        self._frames += 1
        if self._frames > FIRST_TRIALS and self._frames % TRIAL_EVERY:
            return
        for view in VIEWS:
            found = sum(box.score**2 for box in detect(view)) if view in views else 0.0
            found *= TURN_DISCOUNT if view in QUARTER_TURNS else 1
            self._evidence[view] = DECAY * self._evidence[view] + found
        best = max(VIEWS, key=self._evidence.__getitem__)
        gain = (self._evidence[best] + PRIOR) / (self._evidence[PLAIN] + PRIOR)
        view, self.is_foreign = best if gain >= BETTER else PLAIN, gain >= FOREIGN
        if view != self.view:
            log.info("The teachers see most when the picture is %s.", view or "left as it is")
            self.view = view
            self._tops.clear()
            self._sizes.clear()

    def threshold(self, voter: str, name: str, scores: Sequence[float], usual: float) -> float:
        """The score from which a voter's box of a class is a label, given this frame's scores."""
        tops = self._tops[voter, name]
        if scores:
            tops.append(max(scores))
        if not (self.is_foreign and tops):
            return usual
        share = float(np.quantile(tops, TOP_QUANTILE)) / USUAL_TOP
        return min(max(usual * float(share**STEEPNESS), MIN_THRESHOLD), usual)

    def odd_sized(self, voter: str, name: str, labels: Sequence[Box]) -> list[Box]:
        """Those of a frame's labels of one class whose size is an outlier in this scene.

        A low threshold lets in boxes of the wrong class, such as a car seen as a person from above.
        """
        sizes, known = [math.log(box.area) / 2 for box in labels], self._sizes[voter, name]
        known.extend(sizes)
        if len(known) < MIN_SIZES:
            return []
        usual, deviation = np.median(known), median_abs_deviation(known, scale="normal")
        reach = ODD_SIZE * max(float(deviation), MIN_DEVIATION)
        return [box for box, size in zip(labels, sizes, strict=True) if abs(size - usual) > reach]
