"""Cameras as they are on robots: 16 bits deep, upside down, on a lossy link, or parked."""

import json

import cv2
import numpy as np
import pytest
import toy
from cameras import GREY, raw

from slap_ros import SlapError
from slap_ros.core.association import class_iou
from slap_ros.core.boxes import Box
from slap_ros.core.decoding import decode_message
from slap_ros.core.images import is_blank
from slap_ros.core.tone_map import ToneMap
from slap_ros.detection.health import CameraHealth
from slap_ros.detection.mounting import Mounting
from slap_ros.labeling.stillness import Stillness
from slap_ros.models.settings import build_settings, checked_values
from slap_ros.replay.run import ReplayRequest, run_replay
from slap_ros.sources.opening import open_source
from slap_ros.storage.frames import stored_frames

RAMP = np.tile(np.linspace(0, 255, 640), (480, 1))


def seen(pixels, tone_map=None):
    return decode_message(raw(pixels.astype(np.uint16), "mono16"), tone_map)[..., 0].astype(int)


@pytest.mark.parametrize(("low", "span"), [(29315, 1500), (27315, 6000), (7400, 600), (3000, 400)])
def test_a_thermal_cameras_narrow_band_fills_the_range(low, span):
    assert np.abs(seen(low + RAMP / 255 * span) - RAMP).max() <= 3


@pytest.mark.parametrize("stuck", [np.s_[0, 0], np.s_[240, 320], np.s_[:, 0], np.s_[:, 120]])
@pytest.mark.parametrize("value", [0, 65535])
@pytest.mark.parametrize("picture", [RAMP * 4, 29315 + RAMP * 6])
def test_a_stuck_pixel_or_column_changes_no_other(picture, stuck, value):
    marred = picture.copy()
    marred[stuck] = value
    difference = np.abs(seen(marred) - seen(picture))
    difference[stuck] = 0
    assert difference.max() <= 2


def test_a_small_flame_leaves_a_thermal_scene_visible():
    picture = 29315 + RAMP * 6
    picture[:30, :30] = 60_000
    assert np.ptp(seen(picture)[100]) > 80


@pytest.mark.parametrize(
    ("picture", "lamp"), [(RAMP * 3.9, 1100), (RAMP * 15, 5000), (29315 + RAMP * 6, 32_000)]
)
def test_a_blinking_lamp_does_not_make_the_scale_flicker(picture, lamp):
    lit, tone_map = picture.copy(), ToneMap()
    lit[:100, :100] = lamp
    levels = [seen(frame, tone_map)[300, 400] for frame in [lit, picture] * 30]
    assert np.abs(np.diff(levels[10:])).max() <= 3


def test_a_camera_that_is_set_to_another_scale_is_seen_at_once():
    tone_map = ToneMap()
    for picture in (RAMP * 256, RAMP * 4, 29315 + RAMP * 6, RAMP * 16):
        assert np.abs(seen(picture, tone_map) - RAMP).max() <= 3


def test_a_covered_camera_of_16_bits_is_still_blank():
    noise = np.random.default_rng(0).normal(0, 6, (480, 640))
    assert all(is_blank(np.dstack([seen(at + noise)] * 3).astype(np.uint8)) for at in (64, 29500))


def test_a_folder_of_16_bit_images_keeps_one_scale(tmp_path):
    for index, gain in enumerate((16, 4)):
        cv2.imwrite(str(tmp_path / f"{index}.png"), GREY.astype(np.uint16) * gain)
    bright, dark = (frame.decode().mean() for frame in open_source(tmp_path))
    assert bright / dark == pytest.approx(4, 0.05)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_turned_camera_gives_the_same_boxes_in_its_own_pixels(learnt, slap, tmp_path, degrees):
    def detect(name, image, *words):
        cv2.imwrite(str(tmp_path / name), image[..., ::-1])
        slap("detect", learnt, tmp_path / name, "--output", tmp_path / "found.json", *words)
        found = json.loads((tmp_path / "found.json").read_text())
        masks = [np.zeros(image.shape[:2], bool) for _ in found]
        for mask, one in zip(masks, found, strict=True):
            x, y, width, height = one["bbox"]
            mask[round(y) : round(y + height), round(x) : round(x + width)] = True
        return np.array(masks)

    image = toy.scene(300)[0]
    upright = detect("upright.png", image)
    turned = detect("turned.png", np.rot90(image, degrees // 90), "--set", f"rotate={degrees}")
    assert upright.any()
    assert (np.rot90(upright, degrees // 90, (1, 2)) != turned).mean() < 1e-4


def test_a_turned_camera_learns_from_upright_frames(toy_values, workdir, tmp_path):
    (tmp_path / "turned").mkdir()
    for index in range(8):
        turned = np.rot90(toy.scene(index)[0][..., ::-1])
        cv2.imwrite(str(tmp_path / "turned" / f"{index}.png"), turned)
    run_replay(ReplayRequest([tmp_path / "turned"]), workdir.root, toy_values | {"rotate": 90})
    path, labels = next(iter(stored_frames(workdir).items()))
    assert cv2.imread(str(path)).shape == (toy.HEIGHT, toy.WIDTH, 3)
    assert class_iou(labels.boxes, toy.scene(labels.id.sequence - 1)[1]).max() > 0.5


@pytest.mark.parametrize(
    ("values", "degrees"),
    [
        ({"rotate": "180"}, [180, 180]),
        ({"rotate": [0, 90]}, [0, 90]),
        ({"rotate": "rear=180"}, [0, 180]),
        ({"rotate.rear": 270, "rotate.front": 90}, [90, 270]),
    ],
)
def test_rotate_is_for_all_cameras_or_for_each(values, degrees):
    settings = build_settings(checked_values(build_settings(values), values))
    assert [one.degrees for one in Mounting.of_cameras(settings, ["front", "rear"])] == degrees


@pytest.mark.parametrize("value", [45, -90, True, "left=90", [0, 0, 90]])
def test_a_rotation_that_fits_no_camera_is_refused(value):
    with pytest.raises(SlapError, match="'rotate'"):
        Mounting.of_cameras(build_settings({"rotate": value}), ["front", "rear"])


@pytest.mark.parametrize(("arriving", "level"), [(30, "OK"), (28, "OK"), (8, "WARN"), (0, "ERROR")])
def test_frames_that_are_lost_in_transport_show_in_the_diagnostics(arriving, level):
    health = CameraHealth()
    health.status(0)
    for frame in range(300):
        health.arrived(frame / 30) if frame % 30 < arriving else health.lost(frame / 30, 1)
    status = health.status(10)
    assert (status.level, status.values["frames dropped"]) == (level, 10 * (30 - arriving))
    assert ("lost in transport" in status.message) == (level != "OK")


def beside_a_screen(count, every=1):
    rng = np.random.default_rng(0)
    for index in range(count):
        if index % every == 0:
            screen = cv2.resize(rng.integers(256, size=(4, 5), dtype=np.uint8), (40, 30))
        image = toy.scene(0)[0]
        image[5:35, 5:45] = screen[..., None]
        yield image


def test_a_robot_that_is_parked_beside_a_screen_stops_labelling(toy_values, workdir, tmp_path):
    (tmp_path / "parked").mkdir()
    for index, image in enumerate(beside_a_screen(150)):
        cv2.imwrite(str(tmp_path / "parked" / f"{index}.png"), image[..., ::-1])
    run_replay(ReplayRequest([tmp_path / "parked"]), workdir.root, toy_values)
    assert max(labels.id.sequence for labels in stored_frames(workdir).values()) <= 15


@pytest.mark.parametrize(("every", "share"), [(1, (0, 0.02)), (5, (0.15, 1))])
def test_objects_on_a_screen_count_ever_more_rarely_and_those_in_a_doorway_do_not(every, share):
    stillness, counted = Stillness(0.5), []
    for index, frame in enumerate(beside_a_screen(600, every)):
        left = 5 + index // every * 7 % 30
        person = Box("person", (left, 10, left + 8, 30))
        counted.append(not stillness.is_parked(frame[..., 1], [person]))
    assert share[0] < np.mean(counted[100:]) < share[1]


def test_something_that_crosses_a_fixed_view_counts_although_it_is_not_detected():
    stillness = Stillness(0.5)
    for left in range(0, 170, 3):
        frame = toy.scene(0)[0][..., 1].copy()
        frame[60:90, left : left + 10] = 0
        assert not stillness.is_parked(frame, [])


@pytest.mark.parametrize("every", [1, 10])
def test_beside_a_screen_a_change_elsewhere_or_an_object_is_still_noticed(every):
    stillness, frames = Stillness(0.5), [one[..., 1] for one in beside_a_screen(100, every)]
    assert all([stillness.is_parked(frame, []) for frame in frames][70:])
    assert not stillness.is_parked(frames[0], [Box("person", (10, 10, 20, 30))])
    frames[1][100:120, 100:120] = 0
    assert not stillness.is_parked(frames[1], [])
