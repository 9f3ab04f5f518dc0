"""The contract that every family of detectors keeps."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pytest
import torch
import torchvision
import toy
from families import FAMILIES, NAMES, SIZE, build, named
from torch import nn

from slap_ros import SlapError
from slap_ros.augmentation.effects import to_batch
from slap_ros.core.association import class_iou
from slap_ros.core.boxes import Box
from slap_ros.core.detections import corners
from slap_ros.core.images import resize
from slap_ros.core.messages import Batch
from slap_ros.models.export import load_frozen, weights_of, write_artefact
from slap_ros.models.loading import load_predictor
from slap_ros.models.onnx_export import to_onnx
from slap_ros.models.protocol import Evidence, Target, traits
from slap_ros.models.registry import load_detector
from slap_ros.models.runtime.int8 import to_int8
from slap_ros.models.runtime.openvino_export import read_openvino, save_openvino
from slap_ros.models.settings import build_settings
from slap_ros.storage.versions import FLOAT, INT8, WEIGHTS, Manifest, Version
from slap_ros.training.student import Student

NOTHING = torch.zeros(0, 4)


def square(rng, size=(SIZE, SIZE)):
    side = int(rng.integers(18, 28))
    x, y = rng.integers(0, np.subtract(size, side))
    box = Box(str(rng.choice(NAMES)), (x, y, x + side, y + side))
    return toy.paint([box], rng, size), box


def unseen(size=(SIZE, SIZE)):
    rng = np.random.default_rng(1)
    return [square(rng, size) for _ in range(8)]


def target(detector, box):
    number = next(number for number, name in detector.classes.items() if name == box.name)
    return Target(torch.from_numpy(corners([box]) / SIZE), torch.tensor([number]), NOTHING)


def evidence(detector):
    return Evidence(frozenset(detector.classes), frozenset(detector.classes))


def as_served(detector, images):
    side = SIZE + getattr(detector, "side_offset", 0)
    return to_batch([resize(image, (side, side)) for image in images], "cpu")


def fit(predictor, scenes):
    """The mean overlap of the best box with the square."""
    return np.mean([class_iou(predictor.detect(i)[:1], [box]).max(initial=0) for i, box in scenes])


@dataclass
class Trained:
    family: Any
    spec: str
    detector: Any
    folder: Path

    def version(self, folder, engine, calibration=()):
        settings = build_settings(
            {"student": self.spec, "engine": engine, "device": "cpu", "int8": True}
        )
        (folder / WEIGHTS).write_bytes(weights_of(self.detector.network))
        write_artefact(folder, self.detector.network, settings)
        if calibration:
            save_openvino(to_int8(read_openvino(folder / FLOAT), calibration), folder / INT8)
        manifest = Manifest(version=1, spec=self.spec, input_size=SIZE, **traits(self.detector))
        version = Version.listing(folder, manifest)
        return version, load_predictor(version, settings)


@pytest.fixture(scope="module", params=FAMILIES)
def trained(request, tmp_path_factory):
    torch.manual_seed(0)
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp(request.param)
    family = FAMILIES[request.param]()
    detector = build(spec := family.create(folder))
    optimizer = torch.optim.Adam(detector.network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, family.rate, family.steps)
    for layer in detector.network.modules():  # which have no statistics yet
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = 0.2
    for _ in range(family.steps):
        images, boxes = zip(*(square(rng) for _ in range(8)), strict=True)
        targets = [target(detector, box) for box in boxes]
        optimizer.zero_grad()
        detector.losses(as_served(detector, images), targets, evidence(detector)).mean().backward()
        nn.utils.clip_grad_norm_(detector.network.parameters(), 1)
        optimizer.step()
        schedule.step()
    detector.network.eval()
    return Trained(family, spec, detector, folder)


def test_it_learns_a_toy_task_and_keeps_it_when_saved_and_loaded(trained, tmp_path):
    assert fit(trained.version(tmp_path, "torch")[1], unseen()) > 0.5


def test_an_object_in_an_ignore_region_is_not_taught_as_background(trained):
    images, boxes = zip(*unseen(), strict=True)
    detector, none = trained.detector, torch.zeros(0, dtype=torch.long)

    def loss(ignore):
        targets = [Target(NOTHING, none, ignore(box)) for box in boxes]
        with torch.no_grad():
            return detector.losses(as_served(detector, images), targets, evidence(detector)).mean()

    assert loss(lambda box: target(detector, box).boxes) < loss(lambda _: NOTHING) / 2


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_trainer_can_step_it(trained, precision):
    values = {"student": trained.spec, "input_size": SIZE, "training.precision": precision}
    detector = build(trained.spec)
    detector.network.load_state_dict(trained.detector.network.state_dict())
    student, (image, box) = Student(detector, build_settings(values)), unseen()[0]
    student.fit_projection([image])
    before = weights_of(student.ema)
    losses = student.step(Batch(["", ""], np.stack([image] * 2), [[box], []], 0))
    assert np.isfinite(losses).all()
    assert weights_of(student.ema) != before


def test_in_openvino_and_int8_it_finds_the_same_at_any_shape(trained, tmp_path):
    scenes = unseen() + unseen((SIZE, 50))
    in_torch = trained.version(tmp_path, "torch")[1]
    calibration = [in_torch.prepare(image) for image, _ in unseen()]
    version, in_int8 = trained.version(tmp_path, "openvino", calibration)
    assert "FakeQuantize" in (version.folder / "int8.xml").read_text()
    assert fit(in_int8, scenes) == pytest.approx(fit(in_torch, scenes), abs=0.06)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("graphs", [False, True])
def test_on_a_gpu_it_finds_the_same_at_any_shape(trained, tmp_path, graphs):
    scenes = unseen() + unseen((SIZE, 50))
    version, on_cpu = trained.version(tmp_path, "torch")
    values = {"student": trained.spec, "device": "cuda", "cuda_graphs": graphs}
    on_gpu = load_predictor(version, build_settings(values))
    assert fit(on_gpu, scenes) == pytest.approx(fit(on_cpu, scenes), abs=0.02)


def test_as_onnx_it_finds_the_same(trained, tmp_path):
    version, predictor = trained.version(tmp_path, "torch")
    session = onnxruntime.InferenceSession(to_onnx(version, (SIZE, 50)))
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    for image, _ in unseen((SIZE, 50)):
        batch = to_batch([predictor.prepare(image)], "cpu").numpy()
        (boxes,), (scores,) = session.run(["boxes", "scores"], {"images": batch})
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        best = replace(predictor, merge_from=1).detect(image, 0)[0]
        assert classes[str(column)] == best.name
        assert np.allclose(boxes[row].clip(0, 1) * ([SIZE, 50] * 2), best.xyxy, atol=0.1)


def test_version_0_gives_the_boxes_of_the_familys_own_call(trained):
    if trained.spec.startswith("lean:"):
        with pytest.raises(SlapError, match="only be a student"):
            load_detector(trained.spec, SIZE)
        return
    trained.family.save(trained.detector, trained.folder)
    predictor = load_frozen(trained.spec, SIZE, build_settings({"device": "cpu"}))
    overlaps = []
    for image, _ in unseen() + unseen((SIZE, 50)):
        theirs = trained.family.predict(trained.folder, image)
        theirs = [box.at(np.clip(box.xyxy, 0, image.shape[1::-1] * 2)) for box in theirs]
        ours = predictor.detect(image, 0.1)
        for first, second in ((theirs, ours), (ours, theirs)):
            sure = [box for box in first if box.score > 0.3]
            overlaps += list(class_iou(sure, second).max(1, initial=0))
    assert len(overlaps) >= 8
    # A resized image differs by a grey level, which can tip a close choice between two boxes.
    assert np.quantile(overlaps, 0.1) > 0.95


@pytest.mark.parametrize("backbone", [None, "IMAGENET1K_V1"])
def test_a_torchvision_file_is_recognised_by_its_weights_and_takes_its_own_classes(
    tmp_path, monkeypatch, backbone
):
    torch.manual_seed(0)
    download = torchvision.models.mobilenet_v3_large().state_dict()
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: download)
    torch.manual_seed(0)
    model = torchvision.models.get_model(
        "ssdlite320_mobilenet_v3_large", weights_backbone=backbone, num_classes=3
    )
    image = square(np.random.default_rng(0), (320, 320))[0]
    with torch.no_grad():
        for layer in model.modules():
            layer.momentum = 1.0  # so that one batch gives the norms their statistics
        model.head(list(model.backbone(torch.rand(4, 3, 320, 320) * 2 - 1).values()))
        (theirs,) = model.eval()(to_batch([image], "cpu"))
    torch.save({"model": model.state_dict()}, tmp_path / "best.pth")
    settings = build_settings({"engine": "torch", "device": "cpu"})
    with pytest.raises(SlapError, match=r"classes\.txt"):
        load_frozen(f"torchvision:{tmp_path}", 448, settings)
    (tmp_path / "classes.txt").write_bytes(b"\xef\xbb\xbfperson\r\npallet\r\n")
    predictor = load_frozen(f"torchvision:{tmp_path}", 448, settings)
    expected = named(["", *NAMES], theirs["labels"], theirs["boxes"], theirs["scores"])[:1]
    assert class_iou(expected, predictor.detect(image)).max() > 0.99


def test_a_torchvision_file_of_another_network_is_not_blamed_on_its_classes(tmp_path):
    torch.save(torchvision.models.resnet18().state_dict(), tmp_path / "best.pth")
    with pytest.raises(SlapError, match="fits none") as refusal:
        build(f"torchvision:{tmp_path}")
    assert "classes" not in str(refusal.value).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("torchvision:ssdlite320_mobilenet", "Did you mean 'ssdlite320_mobilenet_v3_large'"),
        ("ultralytics:my_own.pt", "do not exist"),
        ("lean:resnet19", "resnet18"),
        ("best.onnx", "was exported from"),
        ("hf:/no/such/folder", "is no folder"),
    ],
)
def test_a_bad_name_is_explained(spec, cause):
    with pytest.raises(SlapError, match=cause):
        build(spec)
