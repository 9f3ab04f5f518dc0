"""What a voter is, and the count of a committee's ballots."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from slap_ros import head_shoulder
from slap_ros.boxes import Box, class_iou, corners, covered, pair_up
from slap_ros.labeling.scene import Scene

SAME, ROUGHLY_SAME = 0.5, 0.35  # IoU from which two voters mean one object


@dataclass(frozen=True)
class Ballot:
    voter: str
    boxes: list[Box]
    sure_from: float  # a box with this score is a yes
    sees: Callable[[Box], bool]  # where it does not, its silence is an abstention
    exact: bool = False  # its corners are good enough to train on
    heads: Mapping[Box, Box] = field(default_factory=dict)  # the head-shoulder box of a person's
    also_sure: Set[Box] = frozenset()  # by a threshold that has been lowered for the scene

    def is_sure(self, box: Box) -> bool:
        return box.score >= self.sure_from or box in self.also_sure


class Voter(Protocol):
    @property
    def name(self) -> str: ...

    def vote(self, scene: Scene, so_far: list[Box]) -> Ballot | None:
        """None abstains on the whole frame. `so_far` is the count of the ballots before its own."""
        ...


def unclaimed(own: list[Box], so_far: list[Box]) -> list[Box]:
    """A rough voter's own finds, less those that lie on what others have found."""
    taken = covered(corners(own), corners(so_far)).sum(1) > 0.3
    return [box for box, is_taken in zip(own, taken, strict=True) if not is_taken]


def group(lists: Sequence[list[Box]], least: Sequence[float]) -> list[dict[int, Box]]:
    """The boxes that show one object, by the index of their list. `least` is each list's IoU."""
    groups: list[dict[int, Box]] = []
    for number, boxes in enumerate(lists):
        firsts = [next(iter(one.values())) for one in groups]
        overlap = class_iou(boxes, firsts)
        # Confident boxes pair first, or a faint duplicate could take a sure box's partner.
        belief = np.outer([box.score for box in boxes], [box.score for box in firsts])
        belief[overlap > 0.999] = 2  # a verdict on that very box
        pairs = pair_up(overlap * belief * (overlap > least[number]), least=1e-6)
        for index, box in enumerate(boxes):
            if index in pairs:
                groups[pairs[index]][number] = box
            else:
                groups.append({number: box})
    return groups


def mean_box(boxes: list[Box], weights: list[float]) -> Box:
    return boxes[0].at(np.average(corners(boxes), axis=0, weights=np.add(weights, 1e-9)))


def tally(ballots: list[Ballot], quorum: int, derive_from: str | None = None) -> list[Box]:
    """A quorum agrees: positive. Some do: ignore. None: background. A quorum of 0 is everyone.

    Each label of the class `derive_from` is followed by its head-shoulder box.
    """
    least = [SAME if ballot.exact else ROUGHLY_SAME for ballot in ballots]
    labels = []
    for found in group([ballot.boxes for ballot in ballots], least):
        if label := _decide(ballots, found, quorum):
            labels.append(label)
            if label.name == derive_from:
                labels.append(_head_of(label, [ballots[i].heads.get(b) for i, b in found.items()]))
    return labels


def _decide(ballots: list[Ballot], found: dict[int, Box], quorum: int) -> Box | None:
    exact = [box for index, box in found.items() if ballots[index].exact]
    sure = [index for index, box in found.items() if ballots[index].is_sure(box)]
    if not (exact or sure):
        return None
    placed = exact or [next(iter(found.values()))]
    box = mean_box(placed, [one.score for one in placed])
    able = [index for index, ballot in enumerate(ballots) if index in found or ballot.sees(box)]
    agreed = len(sure) >= min(quorum or len(able), len(able))
    well_placed = bool(exact) or not any(ballot.exact for ballot in ballots)
    return replace(
        box,
        score=sum(one.score for one in found.values()) / len(able),
        ignore=not (agreed and well_placed),
        votes=len(sure),
        origin="teacher",
        backers=tuple(ballots[index].voter for index in sure),
        doubters=tuple(ballots[index].voter for index in able if index not in sure),
    )


def _head_of(person: Box, offered: list[Box | None]) -> Box:
    by_rule = {head.origin: head for head in offered if head}
    head = by_rule.get("keypoints") or by_rule.get("mask") or head_shoulder.from_box(person)
    return replace(person.at(head.xyxy), name=head.name)
