"""Students and teachers that are not the model itself, and INT8, through whole replays."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import nncf
import numpy as np
import pytest
import torch
import toy
from frames import labelled

from slap_ros import SlapError
from slap_ros.cli import main
from slap_ros.core.settings.parsing import read_config
from slap_ros.detection.serving import ModelServer
from slap_ros.detection.stored_settings import stored_settings
from slap_ros.detection.stored_versions import stored_predictor, stored_version
from slap_ros.evaluation.evaluator import Evaluator
from slap_ros.labeling.teachers.factory import load_committee
from slap_ros.labeling.teachers.scene import Scene
from slap_ros.models.export import load_weights
from slap_ros.models.runtime.int8 import to_int8
from slap_ros.models.settings import build_settings, non_default_values
from slap_ros.replay.run import ReplayRequest, run_replay
from slap_ros.storage import journal
from slap_ros.storage.detector_state import ServingState
from slap_ros.storage.frames import FrameStore
from slap_ros.storage.trainer_state import decision_log
from slap_ros.storage.versions import ModelStore
from slap_ros.storage.workdir import Workdir
from slap_ros.training import quantizer
from slap_ros.training.gate import Gate
from slap_ros.training.stage import TrainerStage

LEAN = {
    "student": "lean:resnet18",
    "engine": "auto",
    "classes": ["pallet"],
    "augmentation.crop": 0.8,
    "training.views_per_frame": 25,
    "gate.every_steps": 300,
}


@pytest.fixture(scope="module")
def lean_run(tmp_path_factory, toy_values, clip):
    folder = tmp_path_factory.mktemp("lean") / "work"
    run_replay(ReplayRequest([clip], frames=slice(0, 80)), folder, toy_values | LEAN)
    return Workdir(folder)


@pytest.fixture
def lean(lean_run, tmp_path):
    return Workdir(shutil.copytree(lean_run.root, tmp_path / "lean"))


def test_a_lean_student_takes_over_in_int8_under_the_models_own_class_ids(lean_run, clip, tmp_path):
    manifest = ModelStore(lean_run.detector).manifest(ServingState.read(lean_run).version)
    assert (manifest.spec, manifest.classes) == ("lean:resnet18", {0: "pallet"})
    assert set(manifest.files) == {"weights.safetensors", "int8.xml", "int8.bin"}
    output = tmp_path / "boxes.json"
    main(["detect", str(clip), "--frames=-1:", f"--workdir={lean_run.root}", f"--output={output}"])
    best = json.loads(output.read_text())[0]
    assert best["category_id"] == 1
    assert np.allclose(best["bbox"], toy.scene(129)[1][1].xywh, atol=4)


def test_version_0_is_gated_in_int8_and_the_detector_gets_that_artefact(lean_run):
    first = journal.read(decision_log(lean_run))[0]
    assert (first["version"], first["outcome"]) == (0, "quantized")
    assert {"int8.xml", "openvino.xml"} < set(ModelStore(lean_run.detector).manifest(0).files)


def test_an_int8_artefact_that_is_worse_than_its_floats_is_refused(
    finished_run, settings_with, tmp_path
):
    store, good = FrameStore(tmp_path, 100, 10), stored_predictor(finished_run)[1]
    for index in range(200, 280, 5):
        store.add(labelled(index, "held_out"))
    coarse = replace(good, engine=lambda i: (good.engine(i)[0].round(1), good.engine(i)[1]))
    gate = Gate(settings_with(), store)
    assert gate.judge_int8(Evaluator(0, coarse), Evaluator(0, good)).outcome == "kept in floats"
    assert gate.judge_int8(Evaluator(0, good), Evaluator(0, good)).outcome == "quantized"


@pytest.mark.parametrize(
    ("spoilt", "files", "words"),
    [
        ({False}, {"int8.xml"}, "it runs in partial INT8"),
        ({False, True}, {"openvino.xml"}, "it runs in floats, because in partial INT8"),
    ],
)
def test_a_candidate_that_only_quantization_hurts_is_mended_or_serves_in_floats(
    finished_run, settings_with, workdir, monkeypatch, spoilt, files, words
):
    def quantize(model, images, careful):
        """Calibrated on a nearly black picture, it clips everything."""
        return to_int8(model, [image // 30 for image in images]) if careful in spoilt else model

    monkeypatch.setattr(quantizer, "to_int8", quantize)
    trainer = TrainerStage(settings_with({"engine": "openvino"}), workdir)
    for index in range(200, 280, 5):
        trainer.add(labelled(index, "held_out"))
    with stored_version(finished_run) as good:
        network, manifest = load_weights(good).network, good.manifest
    verdict = trainer.versions.offer(trainer.new_gate(), network, manifest, [toy.scene(0)[0]])
    assert (verdict.outcome, verdict.diverged, words in verdict.reason) == ("accepted", False, True)
    stored = trainer.store.manifest(manifest.version).files
    assert {name for name in stored if name.endswith(".xml")} == files


def test_a_model_that_cannot_be_quantized_learns_in_floats(toy_values, workdir, clip, monkeypatch):
    def refuse(*_, **__):
        raise nncf.InternalError("an unknown operation")

    monkeypatch.setattr(nncf, "quantize", refuse)
    run_replay(
        ReplayRequest([clip], frames=slice(0, 45)), workdir.root, toy_values | {"engine": "auto"}
    )
    assert journal.read(decision_log(workdir))[0]["outcome"] == "kept in floats"
    serving = ModelStore(workdir.detector).manifest(ServingState.read(workdir).version)
    assert (serving.version > 0, "openvino.xml" in serving.files) == (True, True)


def test_a_whole_replay_opens_no_connection_once_the_weights_are_cached(lean_run, clip, tmp_path):
    code = (
        "import sys; from slap_ros.cli import main;"
        "watched = ('socket.connect', 'socket.getaddrinfo', 'socket.gethostbyname');"
        "sys.addaudithook(lambda event, facts: event in watched and print('NETWORK', facts));"
        "sys.exit(main(sys.argv[1:]))"
    )
    values = non_default_values(stored_settings(lean_run)) | {"training.views_per_frame": 1}
    words = [f"--set={key}={value}" for key, value in values.items()]
    words += ["--frames=:45", f"--workdir={tmp_path}", clip]
    plain = {key: value for key, value in os.environ.items() if "TELEMETRY" not in key}
    output = subprocess.check_output([sys.executable, "-c", code, "replay", *words], env=plain)
    assert b"NETWORK" not in output
    assert journal.read(decision_log(Workdir(tmp_path)))[0]["version"] == 0  # NNCF has run too


def test_the_model_comes_back_when_the_scene_outgrows_the_lean_student(lean, settings_with):
    trainer = TrainerStage(settings_with(LEAN), lean)
    student, outcomes = trainer.student, []
    for index in range(500, 560, 5):
        trainer.add(labelled(index, "held_out", names=("person", "pallet"), side=48))
        outcomes += [verdict.outcome for verdict in [trainer.review()] if verdict]
    assert (outcomes, trainer.best.version) == (["returned"], 0)
    assert trainer.student is student  # it goes on learning from where it was
    learnt = student.ema.state_dict()["logits.weight"]
    trainer.close()
    again = TrainerStage(settings_with(LEAN), lean).student.ema
    assert torch.equal(again.state_dict()["logits.weight"], learnt)


@pytest.mark.parametrize("classes", [[], ["pallet", "person"]])
def test_a_lean_version_never_serves_for_a_class_that_it_lacks(lean, settings_with, classes):
    server = ModelServer(settings_with(LEAN | {"classes": classes}), lean, None)
    assert server.current.manifest.version == 0


def test_a_lean_student_is_refused_while_a_wanted_class_is_unproven(
    finished_run, settings_with, tmp_path
):
    store = FrameStore(tmp_path, 100, 10)
    for index in range(200, 280, 5):
        store.add(labelled(index, "held_out"))
    zero, good = (Evaluator(n or 0, stored_predictor(finished_run, n)[1]) for n in (0, None))
    verdict = Gate(settings_with({"student": "lean:resnet18"}), store).judge(good, zero, zero)
    assert (verdict.outcome, "find cone" in verdict.reason) == ("refused", True)


def test_a_restart_needs_no_torch_and_survives_a_damaged_compiled_model(lean):
    code = (
        "import sys, pathlib, numpy; from slap_ros.detection import serving;"
        "from slap_ros.detection.stored_settings import stored_settings;"
        "w = serving.Workdir(pathlib.Path(sys.argv[1]));"
        "s = serving.ModelServer(stored_settings(w), w, None);"
        "print(s.current.predictor.run(numpy.ones((48, 64, 3), 'u1'))[1].sum());"
        "print('torch' in sys.modules)"
    )
    compiled = lean.detector / "compiled"
    sound, written = compiled.read_bytes(), compiled.stat().st_mtime_ns
    first = subprocess.check_output([sys.executable, "-c", code, lean.root])
    assert first.split()[1] == b"False"
    assert compiled.stat().st_mtime_ns == written
    compiled.write_bytes(sound[:50_000] + bytes(20_000) + sound[70_000:])
    assert subprocess.check_output([sys.executable, "-c", code, lean.root]) == first


def test_lean_defaults_yield_to_the_users_values_and_are_not_carried_to_another_student():
    lean = build_settings({"student": "lean:resnet18", "training.batch_size": 3})
    assert (lean.training.batch_size, lean.training.learning_rate) == (3, 4e-3)
    assert non_default_values(lean) == {"student": "lean:resnet18", "training.batch_size": 3}


def labels_by(committee):
    ballots = committee.poll(Scene(toy.scene(0)[0]))
    return [{box.name for box in prediction.boxes if box.score > 0.5} for prediction in ballots]


def test_a_teacher_with_other_names_takes_a_class_map(toy_values, settings_with, tmp_path):
    foreign = {"teachers": [toy_values["model"].replace("Toy", "Foreign")]}
    with pytest.raises(SlapError, match="class_map"):
        load_committee(settings_with(foreign), tmp_path / "kept")
    with pytest.raises(SlapError, match="Did you mean 'palette'"):
        load_committee(settings_with(foreign | {"class_map": ["palete=pallet"]}), tmp_path / "kept")
    (tmp_path / "map.yaml").write_text("class_map:\n  palette: Pallet\n")
    mapped = settings_with(foreign | read_config(tmp_path / "map.yaml"))
    # The model itself labels what the teacher has no name for, or that would be unlearnt.
    assert labels_by(load_committee(mapped, tmp_path / "kept")) == [{"pallet"}, {"person"}]


def test_other_weights_under_the_same_name_are_refused(
    toy_values, settings_with, workdir, tmp_path
):
    weights = torch.load(toy_values["model"].rpartition(":")[2])
    torch.save(weights, path := tmp_path / "my.pt")
    settings = settings_with({"model": f"python:toy.Toy:{path}"})
    ModelServer(settings, workdir, None).close()
    torch.save({name: value * 2 for name, value in weights.items()}, path)
    with pytest.raises(SlapError, match="other weights"):
        ModelServer(settings, workdir, None)
