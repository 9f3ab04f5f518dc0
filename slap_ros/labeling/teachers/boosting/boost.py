"""A weighted vote of features, and its training."""

from dataclasses import dataclass

import numpy as np

from slap_ros.labeling.teachers.boosting.rules import Rule
from slap_ros.labeling.teachers.boosting.search import FeatureFamily, search

AT_ONCE = 2048  # patches, so that they stay in the processor's cache
SEARCHED = 1000  # examples that one search looks at, drawn by their weights


@dataclass(frozen=True)
class Boosted:
    family: FeatureFamily
    genes: np.ndarray  # a row for each feature
    alphas: np.ndarray  # each one's weight; negative if it fires on the background

    def scores(self, patches: np.ndarray) -> np.ndarray:
        """From -1, all features against, to 1. A label times its score is its margin."""
        shares = (self.alphas / (np.abs(self.alphas).sum() + 1e-12)).astype(np.float32)
        parts = [
            shares @ self.family.fires(self.genes, self.family.prepare(patches[i : i + AT_ONCE]))
            for i in range(0, len(patches), AT_ONCE)
        ]
        return np.asarray(2 * np.concatenate([shares[:0], *parts]) - shares.sum())

    def first(self, count: int) -> "Boosted":
        return Boosted(self.family, self.genes[:count], self.alphas[:count])


def boost(
    family: FeatureFamily,
    rule: Rule,
    patches: np.ndarray,
    labels: np.ndarray,
    rounds: int,
    rng: np.random.Generator,
) -> Boosted:
    """`labels` are 1 or -1."""
    data, margins = family.prepare(patches), np.zeros(len(labels))
    genes, alphas = family.random(0, rng), np.zeros(0)
    while len(alphas) < rounds and not rule.is_done:
        signed = rule.weights(margins) * labels
        feature = search(family, *_sample(data, signed, rng), rng)
        right = labels * (2.0 * family.fires(feature, data)[0] - 1)
        polarity = 1 if right @ np.abs(signed) >= 0 else -1
        alpha, factor = rule.step(margins, right * polarity)
        margins = margins * factor + alpha * polarity * right
        genes, alphas = np.vstack([genes, feature]), np.r_[alphas * factor, alpha * polarity]
    return Boosted(family, genes, alphas)


def _sample(
    data: np.ndarray, signed: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The heavy examples, and a fair few of the light ones."""
    inclusion = (np.abs(signed) * SEARCHED / np.abs(signed).sum()).clip(max=1)
    if len(signed) <= SEARCHED:
        return data, signed / np.abs(signed).sum()
    kept = np.flatnonzero(rng.random(len(signed)) < inclusion)
    return data.take(kept, 1), signed[kept] / inclusion[kept] / np.abs(signed).sum()
