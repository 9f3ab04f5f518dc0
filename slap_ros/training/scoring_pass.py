"""What the student makes of a training frame: the labels it doubts, the background it fires on."""

from dataclasses import replace

import numpy as np

from slap_ros.core.boxes import Box, best_scores, corners, intersection_over_area, iou, positives
from slap_ros.core.messages import Finding
from slap_ros.models.predictor import Predictor

MOST_ALARMS = 5  # per frame


def audit(student: Predictor, image: np.ndarray, labels: list[Box]) -> Finding:
    found = student.detect(image)
    judged = [box for box in positives(labels) if box.name in student.wanted]
    scores = best_scores(judged, found).tolist()

    xyxy, unsure = corners(found), corners([box for box in labels if box.ignore])
    on_a_label = iou(xyxy, corners(positives(labels))).max(1, initial=0) > 0.3
    in_doubt = (
        np.maximum(
            intersection_over_area(xyxy, unsure), intersection_over_area(unsure, xyxy).T
        ).max(1, initial=0)
        > 0.1
    )
    alarms = [box for box, near in zip(found, on_a_label | in_doubt, strict=True) if not near]

    to_fractions = 1 / image.shape[1], 1 / image.shape[0]
    return Finding(
        [replace(b, score=s).moved(*to_fractions) for b, s in zip(judged, scores, strict=True)],
        [box.moved(*to_fractions) for box in alarms[:MOST_ALARMS]],
    )
