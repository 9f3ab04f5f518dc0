"""How a frozen teacher is adapted to one camera's scene, without labels: its view and thresholds.

Both follow from the frozen teachers' own scores. The student has no say, so its mistakes cannot
become labels and feed on themselves.
"""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

import numpy as np

from slap_ros.boxes import Box
from slap_ros.teacher_views import PLAIN, QUARTER_TURNS, VIEWS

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
LEAST_THRESHOLD = 0.05
REMEMBERED = 256  # frames with a class, for its top score


class Domain:
    def __init__(self) -> None:
        self.view = PLAIN
        self.is_foreign = False
        self._frames = 0
        self._evidence = dict.fromkeys(VIEWS, 0.0)
        self._tops: dict[tuple[str, str], deque[float]] = defaultdict(
            lambda: deque(maxlen=REMEMBERED)
        )

    def choose_view(self, detect: Callable[[str], list[Box]], views: Sequence[str] = VIEWS) -> None:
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

    def threshold(self, voter: str, name: str, scores: Sequence[float], usual: float) -> float:
        """The score from which a voter's box of a class is a label, given this frame's scores."""
        tops = self._tops[voter, name]
        if scores:
            tops.append(max(scores))
        if not (self.is_foreign and tops):
            return usual
        share = float(np.quantile(tops, 0.75)) / USUAL_TOP
        return min(max(usual * share**2, LEAST_THRESHOLD), usual)
