"""From a few examples and many unlabelled pairs to temperature-scaled probabilities."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from torch import Tensor
from torch.nn import functional

from slap_ros.conditions.cotraining import cotrain, meta_cotrain
from slap_ros.conditions.ensemble import LENGTH, MEMBERS, Dataset, Ensemble

COMPONENTS = 48
WARM_UP = 60  # steps, and one more for every four examples
MIN_PAIRS = 5  # of a class
OBSERVED_SHARE = 0.25  # of the commonest class's pairs: fewer may be its mistakes
FOLDS = 5  # each example is hidden from one member in this many, and checks their confidence
_METHODS = {"cotraining": cotrain, "meta": meta_cotrain}


class Classifier:
    """Embeddings are (views, N, features). Building one trains it, in seconds."""

    def __init__(
        self, examples: np.ndarray, labels: np.ndarray, pairs: np.ndarray, method: str, seed: int
    ) -> None:
        hidden = _hidden(labels)
        plain = _FittedEnsemble(examples, labels, hidden, [examples], seed)
        self._stages, self._observed = [plain], _observed(plain.probabilities(pairs).mean(1))
        if method in _METHODS and self._observed.sum() > 1:
            taught = _FittedEnsemble(examples, labels, hidden, [examples, pairs], seed)
            _METHODS[method](taught.ensemble, taught.dataset, taught.inputs(pairs))
            self._stages.append(taught)

        # A temperature for each view alone, and one for all together.
        checked = hidden.any(0).numpy()
        unseen = self._logs(examples, (hidden / hidden.sum(0))[..., None])[:, checked]
        every = tuple(range(len(examples)))
        self._temperatures = {
            views: _temperature(unseen[list(views)].sum(0), labels[checked], len(views))
            for views in (every, *((view,) for view in every))
        }

    def probabilities(self, embeddings: np.ndarray, views: Sequence[int]) -> np.ndarray:
        """The product of those views' probabilities, (N, classes). The others play no part."""
        logs = self._logs(embeddings)
        return np.asarray(softmax(logs[list(views)].sum(0) / self._temperatures[tuple(views)], 1))

    def _logs(self, embeddings: np.ndarray, weights: Tensor | float = 1 / MEMBERS) -> np.ndarray:
        """Each view's log-probabilities, as a weighted mean over the members.

        A robot may meet one condition for weeks, and what pairs teach of it would swallow the
        conditions that it has not met. So they only decide among those that it has.
        """
        first, *later = (
            (stage.probabilities(embeddings) * weights).sum(1) + 1e-6 for stage in self._stages
        )
        for probabilities in later:
            observed = probabilities[..., self._observed]
            first[..., self._observed] = (
                observed * (first[..., self._observed].amax(2) / observed.amax(2))[..., None]
            )
        return first.log().log_softmax(2).numpy()


class _FittedEnsemble:
    """An ensemble that has learnt the examples, on the principal axes of some embeddings."""

    def __init__(
        self,
        examples: np.ndarray,
        labels: np.ndarray,
        hidden: Tensor,
        sets: list[np.ndarray],
        seed: int,
    ) -> None:
        self._centre, self._axes = _principal_axes(sets)
        self.ensemble = Ensemble(len(examples), COMPONENTS, int(labels.max()) + 1, seed)
        self.dataset = Dataset(self.inputs(examples), torch.tensor(labels), (~hidden).float())
        self.ensemble.fit(self.dataset, WARM_UP + min(len(labels) // 4, 200))

    def inputs(self, embeddings: np.ndarray) -> Tensor:
        return functional.normalize((_unit(embeddings) - self._centre) @ self._axes, dim=2) * LENGTH

    def probabilities(self, embeddings: np.ndarray) -> Tensor:
        return self.ensemble.probabilities(self.inputs(embeddings))


def _observed(probabilities: Tensor) -> Tensor:
    """The classes that enough pairs show, by the word of every view."""
    confidences, labels = probabilities.max(2)
    agreed = (labels == labels[0]).all(0) & (confidences > 0.5).all(0)
    counts = labels[0, agreed].bincount(minlength=probabilities.shape[2])
    return counts >= max(MIN_PAIRS, OBSERVED_SHARE * int(counts.max()))


def _unit(embeddings: np.ndarray) -> Tensor:
    return functional.normalize(torch.tensor(embeddings, dtype=torch.float32), dim=2)


def _principal_axes(sets: list[np.ndarray]) -> tuple[Tensor, Tensor]:
    """Each set counts alike, so that weeks of one condition do not crowd out the others."""
    units = [_unit(one) for one in sets]
    centre = units[0].mean(1, keepdim=True)
    covariance = sum((one - centre).mT @ (one - centre) / one.shape[1] for one in units)
    axes = torch.linalg.eigh(covariance).eigenvectors.flip(2)[..., :COMPONENTS]
    return centre, functional.pad(axes, (0, COMPONENTS - axes.shape[2]))


def _hidden(labels: np.ndarray) -> Tensor:
    """Which members do not see which examples. A class's only example is seen by all."""
    turn = np.argsort(np.argsort(labels, kind="stable"))
    spare = np.bincount(labels)[labels] > 1
    return torch.tensor((np.arange(MEMBERS)[:, None] % FOLDS == turn % FOLDS) & spare)


def _temperature(logs: np.ndarray, labels: np.ndarray, otherwise: float) -> float:
    """By Platt's rule, a few examples that are all right are no proof of certainty."""
    if not len(labels):
        return otherwise
    doubt, classes = 1 / (len(labels) + 2), logs.shape[1]
    targets = np.where(np.eye(classes)[labels], 1 - doubt, doubt / (classes - 1))

    def cross_entropy(log_temperature: float) -> float:
        return float(-(targets * log_softmax(logs / np.exp(log_temperature), 1)).sum())

    return float(np.exp(minimize_scalar(cross_entropy, bounds=(-2, 3)).x))
