import math
import re
from dataclasses import replace

import numpy as np
import pytest
import toy
from frames import labelled
from hypothesis import given
from hypothesis import strategies as st

from slap_ros import SlapError
from slap_ros.core.boxes import Box
from slap_ros.core.messages import Batch
from slap_ros.detection.stored_versions import stored_predictor
from slap_ros.evaluation import coco
from slap_ros.evaluation.average_precision import agreement, match_detections
from slap_ros.evaluation.evaluator import Evaluator
from slap_ros.sources.datasets import read_labelled
from slap_ros.storage.frames import FrameStore
from slap_ros.training.gate import Gate
from slap_ros.training.stage import TrainerStage


@given(st.integers(0, 10**6))
def test_agreement_is_cocos_average_precision(seed):
    rng = np.random.default_rng(seed)
    labels = [Box("a", (x, 0, x + 20, 20)) for x in range(0, 400, 25)]
    found = [
        labels[i].at(labels[i].xyxy + rng.normal(0, 1.5, 4)) for i in rng.integers(16, size=20)
    ]
    found = [replace(box, score=1 - rank / 100) for rank, box in enumerate(found)]
    expected = coco.summarise(coco.evaluate({1: labels}, {1: found}))["ap"]
    assert agreement([match_detections(found, labels)]) == pytest.approx(expected, abs=1)


def test_a_detection_in_an_ignore_region_is_neither_right_nor_wrong():
    sure, doubtful = Box("a", (0, 0, 9, 9), 0.5), Box("a", (50, 0, 59, 9))
    assert agreement([match_detections([doubtful, sure], [sure])]) == 50
    assert (
        agreement([match_detections([doubtful, sure], [sure, replace(doubtful, ignore=True)])])
        == 100
    )


def test_each_class_weighs_the_same_in_the_agreement():
    people = [Box("person", (x, 0, x + 9, 9)) for x in range(0, 190, 10)]
    assert agreement([match_detections(people, [*people, Box("forklift", (0, 20, 50, 70))])]) == 50


def test_a_false_detection_in_an_empty_frame_counts_whatever_its_class():
    person, ghost = Box("person", (0, 0, 9, 9)), Box("dog", (0, 0, 9, 9), 0.8)
    quiet, haunted = [match_detections([], [])] * 4, [match_detections([ghost], [])] * 4
    assert (agreement(quiet), agreement(haunted)) == pytest.approx((100, 36))
    assert agreement([match_detections([person], [person]), *haunted]) == pytest.approx(68)


@pytest.fixture(scope="module")
def models(finished_run):
    return stored_predictor(finished_run, 0)[1], stored_predictor(finished_run)[1]


@pytest.fixture
def gate_with(settings_with, tmp_path):
    def build(changes=(), indices=range(200, 280, 5), guard=(), **world):
        store = FrameStore(tmp_path / "held_out", 100, 10)
        for index in indices:
            store.add(labelled(index, "held_out", **world))
        return Gate(settings_with(changes), store, guard)

    return build


def changed(predictor, change):
    return Evaluator(9, replace(predictor, engine=lambda image: change(*predictor.engine(image))))


def test_a_candidate_must_beat_version_0_and_be_no_worse_than_what_serves(gate_with, models):
    gate, zero, good = gate_with(), Evaluator(0, models[0]), Evaluator(1, models[1])
    assert gate.judge(good, zero, zero).outcome == "accepted"
    twin = Evaluator(2, models[1])
    assert gate.judge(twin, good, zero).outcome == "accepted"
    sloppy = changed(models[1], lambda b, s: (b + 0.004, s))
    assert gate.judge(sloppy, zero, zero).outcome == "accepted"
    verdict = gate.judge(sloppy, good, zero)
    assert (verdict.outcome, "against version 1" in verdict.reason) == ("refused", True)
    assert gate.judge(twin, Evaluator(1, models[0]), Evaluator(0, models[1])).outcome == "refused"


def test_noise_does_not_pass(gate_with, models):
    def jittered(seed):
        rng = np.random.default_rng(seed)
        return changed(models[1], lambda b, s: (b + rng.normal(0, 0.004, b.shape), s))

    gate = gate_with({"augmentation.enabled": False})
    baselines = [Evaluator(0, jittered(100 + seed).predictor) for seed in range(20)]
    verdicts = [gate.judge(jittered(seed), one, one) for seed, one in enumerate(baselines)]
    assert sum(verdict.outcome == "accepted" for verdict in verdicts) <= 2


def test_unlearning_a_false_detection_in_an_empty_corridor_passes(gate_with, models):
    gate, haunted = gate_with(names=()), changed(models[1], with_ghosts)
    zero, cured = Evaluator(0, haunted.predictor), Evaluator(1, models[1])
    assert gate.judge(cured, zero, zero).outcome == "accepted"
    zero = Evaluator(0, models[1])
    assert gate.judge(haunted, zero, zero).outcome == "refused"


@pytest.mark.parametrize(("score", "outcome"), [(0.02, "refused"), (0.9, "accepted")])
def test_the_only_cone_may_not_be_lost_but_its_fit_does_not_outweigh_the_rest(
    gate_with, models, score, outcome
):
    def with_cone(error, cone_error, cone_score):
        def change(boxes, scores):
            return (
                np.vstack([boxes + error, np.add([0, 0, 0.1, 0.1], cone_error)]),
                np.vstack([scores * [1, 1, 0], [0, 0, cone_score]]),
            )

        return changed(models[1], change)

    gate, frame = gate_with({"augmentation.enabled": False}), labelled(281, "held_out")
    boxes = [*frame.labels.boxes, Box("cone", (0, 0, toy.WIDTH / 10, toy.HEIGHT / 10))]
    gate._validation._held_out.add(replace(frame, labels=replace(frame.labels, boxes=boxes)))
    zero = Evaluator(0, with_cone(0.012, 0, 0.9).predictor)
    verdict = gate.judge(with_cone(0, 0.015, score), zero, zero)
    assert (verdict.outcome, "'cone' is lost" in verdict.reason) == (outcome, outcome == "refused")


def test_one_decision_decodes_each_frame_once(gate_with, models, monkeypatch):
    gate, zero, good = gate_with(), Evaluator(0, models[0]), Evaluator(1, models[1])
    reads, image = [], FrameStore.image
    monkeypatch.setattr(
        FrameStore, "image", lambda store, key: reads.append(key) or image(store, key)
    )
    gate.score_shifts(good, [zero])
    assert gate.judge(good.shifted({}), zero, zero).outcome == "accepted"
    assert len(reads) == len({*reads}) == 16


def test_int8_is_said_to_be_worse_than_the_float_model_and_not_than_itself(gate_with, models):
    shy = Evaluator(0, changed(models[1], lambda b, s: (b, s * 0.45)).predictor)
    text = str(gate_with().judge_int8(shy, Evaluator(0, models[1])))
    assert re.fullmatch(
        r"Version 0 stays in floats: .* misses on 'person' than the float model, by \d+\.", text
    )


def test_too_few_blocks_decide_nothing(gate_with, models):
    gate, zero = gate_with(indices=range(200, 220)), Evaluator(0, models[0])
    assert not gate.ready
    assert gate.judge(Evaluator(1, models[1]), zero, zero).outcome == "refused"


def with_ghosts(boxes, scores):
    ghosts = np.array([[x, 0.97, x + 0.03, 1] for x in np.arange(10) / 10])
    return np.vstack([boxes, ghosts]), np.vstack([scores, np.tile([0.51, 0, 0], (10, 1))])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda b, s: (b * np.nan, s), "NaNs"),
        (lambda b, s: (b, s * [1, 0.05, 1]), "'pallet' collapsed"),
        (lambda b, s: (b, s * [1, 1, 1e-6]), "'cone' collapsed: its scores are"),
        (lambda b, s: (b, s * [0.45, 0.45, 1]), "more misses on 'person'"),
        (with_ghosts, "more false positives on 'person'"),
    ],
)
def test_a_fault_vetoes_a_candidate_that_is_better_overall(gate_with, models, change, reason):
    zero = changed(models[1], lambda b, s: (b + 0.012, s))
    verdict = gate_with().judge(changed(models[1], change), zero, zero)
    assert verdict.outcome == "refused"
    assert reason in verdict.reason


def test_a_less_confident_candidate_is_shifted_to_the_threshold(gate_with, models):
    reference = changed(models[1], lambda b, s: (b + 0.012, s))
    gate, shy = gate_with(), changed(models[1], lambda b, s: (b, s * 0.45))
    shifts = gate.score_shifts(shy, [reference])
    assert list(shifts) == ["person"]
    shifted = Evaluator(9, replace(shy.predictor, score_shifts=shifts))
    assert gate.judge(shy, reference, reference).outcome == "refused"
    assert gate.judge(shifted, reference, reference).outcome == "accepted"
    assert gate.score_shifts(Evaluator(1, models[1]), [reference]) == {}


@pytest.mark.parametrize(("label_score", "is_shifted"), [(0.9, False), (0.1, True)])
def test_a_class_that_the_teachers_barely_see_is_shifted_until_it_is_published(
    gate_with, models, label_score, is_shifted
):
    gate, shy = gate_with(indices=()), changed(models[1], lambda b, s: (b, s * 0.45))
    frames = [labelled(index, "held_out") for index in range(200, 300, 4)]
    for frame in frames:
        boxes = [replace(box, score=label_score) for box in frame.labels.boxes]
        gate._validation._held_out.add(replace(frame, labels=replace(frame.labels, boxes=boxes)))
    blind = changed(models[1], lambda b, s: (b, s * 0.01))
    shifted = shy.shifted(gate.score_shifts(shy, [blind])).predictor
    found = [box.name for i in range(400, 420) for box in shifted.detect(toy.scene(i)[0], 0.5)]
    present = [box.name for i in range(400, 420) for box in toy.scene(i)[1]]
    for name in ("person", "pallet"):
        expected = present.count(name) * is_shifted
        assert found.count(name) == pytest.approx(expected, rel=0.2)


def test_only_protected_classes_have_their_false_alarms_counted(gate_with, models):
    zero = Evaluator(0, models[0])
    gate = gate_with({"protected_classes": ["Pallet"]})
    assert gate.judge(changed(models[1], with_ghosts), zero, zero).outcome == "accepted"


def test_a_guard_folder_stops_a_candidate_that_is_worse_there(gate_with, models, tmp_path):
    image, (box,) = toy.scene(0, names=("cone",), side=44)
    (tmp_path / "guard").mkdir()
    toy.cv2.imwrite(str(tmp_path / "guard" / "0.png"), image[..., ::-1])
    x, y, w, h = np.divide(box.xywh, (toy.WIDTH, toy.HEIGHT) * 2)
    (tmp_path / "guard" / "0.txt").write_text(f"0 {x + w / 2} {y + h / 2} {w} {h}")
    (tmp_path / "guard" / "classes.txt").write_text("cone")
    zero = Evaluator(0, models[0])
    gate = gate_with(guard=read_labelled(tmp_path / "guard"))
    assert "guard data" in gate.judge(Evaluator(1, models[1]), zero, zero).reason


def test_a_labelled_folder_with_none_of_the_models_classes_is_refused(
    settings_with, learnt, tmp_path
):
    own = toy.write_frames(tmp_path / "own", [0])
    (own / "classes.txt").write_text("pedestrian")
    (own / "0.txt").write_text("0 .5 .5 .2 .2")
    with pytest.raises(SlapError, match="'pedestrian'"):
        TrainerStage(settings_with({"gate.guard_data": str(own)}), learnt)


def test_version_0_comes_back_when_the_scene_suits_it_better(settings_with, learnt):
    trainer = TrainerStage(settings_with(), learnt)
    assert trainer.review() is None
    verdicts = []
    for index in range(500, 560, 5):
        trainer.add(labelled(index, "held_out", names=("person", "pallet"), side=44))
        verdicts.append(trainer.review())
    assert [verdict.outcome for verdict in verdicts if verdict] == ["returned"]
    trainer.close()
    assert TrainerStage(settings_with(), learnt).best.version == 0


def test_a_diverged_student_restarts_from_the_last_good_version(settings_with, learnt):
    trainer = TrainerStage(settings_with(), learnt)
    image, boxes = toy.scene(0)
    batch = Batch(["a"], image[None], [boxes], 0)
    good = trainer.step(batch).losses[0]
    trainer.student.optimizer.weights[0].data.fill_(math.nan)
    assert math.isnan(trainer.step(batch).losses[0])
    assert trainer.step(batch).losses[0] == pytest.approx(good, rel=0.01)

    # With that version damaged too, learning goes on from version 0.
    (trainer.store.open(trainer.best.version).folder / "weights.safetensors").unlink()
    trainer.student.optimizer.weights[0].data.fill_(math.nan)
    trainer.step(batch)
    assert trainer.step(batch).losses[0] < good / 2  # version 0 was pretrained at this scale
