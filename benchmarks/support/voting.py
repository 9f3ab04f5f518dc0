"""Each voter alone and the vote, against the data sets' own boxes; and the head-shoulder rules."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pycocotools import mask as masks

from slap_ros.core import head_shoulder
from slap_ros.core.association import class_iou
from slap_ros.core.boxes import Box, positives
from slap_ros.labeling.teachers.box_voter import BoxVoter
from slap_ros.labeling.teachers.committee import Committee
from slap_ros.labeling.teachers.factory import build_weak_labelers, load_committee
from slap_ros.labeling.teachers.fusion import weighted_box_fusion
from slap_ros.labeling.teachers.scene import HISTORY_LENGTH, GreyFrame, Scene
from slap_ros.models.settings import build_settings, teacher_config
from slap_ros.storage.files import read_json
from support.runner import Bench
from support.scoring import DATA_SETS, Curve, open_clip, truth

STRIDES = {"campus": (2, 4), "mall": (6, 6)}  # of the frames that are sampled, and labelled
ALONE = ("hog", "motion", "tracks")  # the patch verifier finds nothing of its own
ALL = (*ALONE, "patches")
# Who votes beside the model, and settings.
VOTES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "model alone": ((), {}),
    "model and hog": (("hog",), {"labeling.positive_score": 0.9}),
    "model and patches": (("patches",), {"labeling.positive_score": 0.9}),
    "all five, quorum 3": (ALL, {"labeling.positive_score": 0.9, "labeling.quorum": 3}),
    "all five, unanimous": (ALL, {"labeling.positive_score": 0.9}),
}


def scenes(bench: Bench, clip: str, part: str) -> Iterator[tuple[int, Scene]]:
    sampled, labelled = STRIDES[clip]
    history: deque[GreyFrame] = deque(maxlen=HISTORY_LENGTH)
    for frame in open_clip(bench.data, clip, getattr(DATA_SETS[clip], part)):
        if (frame.position - 1) % sampled == 0:
            image = frame.decode()
            history.append(GreyFrame.of(frame.stamp, image))
            if (frame.position - 1) % labelled == 0:
                yield frame.position, Scene(image, frame.stamp, tuple(history))


def passes(bench: Bench, clip: str, part: str) -> dict[int, Any]:
    """The model's two passes over each frame. They take long, so all else starts from these."""
    settings = build_settings(bench.values | {"classes": ["person"]})
    (model,) = load_committee(settings, bench.output / "teachers").voters
    return {
        at: [[[*box.xyxy, box.score] for box in one] for one in model.passes(scene.image)]
        for at, scene in scenes(bench, clip, part)
    }


def known_passes(bench: Bench, clip: str, part: str) -> dict[int, list[list[Box]]]:
    return {
        int(at): [[Box("person", tuple(row[:4]), row[4]) for row in one] for one in both]
        for at, both in bench.result("passes", clip, part).items()
    }


@dataclass(frozen=True)
class _PeopleOnly:
    wanted = frozenset({"person"})


@dataclass(frozen=True)
class _CachedVoter(BoxVoter):
    seen: list[list[Box]] = field(kw_only=True)

    def passes(self, image: np.ndarray, *_: object) -> list[list[Box]]:
        return self.seen


def labelled(bench: Bench, clip: str, part: str, vote: str) -> Iterator[tuple[int, Scene, list]]:
    specs, values = VOTES[vote]
    settings, seen, last = (
        build_settings(bench.values | values),
        known_passes(bench, clip, part),
        None,
    )
    weak_labelers = build_weak_labelers(specs, _PeopleOnly.wanted, frozenset({"model"}), settings)
    config = teacher_config(settings, settings.model)
    for at, scene in scenes(bench, clip, part):
        model = _CachedVoter("model", _PeopleOnly(), config, seen=seen[at])
        committee = Committee([model, *weak_labelers], settings.labeling.quorum)
        last = scene.time, committee.label(replace(scene, last_labelled=last))
        yield at, scene, last[1]


def labels(bench: Bench, clip: str, part: str, vote: str) -> dict[int, Any]:
    each = labelled(bench, clip, part, vote)
    return {at: [[*b.xyxy, b.score, b.ignore] for b in boxes] for at, _, boxes in each}


def known_labels(bench: Bench, clip: str, part: str, vote: str) -> dict[int, list[Box]]:
    return {
        int(at): [Box("person", tuple(row[:4]), row[4], ignore=row[5]) for row in rows]
        for at, rows in bench.result("labels", clip, part, vote).items()
    }


def voters(bench: Bench, clip: str, part: str) -> dict[str, Any]:
    """The share recovered, the false labels and their share, and the best single voter's count."""
    true, seen = truth(bench.data, clip), known_passes(bench, clip, part)
    config = teacher_config(bench.settings, bench.settings.model)
    weights = [one.weight for one in config.passes]
    found = {
        "model, one pass": {at: both[0] for at, both in seen.items()},
        "model, two passes": {at: weighted_box_fusion(both, weights) for at, both in seen.items()},
    } | {name: {} for name in ALONE}
    weak_labelers = build_weak_labelers(
        ALONE, _PeopleOnly.wanted, frozenset({"model"}), bench.settings
    )
    last = None
    for at, scene, boxes in labelled(bench, clip, part, "model alone"):
        for weak_labeler in weak_labelers:
            prediction = weak_labeler.vote(replace(scene, last_labelled=last), [])
            found[weak_labeler.name][at] = prediction.boxes if prediction else []
        last = scene.time, boxes

    singles = {name: Curve.of(boxes, true) for name, boxes in found.items()}
    least = config.positive_score
    rows = {name: one.above(least * name.startswith("model")) for name, one in singles.items()}
    for vote in list(VOTES)[1:]:
        sure = {at: positives(boxes) for at, boxes in known_labels(bench, clip, part, vote).items()}
        row = rows[vote] = Curve.of(sure, true).above(0)
        row["single"] = min(one.false_at(row["recovered"]) for one in singles.values())
    return rows


def heads(bench: Bench) -> dict[str, list[float]]:
    """Each rule's IoU with the keypoint rule, on the people that the constants were not set on."""
    people = read_json(bench.data / "coco" / "people.json")
    sizes = {one["id"]: (one["height"], one["width"]) for one in people["images"]}
    overlaps: dict[str, list[float]] = {"mask": [], "box": []}
    for one in people["annotations"][1::2]:
        x, y, width, height = one["bbox"]
        person = Box("person", (x, y, x + width, y + height))
        points = np.reshape(one["keypoints"], (17, 3))
        if wanted := head_shoulder.from_keypoints(person, points[:, :2], points[:, 2] > 0):
            outline = masks.frPyObjects(one["segmentation"], *sizes[one["image_id"]])
            by_mask = head_shoulder.from_mask(person, masks.decode(masks.merge(outline)))
            for rule, box in (("mask", by_mask), ("box", head_shoulder.from_box(person))):
                overlaps[rule].append(float(class_iou([box], [wanted])[0, 0]))
    return overlaps
