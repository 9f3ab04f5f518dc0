"""When nothing is gained, the trainer says why."""

from dataclasses import replace

import pytest
import toy
from frames import labelled

from slap_ros.core.boxes import Box
from slap_ros.training.advice import diagnose
from slap_ros.training.stage import TrainerStage


def trainer_with(settings, workdir, label=lambda trainer, index: toy.scene(index)[1]):
    trainer = TrainerStage(settings, workdir)
    for index in range(0, 60, 5):
        frame = labelled(index, "held_out" if index % 10 else "train")
        trainer.add(replace(frame, labels=replace(frame.labels, boxes=label(trainer, index))))
    return trainer


def test_with_room_to_gain_there_is_nothing_to_say(settings_with, workdir):
    assert str(trainer_with(settings_with(), workdir).advice) == ""


def test_it_says_when_the_teachers_find_nothing(settings_with, workdir):
    advice = trainer_with(settings_with(), workdir, lambda *_: []).advice
    assert "find next to nothing" in advice.cause
    assert "teachers" in advice.next_step


def test_it_says_when_the_teacher_is_no_better_than_the_model(settings_with, workdir):
    def own_boxes(trainer, index):
        return list(trainer.zero.predictor.detect(toy.scene(index)[0], 0.5))

    advice = trainer_with(settings_with({"input_size": 192}), workdir, own_boxes).advice
    assert "no better than the model" in advice.cause


@pytest.mark.parametrize(
    ("clean", "degraded", "words"),
    [(97, 93, "already solved"), (97, 60, "no better"), (70, 60, "refused with: it gives NaNs")],
)
def test_the_cause_follows_from_version_0s_agreement(clean, degraded, words):
    held_out = [replace(labelled(0).labels, boxes=[Box("a", (0, 0, 9, 9))] * 9)]
    scores = {"clean": clean, "degraded": degraded}
    assert words in str(diagnose(held_out, scores, "it gives NaNs"))
