"""What a voter is, and the count of a committee's ballots."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Protocol

from slap_ros.core import head_shoulder
from slap_ros.core.boxes import Box, corners, intersection_over_area
from slap_ros.labeling.teachers.fusion import ROUGH_IOU, SAME_OBJECT_IOU, group_boxes, mean_box
from slap_ros.labeling.teachers.scene import Scene


@dataclass(frozen=True)
class Prediction:
    voter: str
    boxes: list[Box]
    sure_score: float  # a box with this score is a yes
    can_see: Callable[[Box], bool]  # where it does not, its silence is an abstention
    exact: bool = False  # its corners are good enough to train on
    heads: Mapping[Box, Box] = field(default_factory=dict)  # the head-shoulder box of a person's
    also_sure: Set[Box] = frozenset()  # by a threshold that has been lowered for the scene

    def is_sure(self, box: Box) -> bool:
        return box.score >= self.sure_score or box in self.also_sure


class Voter(Protocol):
    @property
    def name(self) -> str: ...

    def vote(self, scene: Scene, proposals: list[Box]) -> Prediction | None:
        """None abstains on the whole frame. `so_far` is the count of the ballots before its own."""
        ...


def unclaimed(own: list[Box], proposals: list[Box]) -> list[Box]:
    """A rough voter's own finds, less those that lie on what others have found."""
    taken = intersection_over_area(corners(own), corners(proposals)).sum(1) > 0.3
    return [box for box, is_taken in zip(own, taken, strict=True) if not is_taken]


def count_votes(
    predictions: list[Prediction], quorum: int, derive_from: str | None = None
) -> list[Box]:
    """A quorum agrees: positive. Some do: ignore. None: background. A quorum of 0 is everyone.

    Each label of the class `derive_from` is followed by its head-shoulder box.
    """
    least = [SAME_OBJECT_IOU if prediction.exact else ROUGH_IOU for prediction in predictions]
    labels = []
    for found in group_boxes([prediction.boxes for prediction in predictions], least):
        if label := _decide(predictions, found, quorum):
            labels.append(label)
            if label.name == derive_from:
                labels.append(
                    _head_of(label, [predictions[i].heads.get(b) for i, b in found.items()])
                )
    return labels


def _decide(predictions: list[Prediction], found: dict[int, Box], quorum: int) -> Box | None:
    exact = [box for index, box in found.items() if predictions[index].exact]
    sure = [index for index, box in found.items() if predictions[index].is_sure(box)]
    if not (exact or sure):
        return None
    placed = exact or [next(iter(found.values()))]
    box = mean_box(placed, [one.score for one in placed])
    able = [
        index
        for index, prediction in enumerate(predictions)
        if index in found or prediction.can_see(box)
    ]
    agreed = len(sure) >= min(quorum or len(able), len(able))
    well_placed = bool(exact) or not any(prediction.exact for prediction in predictions)
    return replace(
        box,
        score=sum(one.score for one in found.values()) / len(able),
        ignore=not (agreed and well_placed),
        votes=len(sure),
        origin="teacher",
        backers=tuple(predictions[index].voter for index in sure),
        doubters=tuple(predictions[index].voter for index in able if index not in sure),
    )


def _head_of(person: Box, offered: list[Box | None]) -> Box:
    by_rule = {head.origin: head for head in offered if head}
    head = by_rule.get("keypoints") or by_rule.get("mask") or head_shoulder.from_box(person)
    return replace(person.at(head.xyxy), name=head.name)
