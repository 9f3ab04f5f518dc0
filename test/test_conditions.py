"""The road and weather conditions: learning, recordings, the node, and what it feeds the loop."""

import itertools
import json
import shutil
import signal
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
import toy
import transformers
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from frames import labelled
from ros import await_more, image_message, wait_for
from sensor_msgs.msg import Image
from slap_msgs.msg import Sample
from vision_msgs.msg import Classification

from slap_ros import SlapError
from slap_ros.augmentation.effects import EFFECTS
from slap_ros.augmentation.memory import ReplayMemory
from slap_ros.augmentation.policy import effect_shares
from slap_ros.cli import main
from slap_ros.cli.conditions import _turns
from slap_ros.conditions.cameras import CameraFrame
from slap_ros.conditions.classifier import Classifier
from slap_ros.conditions.embedding import Embedder
from slap_ros.conditions.ensemble import Dataset, Ensemble
from slap_ros.conditions.examples import list_examples
from slap_ros.conditions.stage import ConditionStage
from slap_ros.core.messages import Times
from slap_ros.core.settings.sections import AugmentationSettings
from slap_ros.models.settings import build_settings
from slap_ros.replay.run import ReplayRequest, run_replay
from slap_ros.sources.source import Frame, Source
from slap_ros.storage.embeddings import PairMemory
from slap_ros.storage.files import read_json

TINTS = {"dry": (0.7, 0.7, 0.7), "wet": (0.95, 1.15, 1.3), "snow": (1.6, 1.6, 1.6)}


def picture(name, index):
    image = toy.scene(index)[0]
    ground = np.ptp(image, axis=2, keepdims=True) < 60
    return np.where(ground, image * TINTS[name], image).clip(0, 255).astype(np.uint8)


def write(folder, names):
    folder.mkdir(parents=True)
    for index, name in enumerate(names):
        cv2.imwrite(str(folder / f"{index}.png"), picture(name, 7 * index)[..., ::-1])
    return folder


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    """Example images, and a small DINOv2 with random weights, which tells tints apart."""
    root = tmp_path_factory.mktemp("conditions")
    for name in TINTS:
        write(root / "examples" / name, [name] * 4)
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, patch_size=28
    )
    transformers.Dinov2Model(config).save_pretrained(root / "model")
    return {"conditions.examples": str(root / "examples"), "conditions.model": str(root / "model")}


def clouds(count, rng, classes=(0, 1, 2)):
    """Two views' embeddings, whose noise is independent."""
    labels = np.resize(classes, count)
    centres = np.random.default_rng(9).normal(0, 0.42, (2, 3, 64))
    return centres[:, labels] + rng.normal(size=(2, count, 64)), labels


def trained(method, classes=(0, 1, 2)):
    rng = np.random.default_rng(0)
    model = Classifier(*clouds(12, rng), clouds(400, rng, classes)[0], method, 0)
    unseen, truth = clouds(900, rng)
    probabilities = model.probabilities(unseen, (0, 1))
    return np.mean(probabilities.argmax(1) == truth), probabilities.max(1).mean()


@pytest.mark.parametrize("method", ["cotraining", "meta"])
def test_unlabelled_pairs_raise_the_accuracy_and_it_is_not_too_sure(method):
    accuracy, confidence = trained(method)
    assert 1 - accuracy < (1 - trained("supervised")[0]) / 2
    assert confidence < accuracy + 0.02


def test_weeks_of_one_condition_do_not_swallow_the_others():
    assert trained("cotraining", classes=(0,))[0] >= trained("supervised")[0] - 0.01


def test_a_member_of_the_batched_ensemble_learns_as_it_would_alone():
    together, alone = Ensemble(2, 8, 3), Ensemble(1, 8, 3, members=1)
    for ours, theirs in zip(alone.weights, together.weights, strict=True):
        ours.data.copy_(theirs[1:, 7:8])
    inputs, labels = torch.randn(2, 30, 8), torch.randint(3, (30,))
    for model, seen in ((together, inputs), (alone, inputs[1:])):
        for _ in range(10):
            model.step(model.gradients(model.losses(*Dataset(seen, labels, torch.ones(30)))))
    assert torch.allclose(
        together.probabilities(inputs)[1, 7], alone.probabilities(inputs[1:])[0, 0], atol=1e-4
    )


def test_the_real_dinov2_sees_a_condition_through_a_change_of_scene():
    embed = Embedder("facebook/dinov2-small", "cpu")
    sharp, other, foggy = (toy.scene(0)[0], toy.scene(9)[0], cv2.blur(toy.scene(0)[0], (25, 25)))
    sharp, other, foggy = (embed(one).astype(float) for one in (sharp, other, foggy))
    assert np.linalg.norm(sharp - other) < np.linalg.norm(sharp - foggy)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda root: (root / "ice").mkdir(), "ice holds no image"),
        (lambda root: [shutil.rmtree(root / n) for n in ("wet", "snow")], "It has only 'dry'"),
        (lambda root: shutil.copytree(root / "dry", root / "Dry"), "two folders"),
        (lambda root: shutil.copytree(root / "dry", root / "ice" / "1"), "for camera 2"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_a_fault_in_the_examples_is_named(given, tmp_path, change, cause):
    change(root := shutil.copytree(given["conditions.examples"], tmp_path / "examples"))
    with pytest.raises(SlapError, match=cause):
        list_examples(root, 2)


def test_slap_conditions_names_each_pair_and_says_what_it_skipped(given, tmp_path, caplog, capsys):
    examples = shutil.copytree(given["conditions.examples"], tmp_path / "examples")
    for name in ("notes.txt", "broken.jpg", ".DS_Store", "Thumbs.db"):
        (examples / "dry" / name).write_text("no image")
    names = [*TINTS] * 8
    left, right = (write(tmp_path / side, names) for side in ("left", "right"))
    cv2.imwrite(str(right / "4.png"), np.zeros((48, 64), np.uint8))
    words = [f"--examples={examples}", f"--workdir={tmp_path}/work", f"--output={tmp_path}/o.json"]
    words += [f"--set=conditions.model={given['conditions.model']}"]
    assert main(["conditions", str(left), str(right), *words]) == 0
    results = json.loads((tmp_path / "o.json").read_text())
    assert [one["condition"] for one in results] == names
    assert (results[4]["frames"], results[4]["faults"]) == ([5, 5], ["", "covered"])
    assert "Camera 2 was covered in 1" in capsys.readouterr().out
    assert [("notes.txt" in m, "broken.jpg" in m) for m in caplog.messages] == [(1, 0), (0, 1)]

    (right / "0.png").unlink()
    assert main(["conditions", str(left), str(right), *words]) == 2
    assert "has 24" in capsys.readouterr().err


class Timed(Source):
    def __init__(self, stamps):
        super().__init__(None, len(stamps))
        self._stamps = stamps

    def _all_frames(self):
        return (Frame(n, stamp, stamp, None) for n, stamp in enumerate(self._stamps, 1))


@pytest.mark.parametrize(("gap", "second"), [(0.005, [2, None]), (150, [2, 2])])
def test_recordings_pair_by_stamp_within_the_allowed_gap(gap, second):
    settings = build_settings({"conditions.max_gap": gap})
    turns = _turns([Timed([0, 600]), Timed([0.002, 700])], settings)
    assert [positions for _, positions in turns[:2]] == [[1, 1], second]


@pytest.mark.parametrize("fault", ["silent", "covered", "frozen"])
def test_with_one_bad_camera_it_answers_from_the_other_and_learns_nothing(given, workdir, fault):
    stage, noise = ConditionStage(build_settings(given), workdir, 2), np.random.default_rng(0)
    for index in range(3):
        dark = noise.integers(4, size=(48, 64, 3), dtype=np.uint8)
        bad = {
            "covered": CameraFrame(dark, index),
            "frozen": CameraFrame(picture("snow", 0), index),
        }.get(fault)
        observation = stage.see([CameraFrame(picture("wet", index), index), bad], index)
    stage.remember(observation, Times(1.0, 1.0))
    assert (observation.faults, next(iter(stage.read(observation))), len(stage.pairs)) == (
        ["", fault],
        "wet",
        0,
    )


def test_a_lone_frozen_camera_is_believed_for_a_minute_and_embedded_once(
    given, workdir, monkeypatch
):
    ConditionStage(build_settings(given), workdir, 1).close()
    calls, forward = [], Embedder.forward
    monkeypatch.setattr(Embedder, "forward", lambda *a: calls.append(1) or forward(*a))
    stage = ConditionStage(build_settings(given), workdir, 1)
    answers = [
        stage.read(stage.see([CameraFrame(picture("wet", 0), t)], t)) for t in (0, 1, 2, 59, 61)
    ]
    assert ([*map(bool, answers)], len(calls)) == ([True] * 4 + [False], 1)


def test_the_pairs_are_bounded_keep_a_rare_condition_survive_a_restart_and_are_forgotten(workdir):
    workdir.claim(workdir.condition_monitor).release()
    path, rng = workdir.condition_monitor / f"pairs-{'0' * 12}-2.npy", np.random.default_rng(0)
    memory, pairs = PairMemory(path, (2, 16), 20, False), rng.normal(size=(60, 2, 16))
    for index, pair in enumerate(pairs):
        assert memory.add(pair, int(index == 0), Times(index, 1e9, stored=1 + index))
    assert not memory.add(pairs[-1], 0, Times(99, 1e9, stored=99))
    kept = PairMemory(path, (2, 16), 30, False).embeddings
    assert kept.shape == (2, 20, 16)
    assert np.isclose(kept[0], pairs[0, 0], atol=0.01).all(1).any()
    assert main(["forget", f"--workdir={workdir.root}", "--between", "50", "70"]) == 0
    assert len(PairMemory(path, (2, 16), 30, False)) == 10


def test_a_rare_condition_is_drawn_more_and_its_effect_gives_way_once_it_is_common(tmp_path):
    memory = ReplayMemory(tmp_path, AugmentationSettings(), np.random.default_rng(0))
    for index, frame in enumerate(map(labelled, range(18))):
        condition = "dry" if index > 1 else "snow"
        memory.store.add(replace(frame, labels=replace(frame.labels, condition=condition)))
    drawn = Counter(memory.store.labels[key].condition for key in memory.draw(400))
    assert drawn["snow"] / 2 > 2 * drawn["dry"] / 16
    snow = EFFECTS.index("snow")
    assert effect_shares({"Snowy road": 9, "dry": 1})[snow] < effect_shares({"dry": 9})[snow] / 2


def test_a_replay_splits_its_results_by_condition(given, toy_values, workdir, tmp_path):
    source = write(tmp_path / "drive", ["dry"] * 20 + ["wet"] * 10)
    values = toy_values | given | {"conditions.period": 0.1, "training.views_per_frame": 1}
    run_replay(ReplayRequest([source]), workdir.root, values)
    table = read_json(workdir.root / "metrics.json")["conditions"]
    assert table["dry"]["held_out_frames"] == 4
    assert table["dry"]["training_frames"] > table["wet"]["training_frames"] > 0
    assert "by road or weather condition" in workdir.report.read_text()


def test_of_two_real_cameras_one_stops(rig, given):
    answers, samples = rig.listen(Classification, "condition"), rig.listen(Sample, "samples")
    reports, indices = rig.listen(DiagnosticArray, "/diagnostics"), itertools.count()
    cameras = [rig.node.create_publisher(Image, f"/{name}/image", 5) for name in ("front", "rear")]
    now = {"name": "dry", "cameras": cameras}

    def publish():
        index = next(indices)
        for number, camera in enumerate(now["cameras"]):
            camera.publish(image_message(picture(now["name"], index + 50 * number), index))

    def status():
        ours = [s for report in list(reports) for s in report.status if "condition" in s.name]
        return ours[-1] if ours else DiagnosticStatus()

    def pairs():
        return int({one.key: one.value for one in status().values}.get("pairs remembered", 0))

    rig.repeat(publish, 0.05)
    settings = {"conditions.period": 0.2, "conditions.model": given["conditions.model"]}
    words = ["image:=/front/image,/rear/image", f"conditions:={given['conditions.examples']}"]
    launch = rig.launch(*words, "role:=robot", settings=settings)
    wait_for(lambda: status().message == "Answering." and pairs())
    results = answers[-1].results
    assert (results[0].class_id, len(results)) == ("dry", 3)
    assert sum(one.score for one in results) == pytest.approx(1)
    wait_for(lambda: samples and samples[-1].condition == "dry")

    now["cameras"] = cameras[:1]
    wait_for(lambda: "/rear/image: The camera has been silent" in status().message)
    assert status().level == DiagnosticStatus.WARN
    assert "from /front/image alone" in status().message
    before, now["name"] = pairs(), "snow"
    wait_for(lambda: answers[-1].results[0].class_id == "snow")
    await_more(reports, 4)
    assert pairs() == before

    launch.send_signal(signal.SIGINT)
    launch.wait(30)
    rig.launch(*words, "learn:=false", settings=settings)
    wait_for(lambda: f"with {before} pairs" in rig.log)
