import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest
from cameras import compressed, raw

from slap_ros import SlapError
from slap_ros.core.boxes import Box
from slap_ros.detection.depth import CameraModel, locate
from slap_ros.sources.depth import decode_depth

CAMERA = CameraModel(
    (640, 480), np.array([[500, 0, 319.5], [0, 500, 239.5], [0, 0, 1]]), np.zeros(5)
)
BOX = Box("crate", (420, 140, 520, 340))  # at 2 m: 0.4 m by 0.8 m, and 0.6 m to the right


def room(size=(640, 480)):
    depth = np.full((480, 640), 5, np.float32)
    depth[150:330, 430:510] = 2
    return cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST)


def as_compressed_depth(pixels, encoding, *quantization):
    message = compressed(pixels, ".png", f"{encoding}; compressedDepth png")
    message.data = struct.pack("<iff", 0, *quantization) + message.data.tobytes()
    return message


def with_holes(depth, hole):
    return np.where(np.random.default_rng(0).random(depth.shape) < 0.7, hole, depth)


@pytest.mark.parametrize(
    "message",
    [
        raw(room(), "32FC1"),
        raw(room(), "32FC1", pad=4, big=True),
        raw((room() * 1000).astype(np.uint16), "16UC1"),
        raw((room((160, 120)) * 1000).astype(np.uint16), "mono16", big=True),
        raw(room((1280, 960)), "32FC1"),
        raw(with_holes(room(), np.nan).astype(np.float32), "32FC1"),
        raw(with_holes(room(), np.inf).astype(np.float32), "32FC1"),
        raw(with_holes(room() * 1000, 0).astype(np.uint16), "16UC1"),
        as_compressed_depth((room() * 1000).astype(np.uint16), "16UC1", 0, 0),
        as_compressed_depth(
            (10100 / room() - 1009).round().astype(np.uint16), "32FC1", 10100, -1009
        ),
    ],
)
def test_a_crate_before_a_wall_is_placed_alike_from_every_kind_of_depth(message):
    box_3d = locate(BOX, decode_depth(message), CAMERA)
    assert box_3d.centre == pytest.approx((0.6, 0, 2), abs=0.01)
    assert box_3d.size == pytest.approx((0.4, 0.8, 0.01), abs=0.01)


def test_a_box_on_a_hole_has_no_place_and_a_hole_in_its_middle_does_no_harm():
    depth = room()
    depth[185:295, 440:500] = 0
    assert locate(BOX, depth, CAMERA).centre[2] == pytest.approx(2)
    depth[:, 400:] = 0
    assert locate(BOX, depth, CAMERA) is None


def test_the_lens_distortion_is_taken_out():
    camera = replace(CAMERA, distortion=np.array([-0.3, 0.1, 0, 0, 0]))
    edges = np.array([[0.9, 0, 2], [1.1, 0, 2]])
    seen = (
        cv2.projectPoints(edges, np.zeros(3), np.zeros(3), camera.matrix, camera.distortion)[0]
        + 0.5
    )
    box = Box("pole", (seen[0, 0, 0], 200, seen[1, 0, 0], 280))
    assert locate(box, np.full((480, 640), 2.0), camera).centre[0] == pytest.approx(1, abs=0.005)


def test_depth_or_a_calibration_of_another_view_is_refused():
    with pytest.raises(SlapError, match="registered"):
        CAMERA.check([BOX], room((848, 480)))
    with pytest.raises(SlapError, match="not for the colour image"):
        replace(CAMERA, size=(320, 240)).check([BOX], room())
    with pytest.raises(SlapError, match="millimetres"):
        decode_depth(raw(np.ones((4, 4), np.uint8), "mono8"))
