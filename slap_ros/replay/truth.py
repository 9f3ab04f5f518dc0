"""Scoring a replay on labels that the user has given. They play no part in learning."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from slap_ros import SlapError, coco
from slap_ros.boxes import Box, positives
from slap_ros.models.predictor import Predictor
from slap_ros.sources.labelled import Coco
from slap_ros.sources.source import Source


def unlearnt(learnt: list[range], positions: list[int]) -> list[int]:
    return [p for p in positions if not any(p - 1 in frames for frames in learnt)]


@dataclass(frozen=True)
class Truth:
    source: Source
    boxes: dict[int, list[Box]]  # by position
    includes_learnt: bool

    @classmethod
    def read(cls, path: Path, source: Source, learnt: list[range]) -> "Truth":
        """The labelled frames that were not learnt from; all of them, if there are no such."""
        boxes = Coco.read(path).boxes()
        if outside := [number for number in boxes if not 1 <= number <= source.total]:
            raise SlapError(
                f"{path} has an image with id {outside[0]}, but an id is a frame's position, "
                f"and {source.path} has frames 1 to {source.total}."
            )
        unseen = unlearnt(learnt, list(boxes))
        chosen = {position: boxes[position] for position in unseen or boxes}
        if not any(map(positives, chosen.values())):
            raise SlapError(f"{path} has no boxes on the frames to be scored.")
        return cls(source, chosen, includes_learnt=not unseen)

    def score(self, models: dict[str, Predictor]) -> dict[str, Any]:
        found: dict[str, dict[int, list[Box]]] = {name: {} for name in models}
        for frame in tqdm(self.source, "Scoring", unit="frame", disable=None):
            if frame.position in self.boxes and (image := frame.image()) is not None:
                for name, model in models.items():
                    found[name][frame.position] = model.detect(image)
        return {
            "frames": len(self.boxes),
            "includes_learnt_frames": self.includes_learnt,
            "fingerprint": hashlib.sha256(repr(self.boxes).encode()).hexdigest()[:16],
            "models": {n: coco.summarise(coco.evaluate(self.boxes, b)) for n, b in found.items()},
        }
