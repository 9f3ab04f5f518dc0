import itertools
import runpy
import time
from pathlib import Path

import pytest

from slap_ros import SlapError
from slap_ros.cli import main
from slap_ros.core.launch_plan import CANNOT_START, SHORTAGE, Restarts, make_plan
from slap_ros.core.settings.parsing import parse_assignments, parse_frames, read_config
from slap_ros.core.settings.schema import Settings
from slap_ros.models.settings import build_settings, teacher_config

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "text",
    [
        b"threshold: 1\ngate:\n  frames: 9\n",
        b"threshold: 1.0\ngate.frames: 9\nlabeling:\n  # fuse: false\n",
        b"\xef\xbb\xbfthreshold: 1\r\ngate:\r\n  frames: 9\r\n",
        "threshold: 1\ngate: {frames: 9}".encode("utf-16"),
        b"/**:\n ros__parameters:\n  threshold: 1.\n  use_sim_time: true\n  gate.frames: 9\n",
        b"/**/detector:\n  ros__parameters: {threshold: 1}\n"
        b"slap:\n  trainer:\n    ros__parameters: {gate: {frames: 9}}\n",
    ],
)
def test_config_files_as_people_save_them_mean_the_same(tmp_path, text):
    (tmp_path / "c.yaml").write_bytes(text)
    expected = build_settings({"threshold": 1.0, "gate.frames": 9})
    assert build_settings(read_config(tmp_path / "c.yaml")) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gate: {frame: 9}", "Unknown setting 'gate.frame'. Did you mean 'gate.frames'"),
        ("gate: {confidence: 2}", "'gate.confidence' is 2"),
        ("threshold: .nan", "'threshold' is nan"),
        ("threshold: 0,5", "'threshold' is '0,5'"),
        ("device: gpu", "'device' is 'gpu'"),
        ("gate: {frames: 9}\ngate: {min_gain: 2}", "'gate' stands twice"),
        ("a: {ros__parameters: {seed: 1}}\nb: {ros__parameters: {seed: 2}}", "'seed' two values"),
        ("gate:\n\tframes: 9", "line 2"),
        ("- a", "key: value"),
        ("seed: 2027-13-45", "'seed' is '2027-13-45'"),
        ("seed: !!int one", "Cannot read"),
        ("gate: &loop {frames: *loop}", "refers to itself"),
        pytest.param("seed: " + "[" * 5000, "Cannot read", id="deep"),
        pytest.param("# long\n" * 100_000, "too large", id="long"),
        pytest.param(
            "a0: &a0 {x: 1}\n"
            + "".join(f"a{n + 1}: &a{n + 1} {{x: *a{n}, y: *a{n}}}\n" for n in range(40)),
            "aliases written out",
            id="alias bomb",
        ),
        (
            "labeling: {ignore_score: 0.9, positive_score: 0.8}",
            "'labeling.ignore_score' may not be above",
        ),
        ("gate: {min_blocks: 50, max_frames: 20}", "'gate.min_blocks' may not be above"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(SlapError, match=message):
        build_settings(read_config(tmp_path / "c.yaml"))


def test_set_takes_lists_flags_numbers_and_specs():
    words = ["classes=[person, traffic light]", "augmentation.enabled=false", "student=hf:a=b"]
    settings = build_settings(parse_assignments([*words, "training.learning_rate=1e-5"]))
    assert settings.classes == ("person", "traffic light")
    assert (settings.augmentation.enabled, settings.student) == (False, "hf:a=b")
    assert settings.training.learning_rate == 1e-5


def test_a_yolo_needs_no_prefix_and_brings_the_defaults_of_yolo_ros():
    settings = build_settings({"model": "~/my weights/best.pt", "teachers": "yolo11m.pt, hog"})
    assert settings.model == "ultralytics:~/my weights/best.pt"
    assert settings.teachers == ("ultralytics:yolo11m.pt", "hog")
    assert (settings.input_size, settings.threshold) == (640, 0.5)
    shipped = build_settings(read_config(ROOT / "config" / "slap.yaml") | {"model": "yolo11n.pt"})
    assert shipped == build_settings({"model": "yolo11n.pt"})


def test_each_teacher_labels_as_its_own_family_does_unless_that_is_set():
    def scores(values):
        settings = build_settings(values)
        return [
            teacher_config(settings, spec).positive_score for spec in ("a.pt", Settings().model)
        ]

    assert scores({}) == [0.45, 0.75]
    assert scores({"labeling.positive_score": 0.6}) == [0.6, 0.6]


def test_frames_is_a_python_slice():
    assert [parse_frames(text) for text in ("", "3:", ":-2")] == [
        slice(None),
        slice(3, None),
        slice(-2),
    ]
    with pytest.raises(SlapError, match="'5'"):
        parse_frames("5")


def test_the_shipped_config_holds_the_defaults():
    assert build_settings(read_config(ROOT / "config" / "slap.yaml")) == Settings()
    assert (
        build_settings(read_config(ROOT / "config" / "demo.yaml")).gate.min_gain
        == Settings().gate.min_gain
    )


def test_the_generated_files_are_current():
    for path, text in runpy.run_path(str(ROOT / "tools" / "reference.py"))["generated"]().items():
        assert path.read_text() == text, "run `make docs`"


def test_roles_and_sources_choose_the_nodes():
    def nodes(**arguments):
        return set(make_plan(arguments).nodes)

    robot, learner = {"detector", "visualizer"}, {"pseudo_labeler", "augmenter", "trainer"}
    assert nodes() == robot | learner
    assert nodes(learn="False") == nodes(role="robot") == robot
    assert nodes(role="learner", source="a.mp4") == learner
    assert nodes(role="robot", source="a.mp4") == robot | {"player"}


def test_several_cameras_get_names_and_each_its_depth_and_calibration():
    plan = make_plan({"image": "/a/rgb/image/compressed, rear=/b/image", "depth": "/a/d,/b/d"})
    assert plan.nodes["localizer"]["cameras"] == "a/rgb,rear"
    assert plan.remappings == {
        **{"a/rgb/image": "/a/rgb/image/compressed", "rear/image": "/b/image"},
        **{"a/rgb/depth": "/a/d", "rear/depth": "/b/d"},
        **{"a/rgb/camera_info": "/a/rgb/camera_info", "rear/camera_info": "/b/camera_info"},
    }


def test_an_argument_that_is_not_given_leaves_its_setting_to_the_config_file():
    assert {"model", "device", "learn", "promote"}.isdisjoint(make_plan({}).nodes["detector"])


def test_a_learner_that_cannot_start_does_not_take_detection_with_it():
    restarts = Restarts(make_plan({}))
    assert restarts.after_exit("trainer", CANNOT_START)[0] == "leave"
    assert restarts.after_exit("detector", CANNOT_START)[0] == "stop"


@pytest.mark.parametrize(
    ("node", "statuses", "minutes", "outcome"),
    [
        ("detector", [1, 1, 1], 0, "stop"),
        ("detector", [-4, -4, -4], 0, "stop"),
        ("trainer", [1, 1, 1], 0, "leave"),
        ("detector", [1, 1, 1], 10, "restart"),
        ("detector", [1, -11, 1, 1], 0, "restart"),
        ("detector", [-9] * 5, 0, "restart"),
        ("trainer", [SHORTAGE] * 5, 0, "restart"),
    ],
)
def test_a_node_that_fails_the_same_way_at_each_start_is_given_up(
    monkeypatch, node, statuses, minutes, outcome
):
    monkeypatch.setattr(time, "monotonic", itertools.count(0, 60 * minutes).__next__)
    restarts = Restarts(make_plan({}))
    actions = [restarts.after_exit(node, status)[0] for status in statuses]
    assert actions == ["restart"] * (len(statuses) - 1) + [outcome]


def test_rviz_follows_the_same_clock_as_the_nodes():
    assert "use_sim_time:=true" in make_plan({"use_sim_time": "true"}).rviz_arguments


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("sorce:=a", "Unknown argument 'sorce'"),
        ("loop:=maybe", "true or false"),
        ("loop=true", "NAME:=VALUE"),
        ("device:=gpu", "'device' is 'gpu'"),
        ("namespace:=my robot", "not a ROS name"),
        ("image:=/cam/left,/cam/right", "Give each camera a name"),
        ("depth:=/a,/b", "one topic for each camera"),
        ("learner:=fleet", "role:=robot"),
        ("config:=/no/such.yaml", "/no/such.yaml"),
    ],
)
def test_a_bad_launch_argument_stops_the_start(capsys, word, message):
    assert main(["launch", word]) == 2
    assert message in capsys.readouterr().err
