import json
import re
import shutil

import numpy as np
import pytest
import toy
from pycocotools.coco import COCO

from slap_ros.cli import main
from slap_ros.core.association import class_iou
from slap_ros.core.boxes import Box
from slap_ros.core.settings.schema import Settings
from slap_ros.detection.serving import ModelServer
from slap_ros.detection.stored_versions import stored_predictor
from slap_ros.evaluation import coco
from slap_ros.models.settings import build_settings
from slap_ros.replay import run as run_module
from slap_ros.storage.frames import stored_frames
from slap_ros.storage.versions import ModelStore
from slap_ros.storage.workdir import Workdir

UNSEEN = range(300, 400, 5)


def metrics(workdir):
    return json.loads((workdir.root / "metrics.json").read_text())


def true_ap(predictor):
    scenes = {index: toy.scene(index) for index in UNSEEN}
    found = {index: predictor.detect(image) for index, (image, _) in scenes.items()}
    return coco.summarise(coco.evaluate({i: s[1] for i, s in scenes.items()}, found))["ap"]


@pytest.fixture
def replay(toy_values):
    options = [word for key, value in toy_values.items() for word in ("--set", f"{key}={value}")]
    return lambda workdir, *words: main(
        ["replay", "--workdir", str(workdir.root), *options, *map(str, words)]
    )


@pytest.fixture
def labels_file(tmp_path):
    boxes = [(index + 1, box) for index in range(130) for box in toy.scene(index)[1]]
    ids = {name: number for number, name in toy.CLASSES.items()}
    data = {
        "images": [{"id": index + 1} for index in range(130)],
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
        "annotations": [coco.annotation(b, n, i, ids[b.name]) for n, (i, b) in enumerate(boxes)],
    }
    path = tmp_path / "labels.json"
    path.write_text(json.dumps(data))
    return path


def test_the_serving_version_is_truly_better_on_unseen_frames(finished_run):
    (_, zero), (number, serving) = stored_predictor(finished_run, 0), stored_predictor(finished_run)
    assert number > 0
    assert true_ap(serving) > true_ap(zero) + 20


def test_the_same_seed_gives_the_same_run_and_labels_only_add_scores(
    finished_run, replay, workdir, clip, labels_file
):
    assert replay(workdir, clip, "--frames", "0:100", "--labels", labels_file) == 0
    again = metrics(workdir)
    truth = again.pop("true_ap")
    assert again | {"summary": ""} == metrics(finished_run) | {"summary": ""}
    first, second = (
        ModelStore(one.detector).manifest(again["serving_version"])
        for one in (finished_run, workdir)
    )
    assert first.files == second.files
    assert (truth["frames"], truth["includes_learnt_frames"]) == (30, False)
    assert truth["models"]["version_0"]["ap"] < truth["models"]["serving"]["ap"]
    assert "True AP" in (workdir.root / "report.html").read_text()


def test_another_seed_gives_another_run(finished_run, replay, workdir, clip):
    replay(workdir, clip, "--frames", "0:20", "--seed", "1")
    assert metrics(workdir)["losses"][:5] != metrics(finished_run)["losses"][:5]


def test_the_report_is_one_file_with_every_decision(finished_run):
    page = (finished_run.root / "report.html").read_text()
    sources = re.findall(r'(?:src|href)="([^"]*)', page)
    assert len(sources) > 10
    assert all(source.startswith("data:image/") for source in sources)
    decisions = metrics(finished_run)["decisions"]
    assert page.count('class="accepted"') + page.count('class="refused"') == len(decisions) > 0


def test_a_folder_name_stays_text_in_the_report(replay, tmp_path, clip):
    workdir = Workdir(tmp_path / "<script>x")
    replay(workdir, clip, "--frames", "0:2")
    assert "<script>" not in (workdir.root / "report.html").read_text()


def test_a_folder_that_holds_a_run_needs_resume(replay, learnt, clip, capsys):
    before = metrics(learnt)
    assert replay(learnt, clip) == 2
    assert "--resume" in capsys.readouterr().err
    assert main(["replay", str(clip), "--workdir", str(learnt.root), "--resume"]) == 0
    after = metrics(learnt)
    assert after["frames"]["samples"] == 130
    assert after["steps"] > before["steps"]
    assert after["decisions"][: len(before["decisions"])] == before["decisions"]


def test_frames_that_an_earlier_call_learnt_are_not_scored_as_unseen(
    replay, learnt, clip, labels_file, tmp_path
):
    (link := tmp_path / "link").symlink_to(clip)
    assert replay(learnt, link, "--resume", "--frames", "100:105", "--labels", labels_file) == 0
    assert metrics(learnt)["true_ap"]["frames"] == 25


def test_the_report_can_be_on_another_recording(replay, workdir, clip, labels_file, tmp_path):
    other = toy.write_frames(tmp_path / "other", range(200, 203))
    assert replay(workdir, other, "--eval-source", clip, "--labels", labels_file) == 0
    assert (metrics(workdir)["true_ap"]["frames"], metrics(workdir)["agreement_frames"]) == (130, 8)


def test_an_interrupted_replay_resumes_where_it_stopped(replay, workdir, clip, monkeypatch):
    def interrupt(bar):
        seen.append(bar)
        if len(seen) == 15:
            raise KeyboardInterrupt

    seen = []
    with monkeypatch.context() as patch:
        patch.setattr(run_module.tqdm, "update", interrupt)
        assert replay(workdir, clip, "--frames", "0:30") == 130
    assert replay(workdir, clip, "--frames", "0:30", "--resume") == 0
    assert metrics(workdir)["frames"]["samples"] == 30


def test_a_run_that_could_not_start_leaves_the_folder_usable(replay, workdir, clip, capsys):
    assert replay(workdir, clip, "--set", "classes=[palet]") == 2
    assert "Did you mean 'pallet'" in capsys.readouterr().err
    assert replay(workdir, clip, "--frames", "0:2", "--set", "classes=[Pallet]") == 0
    assert {b.name for one in stored_frames(workdir).values() for b in one.boxes} == {"pallet"}


def test_a_work_folder_of_another_model_is_refused(replay, learnt, clip, capsys):
    assert replay(learnt, clip, "--resume", "--set", "model=python:toy.Toy") == 2
    assert "was made with model=" in capsys.readouterr().err


def test_a_work_folder_keeps_the_input_size_that_it_was_made_with(toy_values, workdir, clip):
    ModelServer(build_settings(toy_values), workdir, None).close()
    values = {key: value for key, value in toy_values.items() if key != "input_size"}
    run_module.run_replay(run_module.ReplayRequest([clip], frames=slice(2)), workdir.root, values)
    assert metrics(workdir)["settings"]["input_size"] == toy_values["input_size"]


def test_a_resumed_run_takes_its_input_size_from_its_versions(learnt, clip, toy_values):
    path = learnt.detector / "settings.json"
    stored = json.loads(path.read_text())
    del stored["given"]["input_size"]  # as when it equals the general default, and not its family's
    path.write_text(json.dumps(stored))
    run_module.run_replay(
        run_module.ReplayRequest([clip], frames=slice(100)), learnt.root, {}, True
    )
    assert metrics(learnt)["settings"]["input_size"] == toy_values["input_size"]


def test_a_parked_robot_adds_nothing(replay, workdir, tmp_path, clip):
    (tmp_path / "parked").mkdir()
    for index in range(40):
        shutil.copy(clip / "0.png", tmp_path / "parked" / f"{index}.png")
    replay(workdir, tmp_path / "parked")
    assert len(stored_frames(workdir)) == 1
    assert metrics(workdir)["steps"] == 0


def test_behind_a_lens_cap_nothing_is_learnt_and_it_says_so(replay, workdir, tmp_path, caplog):
    rng = np.random.default_rng(0)
    (tmp_path / "covered").mkdir()
    for index in range(30):
        image = rng.poisson(3, (144, 192, 3)).astype(np.uint8)
        toy.cv2.imwrite(str(tmp_path / "covered" / f"{index}.png"), image)
    assert replay(workdir, tmp_path / "covered") == 0
    result = metrics(workdir)
    assert (result["steps"], result["serving_version"], stored_frames(workdir)) == (0, 0, {})
    assert result["frames"]["blank"] >= 10
    assert "taught nothing" in result["summary"]
    assert "nothing is learnt" in caplog.text


def test_a_short_recording_gets_a_verdict_or_the_reason_why_not(replay, tmp_path, clip, caplog):
    caplog.set_level("INFO")
    enough, short = Workdir(tmp_path / "ten seconds"), Workdir(tmp_path / "three")
    period = f"labeling.block_seconds={Settings().labeling.block_seconds}"
    replay(enough, clip, "--frames", "0:50", "--set", period)
    assert "blocks)" in metrics(enough)["decisions"][0]["reason"]
    assert "too little footage" not in caplog.text
    replay(short, clip, "--frames", "0:15", "--set", period)
    for text in (caplog.text, metrics(short)["summary"], short.report.read_text()):
        assert "too little footage" in text


def test_a_frame_that_does_not_decode_is_counted_and_skipped(replay, workdir, tmp_path):
    folder = toy.write_frames(tmp_path / "frames", range(4))
    (folder / "2.png").write_bytes(b"not a picture")
    assert replay(workdir, folder) == 0
    assert (
        metrics(workdir)["frames"] | {"undecodable": 1, "samples": 3} == metrics(workdir)["frames"]
    )


def test_export_is_a_coco_data_set_whose_boxes_lie_on_the_objects(finished_run, tmp_path):
    output = tmp_path / "export"
    words = ["export", "--workdir", str(finished_run.root), "--output", str(output)]
    assert main(words) == 0
    data = COCO(output / "labels.json")
    assert len(data.imgs) == len(stored_frames(finished_run))
    overlaps = []
    for one in data.anns.values():
        image = data.imgs[one["image_id"]]
        assert (output / "images" / image["file_name"]).exists()
        x, y, w, h = one["bbox"]
        box = Box(data.cats[one["category_id"]]["name"], (x, y, x + w, y + h))
        if not one["iscrowd"]:
            overlaps.append(class_iou([box], toy.scene(image["frame"] - 1)[1]).max())
    assert np.mean(overlaps) > 0.8
    assert main(words) == 2  # it overwrites nothing


def test_detect_writes_coco_results_by_position_and_leaves_the_folder_alone(
    finished_run, clip, tmp_path
):
    def snapshot():
        return {path: path.stat().st_mtime_ns for path in finished_run.root.rglob("*")}

    before, output = snapshot(), tmp_path / "results.json"
    words = ["detect", str(clip), "--workdir", str(finished_run.root), "--output", str(output)]
    assert main([*words, "--frames=-3:"]) == 0
    results = json.loads(output.read_text())
    assert {one["image_id"] for one in results} == {128, 129, 130}
    best = max((one for one in results if one["image_id"] == 130), key=lambda one: one["score"])
    assert any(np.allclose(best["bbox"], box.xywh, atol=4) for box in toy.scene(129)[1])
    assert snapshot() == before
    assert main([*words, "--version", "99"]) == 2
    assert json.loads(output.read_text()) == results


def test_compare_names_the_settings_that_differ_and_scores_each_class(
    finished_run, replay, workdir, clip, capsys
):
    replay(workdir, clip, "--frames", "0:10", "--set", "augmentation.enabled=false")
    capsys.readouterr()
    assert main(["compare", str(finished_run.root), str(workdir.root)]) == 0
    text = capsys.readouterr().out
    assert re.search(r"augmentation.enabled +\| True +\| False", text)
    assert "threshold" not in text
    zero, taught, untaught = map(float, re.search(r"\| pallet .*", text)[0].split("|")[3:6])
    assert taught > zero == untaught
