"""How well detections agree with labels: mean average precision, with ignore regions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slap_ros.core.association import associate
from slap_ros.core.boxes import Box, in_ignore_regions, positives
from slap_ros.core.detections import Detections, class_names, corners

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
MANY_LABELS = 50  # from which the AP of a class is steady
MANY_EMPTY = 4  # frames, from which the empty ones count as much as a class


@dataclass(frozen=True)
class Matches:
    """One model's detections on one image, matched to its labels."""

    names: np.ndarray  # D
    scores: np.ndarray  # D
    hits: np.ndarray  # D x IOU_THRESHOLDS
    ignored: np.ndarray  # D: in an ignore region, so not wrong even if no hit
    label_names: list[str]  # the class of each positive label

    def published(self, name: str, threshold: float) -> np.ndarray:
        return np.asarray((self.names == name) & (self.scores >= threshold))


def match_detections(detections: Sequence[Box], labels: Sequence[Box]) -> Matches:
    """As COCO does it: in order of score, each detection takes the free label that it fits best.

    `detections` must come best first.
    """
    targets, ranks = Detections.of(positives(labels)), np.arange(len(detections))[:, None]
    hits = np.zeros((len(detections), len(IOU_THRESHOLDS)), bool)
    for column, min_iou in enumerate(IOU_THRESHOLDS):
        pairs = associate(detections, targets, min_iou, priority=lambda overlap: overlap - ranks)
        hits[list(pairs), column] = True
    regions = corners([box for box in labels if box.ignore])
    # A loose box on a positive is wrong at the strict thresholds, ignore region or not.
    ignored = in_ignore_regions(corners(detections), regions) & ~hits[:, 0]
    scores = np.array([box.score for box in detections])
    return Matches(class_names(detections), scores, hits, ignored, targets.names.tolist())


def agreement(images: Sequence[Matches]) -> float:
    """The mean of the classes' AP, in points of 100. The empty frames count as one more class."""
    return _mean_ap(images, 1)


def weighted_agreement(images: Sequence[Matches]) -> float:
    """The same, but a class with few labels counts less. This is what models are compared by:
    the AP of three handbags swings by tens of points, and would drown a gain on all the people."""
    return _mean_ap(images, MANY_LABELS)


def _mean_ap(images: Sequence[Matches], many: int) -> float:
    counts = count_labels(images)
    terms = [(average_precision(images, name), count / many) for name, count in counts.items()]
    if empty := [matches for matches in images if not matches.label_names]:
        terms.append((_empty_frame_score(empty), len(empty) / MANY_EMPTY))
    if not terms:
        return 0.0
    values, shares = np.transpose(terms)
    return float(np.average(values, weights=shares.clip(max=1)))


def average_precision(images: Sequence[Matches], name: str) -> float:
    """One class's, over IoU 0.50:0.95, in points of 100."""
    if not (wanted := sum(matches.label_names.count(name) for matches in images)):
        return 0.0
    names, scores, hits, ignored = (
        np.concatenate([getattr(matches, field) for matches in images])
        for field in ("names", "scores", "hits", "ignored")
    )
    counted = ~ignored & (names == name)
    hits = hits[counted][np.argsort(-scores[counted], kind="stable")]
    precision = hits.cumsum(0) / np.arange(1, len(hits) + 1)[:, None]
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(100 * (envelope * hits).sum(0).mean() / wanted)


def _empty_frame_score(empty: Sequence[Matches]) -> float:
    """AP needs labels. This is 100 less the Brier score of each frame's best box."""
    worst = np.array([matches.scores[~matches.ignored].max(initial=0) for matches in empty])
    return float(100 * (1 - (worst**2).mean()))


def count_labels(images: Sequence[Matches]) -> Counter[str]:
    return Counter(name for matches in images for name in matches.label_names)


def true_positives(images: Sequence[Matches], name: str, threshold: float) -> int:
    return sum(int((one.published(name, threshold) & one.hits[:, 0]).sum()) for one in images)


def false_positives(images: Sequence[Matches], name: str, threshold: float) -> int:
    each = (one.published(name, threshold) & ~one.hits[:, 0] & ~one.ignored for one in images)
    return sum(int(is_false.sum()) for is_false in each)
