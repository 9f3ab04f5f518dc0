"""Filtering and mining, from the trainer's scoring pass back to the augmenter's batches."""

from dataclasses import replace

import numpy as np
import pytest
import toy
from frames import labelled
from hypothesis import given
from hypothesis import strategies as st

from slap_ros.augmentation.geometry import random_placement
from slap_ros.augmentation.stage import AugmenterStage
from slap_ros.core.boxes import Box, positives
from slap_ros.core.messages import Feedback, ScoringRequest
from slap_ros.detection.stored_versions import stored_predictor
from slap_ros.models.registry import load_detector
from slap_ros.nodes.support import convert
from slap_ros.training.scoring_pass import score_frame
from slap_ros.training.stage import TrainerStage

NOTHING_THERE = Box("person", (2, 40, 22, 60))
ROUNDS = {"training.round_steps": 24, "training.views_per_frame": 100}


def changed(frame, change):
    return replace(frame, labels=replace(frame.labels, boxes=change(frame.labels.boxes)))


@pytest.fixture
def run(learnt, settings_with):
    """Two rounds on 20 frames, of which the first is changed. The student is not trained."""

    def go(values, change):
        settings = settings_with(ROUNDS | values)
        for path in learnt.training_frames.iterdir():
            path.unlink()
        (learnt.augmenter / "state.json").unlink()
        augmenter, trainer = AugmenterStage(settings, learnt), TrainerStage(settings, learnt)
        frames = [changed(labelled(200), change), *map(labelled, range(205, 300, 5))]
        for frame in frames:
            augmenter.add(frame)
        batches = []
        while len(batches) < 47:
            augmenter.take_feedback(Feedback([], []))
            while request := augmenter.next_scoring_request():
                scores = trainer.score(
                    convert.scoring_request_in(convert.scoring_request_out(request))
                )
                augmenter.take_scores(convert.frame_scores_in(convert.frame_scores_out(scores)))
            batches.append(convert.batch_in(convert.batch_out(augmenter.next_batch())))
        return augmenter, frames[0].labels.id.key, batches[24:]

    return go


def test_a_wrong_label_is_filtered_and_no_right_one_however_hard_the_effects(run):
    values = {"training.filter": True, "augmentation.hard_share": 1}
    augmenter, key, batches = run(values, lambda boxes: [*boxes, NOTHING_THERE])
    rejected = {k: len(augmenter.mining.rejected(k)) for k in augmenter.memory.store.labels}
    assert rejected.pop(key) == 1
    assert not any(rejected.values())
    shown = [boxes for b in batches for k, boxes in zip(b.keys, b.boxes, strict=True) if k == key]
    assert max(len(positives(boxes)) for boxes in shown) == 3
    assert NOTHING_THERE in augmenter.memory.store.labels[key].boxes  # the store is not changed


def test_a_persons_label_is_never_filtered(run):
    added = replace(NOTHING_THERE, origin="person")
    augmenter, key, _ = run({"training.filter": True}, lambda boxes: [*boxes, added])
    assert augmenter.mining.rejected(key) == []


def test_background_that_the_student_fires_on_is_mined_up_to_the_cap(run, monkeypatch):
    monkeypatch.setattr("slap_ros.augmentation.sampler.MANY_NEGATIVES", 1)
    augmenter, key, batches = run({"training.hard_negatives": 0.25}, lambda boxes: boxes[1:])
    assert {found for found, _ in augmenter.mining.hard_negatives()} == {key}
    shares = [batch.keys.count(key) / len(batch.keys) for batch in batches]
    assert min(shares) == 0.25 <= np.mean(shares) < 0.35  # it is also drawn in its turn


def test_nothing_is_mined_from_an_ignore_region(finished_run):
    student, (image, boxes) = stored_predictor(finished_run)[1], toy.scene(200)

    def alarms(labels):
        return [
            box
            for box in score_frame(student, ScoringRequest("", image, labels)).false_positives
            if box.score > 0.3
        ]

    assert alarms(boxes[1:])
    for region in (boxes[0], boxes[0].at((0, 0, toy.WIDTH, 45))):
        assert not alarms([replace(region, ignore=True), *boxes[1:]])


@given(st.integers(0, 170), st.integers(0, 120), st.floats(1, 4), st.integers(0, 99))
def test_a_crop_that_is_aimed_at_a_box_shows_it(x, y, zoom, seed):
    box, image = Box("person", (x, y, x + 20, y + 20)), toy.scene(0)[0]
    view = random_placement(image, [box], (48, 48), zoom, np.random.default_rng(seed), showing=box)
    assert view.boxes[0].area > 0.8 * (20 * 48 * zoom / toy.WIDTH) ** 2


def test_the_wide_network_has_a_fifth_more_parameters():
    def count(name):
        network = load_detector(f"lean:{name}", 64, {0: "person"}).network
        return sum(weight.numel() for weight in network.parameters())

    assert count("fcn4-wide") / count("fcn4") == pytest.approx(1.2, abs=0.03)
