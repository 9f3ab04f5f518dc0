"""The experiments on cached patches. The data set's boxes answer in place of a person."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from slap_ros.core.boxes import positives
from slap_ros.labeling.teachers.boosting.boost import Boosted, boost
from slap_ros.labeling.teachers.boosting.control_points import ControlPoints
from slap_ros.labeling.teachers.boosting.cotraining import cotrain_views
from slap_ros.labeling.teachers.boosting.haar import Haar
from slap_ros.labeling.teachers.boosting.patches import misses, patches_of
from slap_ros.labeling.teachers.boosting.rules import AdaBoost, RobustBoost
from support.runner import Bench
from support.scoring import truth
from support.timing import race
from support.voting import scenes

CLIP = "campus"
BACKGROUND = 24  # boxes tried for each person
ROUNDS = 60
RANDOM_ANSWERS = 1600
ASKED = (20, 40, 60, 80, 100, 130, 160, 200, 250, 300, 350, 400)
FLIPPED, GOAL, NOISY_ROUNDS = 0.2, 0.22, 200
DETECTED = (0.9, 0.8)


@dataclass(frozen=True)
class Patches:
    views: np.ndarray  # grey and difference, x N x height x width
    labels: np.ndarray  # in order of time

    @classmethod
    def read(cls, bench: Bench, part: str) -> "Patches":
        return cls(**np.load(bench.output / f"patches-{part}.npz"))

    def error(self, model: Boosted) -> float:
        return float(np.mean((model.scores(self.views[0]) > 0) != (self.labels > 0)))

    def drawn(self, negatives: int, rng: np.random.Generator) -> np.ndarray:
        """The rows of every person, and of this many times as much background."""
        people, rest = np.flatnonzero(self.labels > 0), np.flatnonzero(self.labels < 0)
        return np.r_[people, rng.permutation(rest)[: negatives * len(people)]]


def cache(bench: Bench, part: str) -> dict[str, int]:
    views, labels, true, rng = [], [], truth(bench.data, CLIP), np.random.default_rng(0)
    for at, scene in scenes(bench, CLIP, part):
        if scene.difference is not None:
            people = positives(true[at])
            boxes = people + misses(people, true[at], scene.image.shape[1::-1], BACKGROUND, rng)
            views.append(
                [patches_of(v, boxes, scene.scale) for v in (scene.grey, scene.difference)]
            )
            labels += [1] * len(people) + [-1] * (len(boxes) - len(people))
    np.savez(bench.output / f"patches-{part}.npz", views=np.concatenate(views, 1), labels=labels)
    return {"people": labels.count(1), "background": labels.count(-1)}


def _start(bench: Bench, seed: int) -> tuple[Patches, Patches, np.random.Generator]:
    return Patches.read(bench, "learn"), Patches.read(bench, "score"), np.random.default_rng(seed)


def _adaboost(rng: np.random.Generator, patches: np.ndarray, labels: np.ndarray) -> Boosted:
    return boost(ControlPoints(), AdaBoost(), patches, labels, ROUNDS, rng)


def asking(bench: Bench, seed: int) -> dict[str, Any]:
    """Test errors, by the number of answers. Both ways start from the same 10 and 10."""
    pool, test, rng = _start(bench, seed)
    grey, order = pool.views[0], rng.permutation(len(pool.labels))
    first = np.concatenate([order[pool.labels[order] == label][:10] for label in (1, -1)])
    rows = np.r_[first, order[~np.isin(order, first)]][:RANDOM_ANSWERS]
    at_random = test.error(_adaboost(rng, grey[rows], pool.labels[rows]))
    asked, errors = first, []
    for following in (*ASKED[1:], ASKED[-1]):
        model = _adaboost(rng, grey[asked], pool.labels[asked])
        errors.append(test.error(model))
        nearest = np.argsort(np.abs(model.scores(grey)), kind="stable")
        asked = np.r_[asked, nearest[~np.isin(nearest, asked)]][:following]
    return {"random": at_random, "margin": errors}


def features(bench: Bench, seed: int) -> dict[str, Any]:
    """Each family with as few features as reach an error that both can."""
    pool, test, rng = _start(bench, seed)
    rows, counts = pool.drawn(4, rng), range(5, 2 * ROUNDS + 1, 5)
    families = {"control points": ControlPoints(), "Haar": Haar()}
    models = {
        name: boost(one, AdaBoost(), pool.views[0, rows], pool.labels[rows], counts[-1], rng)
        for name, one in families.items()
    }
    errors = {
        name: np.array([test.error(m.first(n)) for n in counts]) for name, m in models.items()
    }
    reached = max(one.min() for one in errors.values())
    least = {
        name: m.first(counts[(errors[name] <= reached).argmax()]) for name, m in models.items()
    }
    times = race({name: model.scores for name, model in least.items()}, [test.views[0]], 0.5)

    grey = test.views[0]
    brighter = np.cumsum(rng.integers(1, 200, 256)).astype(np.uint16)[grey]  # strictly increasing
    return {
        name: {
            "features": len(model.alphas),
            "error": test.error(model),
            "microseconds": 1000 * times[name]["p50"] / len(grey),
            "changed": int((model.scores(grey) != model.scores(brighter)).sum()),
        }
        for name, model in least.items()
    }


def noise(bench: Bench, seed: int) -> dict[str, float]:
    pool, test, rng = _start(bench, seed)
    rows = pool.drawn(3, rng)
    labels = pool.labels[rows] * np.where(rng.random(len(rows)) < FLIPPED, -1, 1)
    rules = {"AdaBoost": AdaBoost(), "RobustBoost": RobustBoost(GOAL)}
    return {
        name: test.error(
            boost(ControlPoints(), rule, pool.views[0, rows], labels, NOISY_ROUNDS, rng)
        )
        for name, rule in rules.items()
    }


def views(bench: Bench, seed: int) -> dict[str, Any]:
    """False positives of each view, at each detection rate. The labelled patches are 50 people in a
    row, and the background of their frames."""
    pool, test, rng = _start(bench, seed)
    people = np.flatnonzero(pool.labels > 0)
    first = rng.integers(len(people) - 50)
    known = np.zeros(len(pool.labels), bool)
    known[people[first] : people[first + 50]] = True
    labelled, labels, train = pool.views[:, known], pool.labels[known], partial(_adaboost, rng)

    def false_positives(model: Boosted, patches: np.ndarray) -> list[int]:
        scores = model.scores(patches)
        least = np.quantile(scores[test.labels > 0], 1 - np.array(DETECTED))
        return (scores[test.labels < 0, None] >= least).sum(0).tolist()

    stages = {
        "before": [train(view, labels) for view in labelled],
        "after": cotrain_views(labelled, labels, pool.views[:, ~known], train),
    }
    return {name: [*map(false_positives, models, test.views)] for name, models in stages.items()}
