"""What the commands write, and what they leave alone."""

import json

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

from slap_ros.cli import detect
from slap_ros.core.subsample import subsample
from slap_ros.evaluation import coco
from slap_ros.storage.workdir import Workdir

YOLO_CLASSES = dict(enumerate(filter(None, coco._BY_ID.split(","))))


def test_a_yolos_classes_get_cocos_ids_whatever_is_added_to_them():
    ids = coco.category_ids(YOLO_CLASSES, ["head_shoulder", "person"])
    assert [ids[name] for name in ("person", "toothbrush", "head_shoulder")] == [1, 90, 91]


def test_detect_names_each_class_and_replaces_only_its_own_results(
    finished_run, slap, clip, tmp_path
):
    video, results = toy.write_video(tmp_path / "v", range(2)), tmp_path / "results.json"
    (tmp_path / "labels.json").write_text('{"images": []}')
    for output in (video, tmp_path / "labels.json"):
        before = output.read_bytes()
        assert "not an earlier" in slap("detect", finished_run, video, "--output", output, status=2)
        assert "not an earlier" in slap("models", finished_run, "--onnx", output, status=2)
        assert output.read_bytes() == before
    for source in (clip, video):
        slap("detect", finished_run, source, "--frames=:5", "--output", results)
    found = json.loads(results.read_text())
    assert {one["image_id"] for one in found} == {1, 2}
    assert {(one["category_id"], one["category_name"]) for one in found} >= {(0, "person")}


def test_detect_says_so_if_the_folder_is_no_work_folder(
    workdir, slap, clip, tmp_path, toy_values, monkeypatch, caplog
):
    monkeypatch.setattr(detect, "stored_values", lambda _: toy_values)
    slap("detect", workdir, clip, "--frames=:1", "--output", tmp_path / "results.json")
    assert f"{workdir.root} is not a work folder" in caplog.text


def test_a_source_with_no_readable_frame_is_an_error(learnt, slap, tmp_path):
    source, output = tmp_path / "broken", tmp_path / "results.json"
    source.mkdir()
    (source / "0.png").write_text("junk")
    assert "No frame of" in slap("detect", learnt, source, "--output", output, status=2)
    assert "No frame of" in slap("replay", learnt, source, "--resume", status=2)
    assert not output.exists()


@pytest.mark.parametrize("name", ["report.html", "metrics.json", "trainer/notes.txt"])
def test_a_folder_of_the_users_loses_nothing(slap, clip, tmp_path, name):
    (file := tmp_path / name).parent.mkdir(exist_ok=True)
    file.write_text("{}")
    before = {*tmp_path.rglob("*")}
    assert "would be overwritten" in slap("replay", Workdir(tmp_path), clip, status=2)
    assert ({*tmp_path.rglob("*")}, file.read_text()) == (before, "{}")


@given(st.integers(0, 300), st.integers(1, 100))
def test_thinning_gives_as_many_as_were_asked_for_evenly(total, most):
    chosen = subsample(range(total), most)
    gaps = [b - a for a, b in zip(chosen, [*chosen[1:], total], strict=False)] or [1]
    assert len({*chosen}) == min(total, most)
    assert max(gaps) - min(gaps) <= 1
