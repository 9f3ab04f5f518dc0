"""How a boosting round weighs the examples, and what weight (alpha) it gives its new feature."""

import math
from typing import Protocol

import numpy as np
from scipy.optimize import brentq
from scipy.special import erfc, erfcinv

MAX_ALPHA = 3.0


class Rule(Protocol):
    """For one training run. `margins` are label times the weighted vote so far."""

    @property
    def is_done(self) -> bool: ...

    def weights(self, margins: np.ndarray) -> np.ndarray: ...

    def step(self, margins: np.ndarray, right: np.ndarray) -> tuple[float, float]:
        """The new feature's alpha, and the factor on all earlier ones'. `right` is 1 or -1."""
        ...


class AdaBoost:
    """Freund and Schapire's. It spends ever more on the examples that it gets wrong."""

    is_done = False

    def weights(self, margins: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(margins.min() - margins))

    def step(self, margins: np.ndarray, right: np.ndarray) -> tuple[float, float]:
        edge = np.average(right, weights=self.weights(margins))
        return math.atanh(min(edge, 0.99)), 1.0


class RobustBoost:
    """Freund's. As time runs from 0 to 1, it gives up on the examples that are furthest wrong.

    `goal` is the share of the examples that may end with a margin under `theta`.
    """

    def __init__(self, goal: float, theta: float = 0.0, final_sigma: float = 0.1) -> None:
        self.time, self._theta, self._variance = 0.0, theta, final_sigma**2 + 1
        # Such that the potential of a margin of 0, at time 0, is the goal.
        start = erfcinv(2 * goal) * math.sqrt(self._variance * math.e**2 - 1)
        self._rho = (start + math.e * theta) / (2 * (math.e - 1))

    @property
    def is_done(self) -> bool:
        return self.time >= 1

    def potential(self, margins: np.ndarray, time: float) -> float:
        return float(erfc(self._standard(margins, time)).mean() / 2)

    def weights(self, margins: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(-(self._standard(margins, self.time) ** 2)) + 1e-30)

    def step(self, margins: np.ndarray, right: np.ndarray) -> tuple[float, float]:
        """Alpha leaves the feature with no edge, which is where the potential is least. Time then
        runs on until the potential is back at what it was."""
        before, left = self.potential(margins, self.time), 1 - self.time

        def best(passed: float) -> tuple[float, float]:
            shrunk, time = margins * math.exp(-passed), self.time + passed
            alpha = self._alpha(shrunk, right, time)
            return self.potential(shrunk + alpha * right, time) - before, alpha

        if best(0)[0] >= 0:
            return 0.0, 1.0
        # The first time at which it is back, as there may be several.
        end = min(0.01, left)
        while end < left and best(end)[0] < 0:
            end = min(4 * end, left)
        passed = brentq(lambda t: best(t)[0], 0, end, xtol=1e-5) if best(end)[0] > 0 else left
        alpha = best(passed)[1]
        self.time = 1.0 if passed == left else self.time + passed
        return alpha, math.exp(-passed)

    def _alpha(self, margins: np.ndarray, right: np.ndarray, time: float) -> float:
        """The least that leaves no edge. A feature that is never wrong gets a large one."""

        def edge(alpha: float) -> float:
            squares = self._standard(margins + alpha * right, time) ** 2
            return float(right @ np.exp(squares.min() - squares))

        if edge(0) <= 0:
            return 0.0
        low, high = 0.0, self._sigma(time) / 8
        while edge(high) > 0:
            if high > MAX_ALPHA:
                return high
            low, high = high, 2 * high
        return float(brentq(edge, low, high, xtol=1e-5))

    def _sigma(self, time: float) -> float:
        return math.sqrt(self._variance * math.exp(2 * (1 - time)) - 1)

    def _standard(self, margins: np.ndarray, time: float) -> np.ndarray:
        centre = (self._theta - 2 * self._rho) * math.exp(1 - time) + 2 * self._rho
        return (margins - centre) / self._sigma(time)
