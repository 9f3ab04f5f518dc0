"""The genetic search for the one feature that best tells weighted examples apart."""

from typing import Protocol

import numpy as np

POPULATION, SURVIVORS, NEWCOMERS = 64, 8, 8
GENERATIONS = 16


class FeatureFamily(Protocol):
    """A kind of feature. Each feature is one row of genes, and every call takes many."""

    def prepare(self, patches: np.ndarray) -> np.ndarray:
        """What its features read, with the patches along the last axis."""
        ...

    def random(self, count: int, rng: np.random.Generator) -> np.ndarray: ...

    def mutate(self, genes: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...

    def fires(self, genes: np.ndarray, data: np.ndarray) -> np.ndarray:
        """Features x patches."""
        ...

    def weigh(self, genes: np.ndarray, data: np.ndarray, signed: np.ndarray) -> np.ndarray:
        """The sum of `signed` over the patches that each fires on. It sets any threshold gene."""
        ...


def search(
    family: FeatureFamily, data: np.ndarray, signed: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`signed` is each example's weight times its label. The best may fire on either class."""
    signed, total = signed.astype(np.float32), signed.sum()
    best, edges = family.random(0, rng), np.zeros(0)
    fresh = family.random(2 * POPULATION, rng)
    for _ in range(GENERATIONS):
        edges = np.r_[edges, np.abs(2 * family.weigh(fresh, data, signed) - total)]
        # Duplicates would soon fill every place.
        order = np.unique(-edges, return_index=True)[1][:SURVIVORS]
        best, edges = np.vstack([best, fresh])[order], edges[order]
        parents = best[rng.integers(len(best), size=POPULATION - NEWCOMERS)]
        fresh = np.vstack([family.mutate(parents, rng), family.random(NEWCOMERS, rng)])
    return best[:1]
