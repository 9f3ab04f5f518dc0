"""Visual co-training (Levin, Viola and Freund): two views of each patch label for each other."""

from collections.abc import Callable

import numpy as np

from slap_ros.labeling.teachers.boosting.boost import Boosted

Train = Callable[[np.ndarray, np.ndarray], Boosted]  # from patches and labels
HELD_BACK = 3  # one labelled example in this many sets the thresholds
MAX_NEGATIVES = 1500  # passed on; those that the partner finds hardest


def cotrain_views(
    labelled: np.ndarray, labels: np.ndarray, unlabelled: np.ndarray, train: Train, turns: int = 2
) -> list[Boosted]:
    """Patches are (2, N, height, width): grey, and the difference from the background."""
    check = np.argsort(np.argsort(labels, kind="stable")) % HELD_BACK == 0
    models = [train(view[~check], labels[~check]) for view in labelled]
    for turn in range(turns):
        known = ~check if turn < turns - 1 else np.ones_like(check)
        each = zip(models, unlabelled, labelled[:, check], strict=True)
        opinions = [_Opinion(m.scores(u), m.scores(c), labels[check]) for m, u, c in each]
        for view, (own, partner) in enumerate((opinions, opinions[::-1])):
            # Two views of one patch share some mistakes, so neither takes what it finds absurd.
            given = (partner.sure_of & own.may_be).astype(int) - (partner.sure_not & own.may_not_be)
            negatives = np.flatnonzero(given < 0)
            hardest = negatives[np.argsort(-own.scores[negatives])[:MAX_NEGATIVES]]
            rows = np.r_[np.flatnonzero(given > 0), hardest]
            patches = np.concatenate([labelled[view][known], unlabelled[view][rows]])
            models[view] = train(patches, np.r_[labels[known], given[rows]])
    return models


class _Opinion:
    """One view's, of each unlabelled patch, by its scores for the checked examples."""

    def __init__(self, scores: np.ndarray, checked: np.ndarray, labels: np.ndarray) -> None:
        positives, negatives = checked[labels > 0], checked[labels < 0]
        self.scores = scores
        self.sure_of = scores > max(negatives.max(), positives.min())
        self.sure_not = scores < min(positives.min(), np.quantile(negatives, 0.99))
        self.may_be = scores > np.quantile(negatives, 0.9)
        self.may_not_be = scores < np.median(positives)
