import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slap_ros.labeling.teachers.boosting.boost import boost
from slap_ros.labeling.teachers.boosting.control_points import POINTS, ControlPoints
from slap_ros.labeling.teachers.boosting.cotraining import cotrain_views
from slap_ros.labeling.teachers.boosting.haar import Haar
from slap_ros.labeling.teachers.boosting.patches import HEIGHT, WIDTH
from slap_ros.labeling.teachers.boosting.rules import AdaBoost, RobustBoost


def bars(count, rng, contrast=45):
    """Noise; on the positives, with a dark upright bar."""
    labels = rng.choice([-1, 1], count)
    patches = rng.normal(130, 30, (count, HEIGHT, WIDTH))
    patches[labels > 0, 8:40, 8:16] -= contrast
    return patches.clip(0, 255).astype(np.uint8), labels


def error(model, patches, labels):
    return np.mean(model.scores(patches) * labels <= 0)


def evolved(family, rng):
    genes = family.random(20, rng)
    for _ in range(30):
        genes = family.mutate(genes, rng)
    return genes


@pytest.mark.parametrize("family", [ControlPoints(), Haar()])
def test_boosting_learns_a_shape_and_scores_from_minus_one_to_one(family):
    rng = np.random.default_rng(0)
    model, unseen = boost(family, AdaBoost(), *bars(1200, rng), 20, rng), bars(2500, rng)
    assert error(model, *unseen) < 0.05
    assert 0.5 < np.abs(model.scores(unseen[0])).max() <= 1 + 1e-6


@given(st.integers(0, 999))
def test_a_control_point_feature_fires_when_one_set_is_all_brighter_in_any_light(seed):
    rng, family = np.random.default_rng(seed), ControlPoints()
    genes, (patches, _) = evolved(family, rng), bars(30, rng)
    fired = family.fires(genes, family.prepare(patches))
    for (*pixels, step), answers in zip(genes, fired, strict=True):
        rows, columns = np.divmod(pixels, WIDTH)
        seen = patches[:, ::step, ::step][:, rows // step, columns // step]
        assert (answers == (seen[:, :POINTS, None] > seen[:, None, POINTS:]).all((1, 2))).all()
    brighter = np.cumsum(rng.uniform(0.01, 9, 256))[patches]
    assert (family.fires(genes, family.prepare(brighter)) == fired).all()


def test_a_haar_feature_sets_one_half_against_the_whole():
    patch = np.full((1, HEIGHT, WIDTH), 100, np.uint8)
    patch[0, :, : WIDTH // 2] = 200  # its left half is one standard deviation over the mean
    left = [[0, 0, 0, WIDTH // 2, HEIGHT, level] for level in (47, 49)]
    assert Haar().fires(np.array(left), Haar().prepare(patch))[:, 0].tolist() == [True, False]


@settings(max_examples=8)
@given(st.floats(0.02, 0.25), st.floats(0, 1), st.integers(0, 99))
def test_a_robustboost_step_keeps_the_potential_at_the_goal_and_leaves_no_edge(goal, theta, seed):
    rule, margins, rng = RobustBoost(goal, theta), np.zeros(300), np.random.default_rng(seed)
    for _ in range(3):
        right, start = rng.choice([-1, 1], 300, p=[0.35, 0.65]), rule.time
        alpha, factor = rule.step(margins, right)
        margins = margins * factor + alpha * right
        if rule.is_done:  # the last step may beat the goal
            assert rule.potential(margins, 1) <= goal + 1e-4
            return
        assert alpha > 0
        assert factor == pytest.approx(math.exp(start - rule.time))
        assert rule.potential(margins, rule.time) == pytest.approx(goal, abs=1e-4)
        assert np.average(right, weights=rule.weights(margins)) == pytest.approx(0, abs=2e-3)


def test_robustboost_gives_up_on_flipped_labels_where_adaboost_learns_them():
    rng, errors = np.random.default_rng(0), []
    for _ in range(5):  # one draw's ratio varies by a factor of two
        (patches, labels), unseen = bars(500, rng, 70), bars(1000, rng, 70)
        noisy = labels * np.where(rng.permutation(500) < 100, -1, 1)
        # With no margin to reach, three features meet the goal and end the training.
        ada, robust = (
            boost(ControlPoints(), rule, patches, noisy, 80, rng)
            for rule in (AdaBoost(), RobustBoost(0.2, theta=1))
        )
        flipped = patches[noisy != labels], noisy[noisy != labels]
        assert error(ada, *flipped) < 0.1 < 0.6 < error(robust, *flipped)
        errors.append([error(ada, *unseen), error(robust, *unseen)])
    of_ada, of_robust = np.mean(errors, 0)
    assert of_robust < of_ada * 2 / 3


def test_two_views_teach_each_other_from_unlabelled_patches():
    rng = np.random.default_rng(0)

    def both(count):
        patches, labels = bars(count, rng)
        other = rng.normal(130, 30, patches.shape)
        other[labels > 0, 20:30] += 45
        return np.stack([patches, other.clip(0, 255).astype(np.uint8)]), labels

    def train(patches, labels):
        return boost(ControlPoints(), AdaBoost(), patches, labels, 20, rng)

    (labelled, labels), (unseen, truth) = both(40), both(1000)
    taught = cotrain_views(labelled, labels, both(800)[0], train)
    for view in (0, 1):
        alone = error(train(labelled[view], labels), unseen[view], truth)
        assert error(taught[view], unseen[view], truth) < alone * 0.8
