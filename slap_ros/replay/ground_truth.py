"""Scoring a replay on labels that the user has given. They play no part in learning."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from tqdm import tqdm

from slap_ros import SlapError
from slap_ros.core.boxes import Box, positives
from slap_ros.core.decoding import image_size
from slap_ros.core.detections import Detections
from slap_ros.detection.mounting import Mounting
from slap_ros.evaluation import coco
from slap_ros.models.predictor import Predictor
from slap_ros.sources.coco_labels import Coco, CocoImage, ImageFinder
from slap_ros.sources.image_folder import ImageFolder
from slap_ros.sources.source import Source


def unlearnt(learnt: list[range], positions: list[int]) -> list[int]:
    return [p for p in positions if not any(p - 1 in frames for frames in learnt)]


@dataclass(frozen=True)
class GroundTruth:
    source: Source
    boxes: dict[int, list[Box]]  # by position, in the frame's own pixels
    includes_learnt: bool

    @classmethod
    def read(cls, path: Path, source: Source, learnt: list[range]) -> "GroundTruth":
        """The labelled frames that were not learnt from; all of them, if there are no such."""
        labels = Coco.read(path)
        images = dict(zip(_positions(labels.images, source, path), labels.images, strict=True))
        if len(images) < len(labels.images):
            raise SlapError(f"{path} labels a frame of {source.path} twice.")
        if outside := [number for number in images if not 1 <= number <= source.total]:
            raise SlapError(
                f"{path} has an image with id {images[outside[0]].id}, but an id is a frame's "
                f"position, and {source.path} has frames 1 to {source.total}."
            )
        unseen, by_id = unlearnt(learnt, list(images)), labels.boxes()
        chosen = {position: by_id[images[position].id] for position in unseen or images}
        with_size = [position for position in chosen if images[position].width]
        for position, size in (_sizes(source, with_size) if with_size else {}).items():
            scale = images[position].scale_to(*size, path)
            chosen[position] = [box.moved(*scale) for box in chosen[position]]
        if not any(map(positives, chosen.values())):
            raise SlapError(f"{path} has no boxes on the frames to be scored.")
        return cls(source, chosen, includes_learnt=not unseen)

    def score(self, models: dict[str, Predictor], mounting: Mounting) -> dict[str, Any]:
        found: dict[str, dict[int, Detections]] = {name: {} for name in models}
        for frame in tqdm(self.source, "Scoring", unit="frame", disable=None):
            if frame.position in self.boxes and (image := frame.image()) is not None:
                for name, model in models.items():
                    found[name][frame.position] = mounting.detect(model.detect, image)
        return {
            "frames": len(self.boxes),
            "includes_learnt_frames": self.includes_learnt,
            "fingerprint": hashlib.sha256(repr(self.boxes).encode()).hexdigest()[:16],
            "models": {n: coco.summarise(coco.evaluate(self.boxes, b)) for n, b in found.items()},
        }


def _positions(images: list[CocoImage], source: Source, path: Path) -> list[int]:
    """The frame that each image is."""
    if isinstance(source, ImageFolder) and any(image.file_name for image in images):
        finder, places = ImageFinder(source.files), {f: n for n, f in enumerate(source.files, 1)}
        return [places[finder.find(image.file_name, path)] for image in images]

    # Tools that cut a recording into files number the frames in their names, from 0 or from 1.
    ids, stems = [one.id for one in images], [PureWindowsPath(one.file_name).stem for one in images]
    numbers = [int(end[1]) for stem in stems if (end := re.search(r"(\d+)$", stem))]
    if len({*numbers}) < len(images) or max(numbers, default=0) > source.total:
        return ids
    if 0 in numbers:
        return [number + 1 for number in numbers]
    if ids not in (numbers, [number + 1 for number in numbers]):
        raise SlapError(
            f"In {path}, the numbers in the file names are not the ids, and may count frames from "
            f"0 or from 1. Make each image's id its position in {source.path}, from 1."
        )
    return ids


def _sizes(source: Source, positions: list[int]) -> dict[int, tuple[int, int]]:
    """The width and height of each. A recording's frames are all of one size."""
    if isinstance(source, ImageFolder):
        return {position: image_size(source.files[position - 1]) for position in positions}
    sizes = (image.shape[1::-1] for frame in source if (image := frame.image()) is not None)
    width, height = next(sizes, (0, 0))
    return dict.fromkeys(positions, (width, height))
