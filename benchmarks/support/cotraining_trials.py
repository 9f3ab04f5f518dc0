"""The experiments of the co-training benchmark, five-fold with the predictions pooled."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import nn

from slap_ros.conditions import ensemble
from slap_ros.conditions.cameras import is_covered
from slap_ros.conditions.classifier import COMPONENTS, WARM_UP, Classifier
from slap_ros.conditions.embedding import Embedder
from slap_ros.core.decoding import read_image
from support.runner import Bench
from support.timing import race
from support.weather_views import load

FOLDS, DRAWS = 5, 3  # of the labelled photos, in each fold
SHARES = (5, 10, 20, 40, 70, 95)  # per cent
BINS = 10


@dataclass(frozen=True)
class Split:
    labelled: np.ndarray
    unlabelled: np.ndarray
    scored: np.ndarray


def splits(classes: np.ndarray, share: int, validation: bool = False) -> Iterator[Split]:
    """For `validation`, a quarter of a fold's other photos is scored, and its own fifth is not."""
    for draw in range(DRAWS):
        rng = np.random.default_rng(draw)
        for fold in range(FOLDS):
            parts = []
            for label in np.unique(classes):
                rows = np.flatnonzero(classes == label)
                test, rest = rows[fold::FOLDS], rng.permutation(np.delete(rows, np.s_[fold::FOLDS]))
                count = round(len(rest) * share / 100)
                if validation:
                    test, rest = np.split(rest, [len(rest) // 4])
                parts.append((rest[:count], rest[count:], test))
            yield Split(*map(np.concatenate, zip(*parts, strict=True)))


def _train(embeddings: np.ndarray, classes: np.ndarray, split: Split, method: str) -> Classifier:
    examples, pairs = embeddings[:, split.labelled], embeddings[:, split.unlabelled]
    return Classifier(examples, classes[split.labelled], pairs, method, seed=0)


def _pooled(probabilities: list[np.ndarray], classes: list[np.ndarray]) -> dict[str, float]:
    """Accuracy in per cent, and the expected calibration error."""
    belief = np.concatenate(probabilities).max(1)
    right = np.concatenate(probabilities).argmax(1) == np.concatenate(classes)
    gaps = np.bincount((belief * BINS).astype(int).clip(max=BINS - 1), right - belief)
    return {"accuracy": 100 * right.mean(), "ece": np.abs(gaps).sum() / len(right)}


def _score(data: tuple[Any, Any], each: list[Split], method: str) -> dict[str, float]:
    embeddings, classes = data
    probabilities = [
        _train(embeddings, classes, one, method).probabilities(embeddings[:, one.scored], (0, 1))
        for one in each
    ]
    return _pooled(probabilities, [classes[one.scored] for one in each])


def curve(bench: Bench, backbone: str, method: str, *shares: int) -> dict[int, Any]:
    data = load(bench, backbone)
    return {share: _score(data, list(splits(data[1], share)), method) for share in shares}


def validate(bench: Bench, method: str) -> dict[str, float]:
    data = load(bench, "dinov2")
    return _score(data, list(splits(data[1], SHARES[0], validation=True)), method)


def skewed(bench: Bench) -> dict[int, Any]:
    """With pairs of only so many of the conditions, as on a robot that has not met the others."""
    data, results = load(bench, "dinov2"), {}
    for met in (1, 2, 3):
        each = [
            Split(s.labelled, s.unlabelled[(data[1][s.unlabelled] + turn) % 4 < met], s.scored)
            for turn, s in enumerate(splits(data[1], SHARES[0]))
        ]
        results[met] = _score(data, each, bench.settings.conditions.method)
    return results


def _cover(half: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A cap, or tape that lets some of the light through; with the sensor's noise."""
    glow = cv2.GaussianBlur(half, (0, 0), 25) * rng.uniform(0.1, 0.35, 3) * rng.integers(2)
    return rng.normal(glow + 8, 2).clip(0, 255).astype(np.uint8)


def covered(bench: Bench) -> dict[str, Any]:
    """Accuracy with each half covered, and that of a monitor that only ever had the other."""
    (embeddings, classes), own = load(bench, "dinov2"), bench.settings.conditions
    photos = sorted((bench.data / "weather").glob("*/*.jpg"))
    both, rng = (
        [np.array_split(read_image(path), 2, 1) for path in photos],
        np.random.default_rng(0),
    )
    results: dict[str, Any] = {
        "sound ones taken for covered": sum(is_covered(h) for p in both for h in p)
    }
    embed, each = Embedder(own.model, "cpu"), list(splits(classes, SHARES[0]))
    trained = [_train(embeddings, classes, split, own.method) for split in each]
    for view, other in ((0, 1), (1, 0)):
        covers, seen = [_cover(pair[view], rng) for pair in both], embeddings.copy()
        noticed = np.array([*map(is_covered, covers)])
        for row in np.flatnonzero(~noticed):
            seen[view, row] = embed(covers[row])
        probabilities, alone = [], []
        for split, model in zip(each, trained, strict=True):
            one, two = (model.probabilities(seen[:, split.scored], v) for v in ((other,), (0, 1)))
            probabilities.append(np.where(noticed[split.scored, None], one, two))
            single = _train(embeddings[[other]], classes, split, own.method)
            alone.append(single.probabilities(embeddings[[other]][:, split.scored], (0,)))
        truth = [classes[split.scored] for split in each]
        results[("left", "right")[view]] = {
            "covered": _pooled(probabilities, truth),
            "alone": _pooled(alone, truth),
            "noticed": float(noticed.mean()),
        }
    return results


def batching(bench: Bench) -> dict[str, Any]:
    """One view's members, for the same steps on the same batches."""
    classes, count = 4, ensemble.BATCH
    dataset = ensemble.Dataset(
        torch.randn(1, count, COMPONENTS), torch.randint(classes, (count,)), torch.ones(count)
    )

    def in_a_loop(_: object) -> None:
        for _ in range(ensemble.MEMBERS):
            hidden = nn.Linear(COMPONENTS, ensemble.HIDDEN), nn.ReLU()
            member = nn.Sequential(*hidden, nn.Linear(ensemble.HIDDEN, classes))
            optimizer = torch.optim.AdamW(member.parameters(), ensemble.RATE, fused=True)
            for _ in range(WARM_UP):
                optimizer.zero_grad()
                nn.functional.cross_entropy(member(dataset.inputs[0]), dataset.labels).backward()
                optimizer.step()

    def batched(_: object) -> None:
        ensemble.Ensemble(1, COMPONENTS, classes).fit(dataset, WARM_UP)

    return race({"loop": in_a_loop, "batched": batched}, [None], 2)
