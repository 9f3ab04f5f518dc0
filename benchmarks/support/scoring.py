"""The scored frames of each data set, and AP on them with a bootstrap by blocks of time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from slap_ros.core.boxes import Box, positives
from slap_ros.evaluation import coco
from slap_ros.sources.coco_labels import Coco
from slap_ros.sources.opening import open_source
from slap_ros.sources.source import Source
from slap_ros.storage.files import write_atomically
from support.corruptions import CONDITIONS
from support.runner import Bench

DRAWS = 200
HARD_EVERY = 3  # neighbouring frames are nearly the same, and there are four versions of each
LEAST_SCORE = 0.001  # as in COCO's own evaluation
Detect = Callable[[np.ndarray, float], list[Box]]  # from an image and a least score


@dataclass(frozen=True)
class DataSet:
    source: str
    learn: slice
    score: slice
    block: int  # frames
    measure: str = "ap"


DATA_SETS = {
    "campus": DataSet("video.mp4", slice(0, 530), slice(556, 795), 21),
    "mall": DataSet("video.mp4", slice(0, 600), slice(630, 900), 30),
    "fog": DataSet("images", slice(0, 100), slice(100, 150), 1),
    "drone": DataSet("images", slice(0, 390), slice(390, 510), 10, "ap50"),
    "coco": DataSet("images", slice(0, 0), slice(None), 1),
    "night-pairs/visible": DataSet("images", slice(0, 0), slice(None), 1),
}


def source_path(data: Path, name: str) -> Path:
    return data / name / DATA_SETS[name].source


def open_clip(data: Path, name: str, frames: slice) -> Source:
    return open_source(source_path(data, name), frames=frames)


def truth(data: Path, name: str) -> dict[int, list[Box]]:
    return Coco.read(data / name / "labels.json").boxes()


def scored_frames(bench: Bench, name: str, condition: str) -> Iterator[tuple[int, np.ndarray]]:
    """The hard ones take longer to make than to detect in, so they are kept with the results."""
    for frame in open_clip(bench.data, name, DATA_SETS[name].score):
        if condition == "clean":
            yield frame.position, frame.decode()
        elif frame.position % HARD_EVERY == 0:
            path = bench.output / "hard" / f"{name}-{condition}-{frame.position}.bmp"
            if not path.exists():
                from support.corruptions import (
                    harden,  # which needs the benchmarks' own requirements
                )

                path.parent.mkdir(exist_ok=True)
                hard = harden(frame.decode(), condition, frame.position)
                write_atomically(path, cv2.imencode(".bmp", hard)[1].tobytes())
            yield frame.position, cv2.imread(str(path))


def score(
    detect: Detect, bench: Bench, name: str, condition: str = "clean", draws: int = DRAWS
) -> list[float]:
    """AP, then the AP of each resample. All models get the same resamples, so they pair up."""
    if condition == "hard":
        return np.mean([score(detect, bench, name, one, draws) for one in CONDITIONS], 0).tolist()
    found = {at: detect(image, LEAST_SCORE) for at, image in scored_frames(bench, name, condition)}
    evaluation, measure = coco.evaluate(truth(bench.data, name), found), DATA_SETS[name].measure
    results = [coco.summarise(evaluation)[measure]]

    by_image = np.array(evaluation.evalImgs, object).reshape(-1, len(found))
    blocks = (np.array(sorted(found)) - min(found)) // DATA_SETS[name].block
    rng = np.random.default_rng(0)
    for _ in range(draws):
        drawn = rng.integers(blocks.max() + 1, size=blocks.max() + 1)
        images = np.concatenate([np.flatnonzero(blocks == block) for block in drawn])
        evaluation.evalImgs = by_image[:, images].ravel().tolist()
        evaluation.params.imgIds = evaluation._paramsEval.imgIds = list(range(len(images)))
        results.append(coco.summarise(evaluation)[measure])
    return results


def with_interval(values: np.ndarray, form: str = "+.1f") -> str:
    """A figure from `score`, or from arithmetic on several, with its 95% interval."""
    low, high = np.percentile(values[1:], [2.5, 97.5])
    return f"{values[0]:{form}} ({low:{form}} to {high:{form}})"


@dataclass(frozen=True)
class Curve:
    """Boxes from the best down, at IoU 0.5. Those in a region that is not scored are left out."""

    scores: np.ndarray
    true: np.ndarray  # the count so far
    false: np.ndarray
    wanted: int

    @classmethod
    def of(cls, found: coco.BoxesByImage, labels: coco.BoxesByImage) -> "Curve":
        images = list(filter(None, coco.evaluate(labels, found).evalImgs))
        scores = np.concatenate([one["dtScores"] for one in images])
        hits, left_out = (
            np.concatenate([one[key][0] for one in images]) > 0 for key in ("dtMatches", "dtIgnore")
        )
        order = [index for index in np.argsort(-scores, kind="stable") if not left_out[index]]
        wanted = sum(len(positives(labels[at])) for at in found)
        true, false = (np.r_[0, one[order].cumsum()] for one in (hits, ~hits))
        return cls(np.r_[np.inf, scores[order]], true, false, wanted)

    def above(self, score: float) -> dict[str, float]:
        true, false = (int(one[self.scores >= score][-1]) for one in (self.true, self.false))
        share = false / max(true + false, 1)
        return {"recovered": true / self.wanted, "false": false, "share": share}

    def false_at(self, recovered: float) -> float:
        return float(
            self.false[self.true >= recovered * self.wanted - 1e-6]
            .astype(float)
            .min(initial=np.inf)
        )

    def recovered_at(self, false: float) -> float:
        return float(self.true[self.false <= false].max() / self.wanted)
