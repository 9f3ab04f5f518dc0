"""The student's scores on a training frame, for label filtering and hard-negative mining."""

from dataclasses import replace

import numpy as np

from slap_ros.core.association import best_scores
from slap_ros.core.boxes import intersection_over_area, iou, positives
from slap_ros.core.detections import corners
from slap_ros.core.messages import FrameScores, ScoringRequest
from slap_ros.models.predictor import Predictor

MAX_FALSE_POSITIVES = 5  # per frame


def score_frame(student: Predictor, request: ScoringRequest) -> FrameScores:
    found, labels = student.detect(request.image), positives(request.labels)
    scored = [box for box in labels if box.name in student.wanted]
    scores = best_scores(scored, found).tolist()

    # A false positive lies neither on a label of any class nor on an ignore region.
    xyxy, regions = corners(found), corners([box for box in request.labels if box.ignore])
    is_on_a_label = iou(xyxy, corners(labels)).max(1, initial=0) > 0.3
    shared = np.maximum(
        intersection_over_area(xyxy, regions), intersection_over_area(regions, xyxy).T
    )
    false_positives = found[~is_on_a_label & (shared.max(1, initial=0) <= 0.1)]

    to_fractions = 1 / request.image.shape[1], 1 / request.image.shape[0]
    return FrameScores(
        request.key,
        [replace(box, score=s).moved(*to_fractions) for box, s in zip(scored, scores, strict=True)],
        [box.moved(*to_fractions) for box in false_positives[:MAX_FALSE_POSITIVES]],
    )
