"""Teachers in a scene that is foreign to them: views, and thresholds that adapt."""

import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

from slap_ros.core.boxes import Box, positives
from slap_ros.core.detections import Detections
from slap_ros.core.teacher_views import QUARTER_TURNS, VIEWS, apply_view, undo_view
from slap_ros.labeling.teachers.box_voter import BoxVoter
from slap_ros.labeling.teachers.committee import Committee
from slap_ros.labeling.teachers.domain import MIN_THRESHOLD, Domain
from slap_ros.labeling.teachers.scene import Scene
from slap_ros.models.adapters.family import TeacherConfig, TeacherPass
from slap_ros.models.predictor import Predictor


@given(st.sampled_from(["", *QUARTER_TURNS]), st.integers(0, 60), st.integers(0, 30))
def test_a_box_found_in_a_turned_view_comes_back_to_its_place(view, x, y):
    image = np.zeros((50, 80, 3), np.uint8)
    image[y : y + 20, x : x + 10] = 255

    def bright_part(shown):
        rows, columns = np.nonzero(shown[..., 0])
        return [Box("a", (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1))]

    shown = apply_view(image, view)
    assert undo_view(Detections.of(bright_part(shown)), shown, view)[0].xyxy == (
        x,
        y,
        x + 10,
        y + 20,
    )


def domain_after(scores, frames=30):
    """`scores` are those of the one box that each view shows."""
    domain = Domain()
    for _ in range(frames):
        domain.choose_view(lambda view: [Box("a", (0, 0, 9, 9), scores.get(view, 0))])
    return domain


@pytest.mark.parametrize(
    ("scores", "view", "is_foreign"),
    [
        (dict.fromkeys(VIEWS, 0.8), "", False),
        ({"": 0.8, "equalised": 0.9}, "equalised", False),
        ({"": 0.3, "inverted": 0.6}, "inverted", True),
        ({"": 0.5, "turned left": 0.7}, "", False),
        ({"": 0.3, "turned left": 0.9}, "turned left", True),
        ({"inverted": 0.05}, "", False),
    ],
)
def test_a_view_is_used_only_where_the_teacher_clearly_sees_more(scores, view, is_foreign):
    domain = domain_after(scores)
    assert (domain.view, domain.is_foreign) == (view, is_foreign)


def test_a_threshold_falls_with_the_teachers_scores_only_in_a_foreign_scene_and_not_without_end():
    def threshold(domain, top):
        return domain.threshold("model", f"class with {top}", [top, 0.01], 0.45)

    known, foreign = domain_after({"": 0.3}), domain_after({"inverted": 0.6})
    assert threshold(known, 0.3) == threshold(foreign, 0.9) == 0.45
    assert MIN_THRESHOLD < threshold(foreign, 0.4) < threshold(foreign, 0.6) < 0.45
    assert threshold(foreign, 0.02) == MIN_THRESHOLD


def test_a_long_stretch_without_the_class_does_not_drag_its_threshold_down():
    domain = domain_after({"inverted": 0.6})
    with_people = [domain.threshold("model", "person", [0.5], 0.45) for _ in range(30)]
    without = [domain.threshold("model", "person", [0.08], 0.45) for _ in range(150)]
    assert without[-1] == with_people[-1] > 0.08


def test_a_faint_box_of_an_odd_size_is_no_label_but_a_sure_one_is():
    def labels(side, score):
        boxes = np.float32([[0, 0, side, side]])
        engine = lambda image: (boxes, np.float32([[score]]))  # noqa: E731
        predictor = Predictor(engine, {0: "person"}, frozenset({"person"}), 100)
        teaching = TeacherConfig(100, (TeacherPass(1.0),), 0.45, 0.15)
        voter = BoxVoter("model", predictor, teaching, frozenset({"person"}))
        return [box.ignore for box in Committee([voter]).label(Scene(image, domain=domain))]

    image, domain = toy.scene(0)[0], domain_after({"inverted": 0.6})
    assert [labels(side, 0.2) for side in np.linspace(0.1, 0.15, 25)] == [[False]] * 25
    assert (labels(0.6, 0.2), labels(0.6, 0.5), labels(0.18, 0.2)) == ([True], [False], [False])


def dark_square(image):
    """An engine that knows one thing: a dark square in the middle."""
    middle = image[len(image) // 2, image.shape[1] // 2].mean()
    return np.float32([[0.4, 0.4, 0.6, 0.6]]), np.float32([[0.9 if middle < 90 else 0.0]])


@pytest.mark.parametrize(
    ("colour", "tries_views", "view", "found"),
    [
        ((230, 230, 230), True, "inverted", 1),
        ((230,) * 3, False, "", 0),
        ((255, 255, 90), True, "", 0),
    ],
)
def test_a_warm_object_is_labelled_through_the_inverted_view_but_only_in_grey(
    colour, tries_views, view, found
):
    image = np.full((100, 100, 3), 120, np.uint8)
    image[40:60, 40:60] = colour
    predictor = Predictor(dark_square, {0: "person"}, frozenset({"person"}), 100)
    committee = Committee(
        [BoxVoter("model", predictor, TeacherConfig(100))], tries_views=tries_views
    )
    scene = Scene(image)
    assert (len(positives(committee.label(scene))), scene.domain.view) == (found, view)
