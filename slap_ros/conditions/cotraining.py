"""How two views teach each other. A view that is alone is its own partner."""

import torch
from torch import Tensor

from slap_ros.conditions.ensemble import Dataset, Ensemble

ROUNDS, ROUND_STEPS = 8, 25
MAX_PAIRS = 8  # for each time that an example is shown
META_STEPS = 150
SHARPEN = 3  # or the noise on the inputs would blur the labels further at every step


def cotrain(ensemble: Ensemble, labelled: Dataset, pairs: Tensor) -> None:
    """Co-training (Blum and Mitchell): each view passes on its surest pairs, in the class ratio."""
    ratio = labelled.labels.bincount() / len(labelled.labels)
    for number in range(1, ROUNDS + 1):
        probabilities = ensemble.probabilities(pairs).mean(1)
        labels = probabilities.prod(0).argmax(1)
        count = len(labels) * number / ROUNDS
        chosen = torch.zeros(probabilities.shape[:2], dtype=torch.bool)
        for label, share in enumerate(ratio.tolist()):
            rows = (labels == label).nonzero()[:, 0]
            surest = probabilities[:, rows, label].topk(min(int(share * count), len(rows))).indices
            chosen.scatter_(1, rows[surest], True)
        used = chosen.any(0)
        passed_on = Dataset(pairs[:, used], labels[used], chosen.flip(0)[:, None, used].float())
        ensemble.fit(_joined(ensemble, labelled, passed_on), ROUND_STEPS)


def meta_cotrain(ensemble: Ensemble, labelled: Dataset, pairs: Tensor) -> None:
    """Meta co-training (Rothenberger and Diochnos): a view also learns from how much its labels
    helped its partner on the labelled examples."""
    for _ in range(META_STEPS):
        inputs = pairs[:, ensemble.some(pairs.shape[1])]
        probabilities, all_count = (
            ensemble.probabilities(inputs) ** SHARPEN,
            torch.ones(inputs.shape[1]),
        )
        draws = torch.rand((*probabilities.shape[:3], 1), generator=ensemble.generator)
        labels = (
            probabilities.cumsum(3)[..., :-1] < draws * probabilities.sum(3, keepdim=True)
        ).sum(3)
        as_teacher = ensemble.gradients(ensemble.losses(inputs, labels, all_count))

        known = ensemble.batch(labelled)
        before = ensemble.losses(*known).detach()
        as_student = ensemble.losses(ensemble.blurred(inputs), labels.flip(0), all_count)
        ensemble.step(ensemble.gradients(as_student))
        after = ensemble.losses(*known)
        helped = (before - after.detach()).flip(0)[..., None, None]
        supervised = ensemble.gradients(after)
        ensemble.step([helped * g + s for g, s in zip(as_teacher, supervised, strict=True)])


def _joined(ensemble: Ensemble, labelled: Dataset, passed_on: Dataset) -> Dataset:
    """The examples are repeated as needed, so that pairs never drown them out."""
    parts = [labelled] * (1 + len(passed_on.labels) // (MAX_PAIRS * len(labelled.labels)))
    inputs, labels, weights = zip(*parts, passed_on, strict=True)
    expanded = [one.expand(*ensemble.shape, -1) for one in weights]
    return Dataset(torch.cat(inputs, 1), torch.cat(labels), torch.cat(expanded, 2))
