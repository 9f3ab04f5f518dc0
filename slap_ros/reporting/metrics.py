"""The figures that the reports of a replay and of a live learner share."""

from collections import deque
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from slap_ros.core.messages import Labels
from slap_ros.core.subsample import subsample
from slap_ros.evaluation.average_precision import agreement
from slap_ros.evaluation.evaluator import Evaluator
from slap_ros.storage import journal
from slap_ros.storage.frames import FrameStore
from slap_ros.storage.trainer_state import decision_log
from slap_ros.storage.workdir import Workdir
from slap_ros.training.validation import latest_blocks, validation_samples

CURVE_POINTS = 2000  # beyond that, every other point is dropped

REPORT_FRAMES = 8  # for the agreement per condition; each is run in 8 conditions by 2 models
DECISIONS = 500
Shown = list[tuple[np.ndarray, Labels]]


def latest_frames(store: FrameStore, count: int) -> Shown:
    chosen = [one for block in latest_blocks(store.labels.values(), count) for one in block]
    return [(image, one) for one in chosen if (image := store.image(one.id.key)) is not None]


def decisions(workdir: Workdir) -> list[dict[str, Any]]:
    """The gate's latest, less what would differ between two replays with one seed."""
    latest = deque(journal.entries(decision_log(workdir)), DECISIONS)
    left_out = ("time", "trained_on", "settings")
    return [{key: one[key] for key in one if key not in left_out} for one in latest]


def by_condition(
    held_out: FrameStore, size: int, zero: Evaluator, serving: Evaluator, trained: Mapping[str, int]
) -> dict[str, dict[str, float | None]]:
    """Agreement on the held-out frames of each condition that the monitor has named."""
    table: dict[str, dict[str, float | None]] = {}
    for name in sorted({*trained, *(one.condition for one in held_out.labels.values())} - {""}):
        frames = [one for one in held_out.labels.values() if one.condition == name]
        samples = [
            sample
            for one in subsample(frames, 2 * REPORT_FRAMES)
            for sample in validation_samples(
                partial(held_out.image, one.id.key), one, ["clean"], size
            )
        ]
        table[name] = {"training_frames": trained.get(name), "held_out_frames": len(frames)}
        for title, model in (("version_0", zero), ("serving", serving)):
            table[name][title] = round(agreement(model.matches(samples)), 2) if frames else None
    return table
