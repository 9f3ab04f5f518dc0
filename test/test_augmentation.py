import math
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
import toy
from frames import labelled
from hypothesis import given
from hypothesis import strategies as st

from slap_ros.augmentation.effects import EFFECTS, Effects, EffectSpec, to_batch, to_images
from slap_ros.augmentation.geometry import random_placement, warp
from slap_ros.augmentation.memory import ReplayMemory
from slap_ros.augmentation.policy import draw_effect
from slap_ros.augmentation.stage import AHEAD, AugmenterStage
from slap_ros.core.boxes import Box
from slap_ros.core.messages import Feedback
from slap_ros.core.settings.schema import Settings
from slap_ros.core.settings.sections import AugmentationSettings

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
DRY = Feedback([], [])


@given(st.integers(0, 10**6), st.floats(0.5, 3), st.sampled_from([(160, 120), (96, 160)]))
def test_geometry_moves_boxes_exactly_with_the_pixels(seed, zoom, canvas):
    image = np.zeros((144, 192, 3), np.uint8)
    image[50:90, 60:130, 0] = 255
    rng, boxes = np.random.default_rng(seed), [Box("a", (60, 50, 130, 90))]
    view = random_placement(image, boxes, canvas, zoom, rng)
    # Beside a larger image, as frames from two cameras may be.
    images = [image, np.zeros((200, 150, 3), np.uint8)]
    warped = to_images(warp(images, [view, view], canvas, "cpu"))[0]
    red = (warped[..., 0].astype(float) - warped[..., 1]) / 255
    assert red.sum() == pytest.approx(sum(box.area for box in view.boxes), rel=0.02, abs=60)
    for box in view.boxes:
        rows, columns = np.nonzero(red > 0.5)
        extent = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        assert box.xyxy == pytest.approx(extent, abs=0.75)
        whole = 70 * 40 * (max(canvas) * zoom / 192) ** 2
        assert box.ignore == (box.area < whole / 2) or box.area == pytest.approx(
            whole / 2, rel=0.03
        )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("condition", [name for name in EFFECTS if name != "shake"])
def test_an_effect_changes_the_image_and_moves_nothing(condition, device):
    count = 24
    plain = np.full((count, 120, 160, 3), 40, np.uint8)
    matched = plain.copy()
    matched[:, 40:60, 90:110] = 200

    def hard(images):
        specs = [EffectSpec(condition, 0.7, angle) for angle in np.linspace(0, 3, count)]
        return Effects(1, device).apply(to_batch(images, device), specs)

    assert np.abs(to_images(hard(matched)).astype(int) - matched).max() > 20
    trace = (hard(matched) - hard(plain)).mean((0, 1)).cpu().numpy()
    centre = [np.average(axis, weights=trace) for axis in np.indices(trace.shape)]
    assert centre == pytest.approx([49.5, 99.5], abs=0.3)


def test_a_shake_leaves_a_point_brightest_in_its_place_with_a_trail_to_one_side():
    images = torch.zeros(16, 3, 200, 200)
    images[..., 100, 100] = 1
    rows = Effects(0, "cpu").apply(images, [EffectSpec("shake", 1.0)] * 16)[:, 0, 100].numpy()
    assert (rows.argmax(1) == 100).all()
    lean = rows[:, 101:].sum(1) - rows[:, :100].sum(1)
    assert lean.min() < -0.5 < 0.5 < lean.max()


def test_blur_runs_along_its_angle_and_clean_images_are_left_alone():
    cpu, images = "cpu", np.zeros((3, 200, 200, 3), np.uint8)
    images[:, 100, 100] = 255
    specs = [
        EffectSpec("motion_blur", 1, 0),
        EffectSpec("motion_blur", 1, math.pi / 2),
        EffectSpec("clean", 1, 0),
    ]
    hard = to_images(Effects(0, cpu).apply(to_batch(images, cpu), specs))
    spans = [np.ptp(np.nonzero(image[..., 0]), axis=1).tolist() for image in hard]
    assert spans == [[0, 12], [12, 0], [0, 0]]


def test_blur_follows_the_cameras_motion_and_goes_beyond_its_speed():
    def blurs(velocity):
        rng = np.random.default_rng(0)
        specs = [draw_effect(Settings(), velocity, rng) for _ in range(1000)]
        return np.array([(p.level, p.angle) for p in specs if p.name == "motion_blur"]).T

    still, nodding = blurs((0, 0)), blurs((0, 0.2))
    assert np.median(nodding[1]) == pytest.approx(math.pi / 2, abs=0.1)
    assert nodding[0].mean() > still[0].mean() + 0.2 > 0.5


def test_the_memory_is_bounded_and_keeps_the_only_frame_of_a_rare_class(tmp_path):
    memory = ReplayMemory(tmp_path, AugmentationSettings(max_frames=10), np.random.default_rng(0))
    rare = labelled(0, names=("cone",))
    for frame in (rare, *map(labelled, range(1, 80))):
        memory.store.add(frame)
    assert len(list(tmp_path.glob("*.jpg"))) == len(memory.store.labels) == 10
    assert rare.labels.id.key in memory.store.labels


def test_frames_with_a_high_loss_are_drawn_sooner(tmp_path):
    frames, firsts = [labelled(index) for index in range(3)], []
    for seed in range(100):
        memory = ReplayMemory(tmp_path, AugmentationSettings(), np.random.default_rng(seed))
        for frame, loss in zip(frames, (9, 1, 1), strict=True):
            if not seed:
                memory.store.add(frame)
            memory.note_loss(frame.labels.id.key, loss)
        firsts.append(memory.draw(1)[0])
    assert firsts.count(frames[0].labels.id.key) > 42


def drain(stage):
    return list(iter(stage.next_batch, None))


def test_batches_need_credit_and_stop_when_the_frames_are_used_up(settings_with, workdir):
    stage = AugmenterStage(settings_with(), workdir)
    for frame in (labelled(0), labelled(0), labelled(1), labelled(2, "held_out")):
        stage.add(frame)
    assert drain(stage) == []
    stage.take_feedback(DRY)
    batches = drain(stage)
    assert len(batches) == AHEAD
    while batches[-1].remaining:
        stage.take_feedback(Feedback(batches[-1].keys, [1.0] * 4))
        (batch,) = drain(stage)
        batches.append(batch)
    stage.take_feedback(DRY)
    assert drain(stage) == []
    keys = [key for batch in batches for key in batch.keys]
    assert len(keys) == 2 * 12
    assert set(keys) == {labelled(0).labels.id.key, labelled(1).labels.id.key}


def test_without_effects_geometry_stays_on(settings_with, workdir):
    stage = AugmenterStage(settings_with({"augmentation.enabled": False}), workdir)
    stage.add(labelled(0))
    stage.take_feedback(DRY)
    views = [view for b in drain(stage) for view in zip(b.images, b.boxes, strict=True)]
    assert len({boxes[0].xyxy for _, boxes in views}) == len(views)
    for image, boxes in views:
        for box in [box for box in boxes if not box.ignore]:
            x, y = np.reshape(box.xyxy, (2, 2)).mean(0).astype(int)
            assert np.allclose(image[y, x], toy.COLOURS[box.name], atol=15)


def test_the_backlog_of_steps_is_bounded(settings_with, workdir):
    stage = AugmenterStage(settings_with({"training.max_backlog": 5}), workdir)
    for index in range(10):
        stage.add(labelled(index))
    stage.take_feedback(DRY)
    assert stage.next_batch().remaining == 4


def test_a_batch_carries_each_image_as_the_teachers_saw_it(settings_with, workdir):
    def pairs(view, changes):
        stage, frame = AugmenterStage(settings_with(changes), workdir), labelled(0)
        stage.memory.erase(lambda _: True)
        stage.add(replace(frame, labels=replace(frame.labels, view=view)))
        stage.take_feedback(DRY)
        batch = stage.next_batch()
        stage.close()
        return batch.images.astype(int), batch.easy.astype(int)

    hard, easy = pairs("", {"augmentation.hard_share": 1})
    assert np.abs(hard - easy).max((1, 2, 3)).min() > 10
    plain, easy = pairs("inverted", {"augmentation.enabled": False, "augmentation.zoom": 1})
    assert np.abs(255 - plain - easy).max() <= 2


def test_the_users_own_labelled_folder_is_mixed_in(settings_with, workdir, tmp_path):
    own = toy.write_frames(tmp_path / "own", [0])
    (own / "classes.txt").write_text("Cone")
    (own / "0.txt").write_text("0 .5 .5 .2 .2")
    changes = {"training.labelled_data": str(own), "training.labelled_share": 0.5}
    stage = AugmenterStage(settings_with(changes), workdir)
    stage.add(labelled(0))
    stage.take_feedback(DRY)
    origins = {box.origin for batch in drain(stage) for boxes in batch.boxes for box in boxes}
    assert origins == {"", "user"}


def test_a_frame_that_has_left_the_store_is_not_kept_decoded(tmp_path):
    memory = ReplayMemory(tmp_path, AugmentationSettings(max_frames=4), np.random.default_rng(0))
    recalled = []
    for index in range(30):
        memory.store.add(labelled(index))
        recalled.append(weakref.ref(memory.load(memory.draw(1)[0], 100)[0]))
    assert 0 < len({id(image()) for image in recalled if image() is not None}) <= 4
    memory.erase(lambda _: True)
    assert all(image() is None for image in recalled)
