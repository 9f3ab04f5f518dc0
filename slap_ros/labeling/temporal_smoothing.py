"""Temporal smoothing: correcting a frame's labels with those of the frames around it.

Only the teachers' boxes are used. The student's own tracks would confirm its own mistakes.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from slap_ros.core.association import associate, class_iou
from slap_ros.core.boxes import Box, positives
from slap_ros.core.detections import corners

BEYOND_DOUBT = 0.9  # a box this sure is kept even if it shows in one frame only
SAME_OBJECT_IOU = 0.5  # IoU from which a box in the frame before shows the same object


def smooth_labels(before: list[Box], now: list[Box], after: list[Box], share: float) -> list[Box]:
    """`share` is how far `now` lies from `before` (0) to `after` (1) in time."""
    earlier, later = positives(before), positives(after)
    links = associate(earlier, later, 0.3, margin=1.0)
    if len(links) * 2 <= max(len(earlier), len(later)):
        return now  # the view moved too far to follow anything

    # Flashes: with nothing like it before or after, a doubtful box is background.
    support = class_iou(now, before + after, margin=1.0).max(1, initial=0)
    kept = [
        box for box, e in zip(now, support, strict=True) if e > 0.1 or box.score >= BEYOND_DOUBT
    ]

    # Gaps: a doubtful box where a track must pass is a positive. With no box, it may be hidden.
    expected = [
        earlier[i].at(np.array([1 - share, share]) @ corners([earlier[i], later[j]]))
        for i, j in links.items()
    ]
    unexplained = class_iou(expected, positives(kept), margin=0.5).max(1, initial=0) < 0.3
    gaps = [box for box, gap in zip(expected, unexplained, strict=True) if gap]
    filled = associate(gaps, kept, [0.5 if box.ignore else np.inf for box in kept], margin=0.25)
    for index in filled.values():
        kept[index] = replace(kept[index], ignore=False, origin="track")
    return kept + [
        replace(box, ignore=True, votes=0, origin="track", backers=(), doubters=())
        for index, box in enumerate(gaps)
        if index not in filled
    ]


def propagate_back(frames: Sequence[list[Box]], sure_score: float) -> list[list[Box]]:
    """The frames' labels, once each object that is sure in the last has been followed back.

    Where it was still far or half hidden, its doubtful box becomes a positive.
    """
    followed = [box for box in positives(frames[-1]) if box.score >= sure_score]
    revised = [frames[-1]]
    for boxes in frames[-2::-1]:
        # A doubtful box that the teachers never drew only marks where something may be hidden.
        is_gap = [box.ignore and box.origin == "track" for box in boxes]
        # A positive takes the track before a doubtful duplicate of it can.
        positives_first = partial(np.add, np.array([not box.ignore for box in boxes], bool))
        pairs = associate(
            followed, boxes, np.where(is_gap, np.inf, SAME_OBJECT_IOU), priority=positives_first
        )
        found = set(pairs.values())
        followed = [boxes[index] for index in sorted(found)]
        revised.append(
            [
                replace(box, ignore=False, origin="track") if box.ignore and index in found else box
                for index, box in enumerate(boxes)
            ]
        )
    return revised[::-1]
