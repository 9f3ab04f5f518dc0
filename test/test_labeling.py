from dataclasses import replace

import cv2
import numpy as np
import pytest
import toy
from frames import sample

from slap_ros.core.boxes import Box
from slap_ros.core.detections import Detections
from slap_ros.core.settings.schema import Settings
from slap_ros.detection.stream_clock import StreamClock
from slap_ros.detection.tracker import Tracker
from slap_ros.labeling import motion
from slap_ros.labeling.stage import LabelerStage
from slap_ros.labeling.teachers.fusion import weighted_box_fusion
from slap_ros.storage.workdir import Workdir


def at(x, score=1.0, name="person", **more):
    return Box(name, (x, 0, x + 20, 50), score, **more)


def label_all(stage, samples):
    frames = filter(None, map(stage.add, samples))
    return {frame.labels.id.sequence - 1: frame.labels for frame in frames}


def test_fusion_averages_what_both_passes_found_and_weakens_the_rest():
    both, lone = weighted_box_fusion([[at(0), at(100)], [at(4)]], [1, 0.6])
    assert (both.xyxy[0], both.score, lone.score) == pytest.approx((1.5, 1, 0.625))


@pytest.mark.parametrize(("rate", "count"), [(5, 50), (1, 20), (0.5, 20), (0.1, 30)])
@pytest.mark.parametrize("start", [0, 1.8e9 + 0.37])
def test_ten_seconds_or_thirty_slow_frames_give_the_gate_enough(
    settings_with, workdir, rate, count, start
):
    settings = settings_with({"labeling.block_seconds": Settings().labeling.block_seconds})
    samples = [sample(index, start + index / rate) for index in range(count)]
    labels = label_all(LabelerStage(settings, workdir), samples).values()
    assert len({one.block for one in labels if one.split == "held_out"}) >= settings.gate.min_blocks
    assert sum(one.split == "train" for one in labels) >= count / 2


def test_a_frame_with_no_object_is_kept_as_background(settings_with, workdir):
    rng = np.random.default_rng(0)
    image = toy.paint([], rng)
    image[:, 90:] += 25
    labels = label_all(LabelerStage(settings_with(), workdir), [sample(0, image=image)])
    assert [(one.split, one.boxes) for one in labels.values()] == [("train", [])]


def test_training_and_held_out_frames_lie_in_whole_blocks_with_gaps(settings_with, workdir):
    labels = label_all(LabelerStage(settings_with(), workdir), map(sample, range(50)))
    train, held = ([i for i in labels if labels[i].split == s] for s in ("train", "held_out"))
    assert min(abs(a - b) for a in train for b in held) > 1
    assert len({labels[index].block for index in held}) == 5 < len(held)


def test_a_frame_seen_again_keeps_its_split_under_new_stamps_and_after_a_restart(
    settings_with, workdir
):
    stage = LabelerStage(settings_with(), workdir)
    first = label_all(stage, map(sample, range(30)))
    stage.close()
    restamped = [sample(index, time=1000.6 + index / 5) for index in range(30)]
    again = label_all(LabelerStage(settings_with(), workdir), restamped)
    assert again
    for index, labels in again.items():
        assert (labels.split, labels.block) == ("held_out", first[index].block)
        assert first[index].split == "held_out"


def test_one_frame_of_each_stretch_is_labelled_as_soon_as_it_comes(settings_with, workdir):
    values = {
        "labeling.stretch_seconds": 1,
        "labeling.block_seconds": 100,
        "labeling.select": False,
    }
    stage = LabelerStage(settings_with(values), workdir)
    world = toy.paint([], np.random.default_rng(0))
    images = [
        cv2.rectangle(world.copy(), (4 * i, 40), (4 * i + 20, 90), (230, 30, 30), -1)
        for i in range(12)
    ]
    samples = [sample(i, image=image, detections=[at(4 * i)]) for i, image in enumerate(images)]
    assert [index for index, one in enumerate(samples) if stage.add(one)] == [0, 5, 10]


def test_the_teacher_is_spared_where_the_live_detector_agrees_with_it(settings_with, tmp_path):
    def trained_on(detect):
        settings = settings_with({"labeling.block_seconds": 100})
        stage = LabelerStage(settings, Workdir(tmp_path / detect.__name__))
        return len(label_all(stage, [sample(i, detections=detect(i)) for i in range(24)]))

    def right(index):
        return toy.scene(index)[1]

    def wrong(index):
        return right(index)[1:]

    assert trained_on(right) < trained_on(wrong) / 2


def test_optical_flow_recovers_a_pan():
    texture = cv2.GaussianBlur(np.random.default_rng(0).uniform(0, 255, (96, 140)), (0, 0), 1.5)
    before, now = (texture[:, x : x + 128].astype(np.uint8) for x in (0, 4))
    x, y = motion.from_flow(before, now, 0.25)
    assert (abs(x), y) == pytest.approx((4 / 128 / 0.25, 0), abs=0.01)


class ListTracker(Tracker):
    def update(self, boxes, *threshold):
        return list(super().update(Detections.of(boxes), *threshold))


def test_a_weak_box_keeps_a_track_but_neither_starts_one_nor_takes_it_from_a_sure_box():
    tracker = ListTracker()
    weak, sure = replace(at(10), score=0.4), replace(at(12), score=0.9)
    assert tracker.update([weak], 0.7) == []
    assert [box.track for box in tracker.update([sure], 0.7)] == [1]
    for _ in range(10):
        assert [box.track for box in tracker.update([weak], 0.7)] == [1]
    assert tracker.update([weak, sure], 0.7) == [replace(sure, track=1)]


def test_a_track_keeps_its_id_through_a_miss_and_no_two_objects_share_one():
    tracker = ListTracker()
    frames = [[at(12 * i), at(300 - 12 * i), at(12 * i, name="cone")] for i in range(8)]
    frames[4] = []
    ids = {tuple(box.track for box in tracker.update(boxes)) for boxes in frames}
    assert ids == {(1, 2, 3), ()}
    assert tracker.update([replace(at(900), track=1)])[0].track == 4


@pytest.mark.parametrize("stamp", [lambda i: i / 30, lambda i: 0.0, lambda i: i % 60 / 30])
def test_samples_come_at_their_rate_whether_stamps_run_stand_or_loop(stamp):
    clock, taken = StreamClock(5), 0
    for index in range(300):
        clock.tick(stamp(index), arrival=50 + index / 30)
        taken += clock.take_sample()
    assert taken == 50
