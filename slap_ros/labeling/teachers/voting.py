"""What a voter is, and how the voters' predictions become labels."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from typing import Protocol

from slap_ros.core.boxes import Box, intersection_over_area
from slap_ros.core.detections import corners
from slap_ros.labeling.teachers.fusion import SAME_OBJECT_IOU, group_boxes, mean_box
from slap_ros.labeling.teachers.scene import Scene

ROUGH_IOU = 0.35  # from which a weak labeler's box shows the same object as another


@dataclass(frozen=True)
class Prediction:
    voter: str
    boxes: Sequence[Box]
    sure_score: float  # a box with this score is a yes
    can_see: Callable[[Box], bool]  # where it does not, its silence is an abstention
    exact: bool = False  # its corners are good enough to train on
    also_sure: Set[Box] = frozenset()  # by a threshold that has been lowered for the scene

    def is_sure(self, box: Box) -> bool:
        return box.score >= self.sure_score or box in self.also_sure


class Voter(Protocol):
    @property
    def name(self) -> str: ...

    def vote(self, scene: Scene, proposals: list[Box]) -> Prediction | None:
        """None abstains on the whole frame. `proposals` are the earlier voters' labels."""
        ...


def unclaimed(own: list[Box], proposals: list[Box]) -> list[Box]:
    """A weak labeler's own boxes, less those that lie on what others have found."""
    taken = intersection_over_area(corners(own), corners(proposals)).sum(1) > 0.3
    return [box for box, is_taken in zip(own, taken, strict=True) if not is_taken]


def count_votes(predictions: list[Prediction], quorum: int) -> list[Box]:
    """A quorum agrees: positive. Some do: ignore. None: background. A quorum of 0 is everyone."""
    min_ious = [SAME_OBJECT_IOU if one.exact else ROUGH_IOU for one in predictions]
    groups = group_boxes([one.boxes for one in predictions], min_ious)
    return [label for group in groups if (label := _decide(predictions, group, quorum))]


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
