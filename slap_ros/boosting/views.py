"""Visual co-training (Levin, Viola and Freund): two views of each patch label for each other."""

from collections.abc import Callable

import numpy as np

from slap_ros.boosting.boost import Boosted

Train = Callable[[np.ndarray, np.ndarray], Boosted]  # from patches and labels
HELD_BACK = 3  # one labelled example in this many sets the thresholds
MOST_NEGATIVES = 1500  # passed on; those that the partner finds hardest


def cotrain_views(
    labelled: np.ndarray, labels: np.ndarray, unlabelled: np.ndarray, train: Train, turns: int = 2
) -> list[Boosted]:
    """Patches are (2, N, height, width): grey, and the difference from the background."""
    check = np.argsort(np.argsort(labels, kind="stable")) % HELD_BACK == 0
    models = [train(view[~check], labels[~check]) for view in labelled]
    for turn in range(turns):
        known = ~check if turn < turns - 1 else np.ones_like(check)
        scores = [model.scores(view) for model, view in zip(models, unlabelled, strict=True)]
        passed_on = [
            _beyond_doubt(scores[view], models[view].scores(labelled[view][check]), labels[check])
            for view in (1, 0)
        ]
        for view, given in enumerate(passed_on):
            negatives = np.flatnonzero(given < 0)
            hardest = negatives[np.argsort(-scores[view][negatives])[:MOST_NEGATIVES]]
            rows = np.r_[np.flatnonzero(given > 0), hardest]
            patches = np.concatenate([labelled[view][known], unlabelled[view][rows]])
            models[view] = train(patches, np.r_[labels[known], given[rows]])
    return models


def _beyond_doubt(scores: np.ndarray, checked: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """1 above every checked negative, -1 below every checked positive, 0 for neither or both."""
    return (scores > checked[labels < 0].max()).astype(int) - (scores < checked[labels > 0].min())
