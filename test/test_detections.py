"""The `Detections` type, matching, and drawing."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slap_ros.core.association import associate, class_iou
from slap_ros.core.boxes import Box
from slap_ros.core.detections import Detections
from slap_ros.detection.tracker import Tracker
from slap_ros.models.predictor import Predictor
from slap_ros.reporting.drawing import draw

IMAGE = np.zeros((50, 80, 3), np.uint8)


def instance(x, y):
    """A box of 10 by 20 pixels that its mask fills, with a keypoint on its first pixel."""
    mask = np.zeros((1, *IMAGE.shape[:2]), bool)
    mask[0, y : y + 20, x : x + 10] = True
    found = Detections.of([Box("person", (x, y, x + 10, y + 20), 0.9)])
    return replace(found, masks=mask, keypoints=np.array([[[x + 0.5, y + 0.5, 1]]]))


@given(st.integers(0, 70), st.integers(0, 30), st.integers(-4, 4))
def test_a_rotation_keeps_box_mask_and_keypoints_on_the_same_pixels(x, y, turns):
    marked = IMAGE.copy()
    marked[y, x] = 255
    turned = instance(x, y).rotated(turns, IMAGE)
    rows, columns = np.nonzero(turned.masks[0])
    assert turned[0].xyxy == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    column, row, visible = turned.keypoints[0, 0].astype(int)
    assert (np.rot90(marked, turns)[row, column, 0], visible) == (255, 1)


def test_the_tracker_keeps_each_mask_with_its_box():
    weak, strong = instance(0, 0), instance(40, 10)
    arrays = ("xyxy", "names", "masks", "keypoints")
    both = {name: np.concatenate([vars(weak)[name], vars(strong)[name]]) for name in arrays}
    tracked = Tracker().update(Detections(scores=np.array([0.4, 0.9]), **both), 0.5)
    assert list(tracked) == [replace(strong[0], track=1)]
    assert np.array_equal(tracked.masks, strong.masks)
    assert np.array_equal(tracked.keypoints, strong.keypoints)


@given(st.integers(0, 10**6), st.floats(0.1, 0.9))
def test_matching_is_one_to_one_within_a_class_and_leaves_no_pair_over(seed, min_iou):
    rng = np.random.default_rng(seed)
    first, second = (
        [Box(str(rng.integers(2)), (x, 0, x + 20, 20)) for x in rng.uniform(0, 40, rng.integers(9))]
        for _ in range(2)
    )
    pairs, fits = associate(first, second, min_iou), class_iou(first, second) >= min_iou
    assert len({*pairs.values()}) == len(pairs)
    assert all(fits[pair] for pair in pairs.items())
    assert not np.delete(np.delete(fits, [*pairs], 0), [*pairs.values()], 1).any()


@pytest.mark.parametrize(
    ("wanted", "shifted", "names"),
    [
        ({"head_shoulder"}, "head_shoulder", ["head_shoulder"]),
        ({"head_shoulder", "Person"}, "Person", ["Person", "head_shoulder"]),
    ],
)
def test_a_derived_head_has_its_persons_shifted_score(wanted, shifted, names):
    predictor = Predictor(None, {0: "Person"}, frozenset(wanted), 64, score_shifts={shifted: 1.5})
    found = predictor.decode(IMAGE, np.float32([[0.1, 0.1, 0.3, 0.9]]), np.float32([[0.3]]), 0.5)
    assert found.names.tolist() == names
    assert found.scores == pytest.approx(0.658, abs=0.001)


def test_a_caption_at_the_edge_is_drawn_whole():
    image = np.zeros((480, 640, 3), np.uint8)

    def caption_pixels(x, y):
        boxes = [Box("person", (x, y, x + 10, y + 90))]
        return (draw(image, boxes) != draw(image, boxes, captions=False)).any(2).sum()

    assert caption_pixels(628, 0) == pytest.approx(caption_pixels(300, 200), rel=0.15)
