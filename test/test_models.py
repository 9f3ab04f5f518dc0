import socket
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
import transformers
from torch import nn

from slap_ros import SlapError
from slap_ros.core.association import class_iou
from slap_ros.core.boxes import Box
from slap_ros.core.classes import resolve_classes
from slap_ros.core.images import is_blank, shrink
from slap_ros.core.messages import Batch
from slap_ros.evaluation.coco import category_ids
from slap_ros.models.adapters.hf.loss import set_loss
from slap_ros.models.export import load_frozen
from slap_ros.models.loading import load_predictor, version_zero
from slap_ros.models.predictor import Predictor
from slap_ros.models.protocol import Evidence, Target
from slap_ros.models.registry import load_detector
from slap_ros.models.settings import build_settings
from slap_ros.sources.opening import open_source
from slap_ros.storage.versions import ModelStore
from slap_ros.training.gradient_projection import GradientProjection
from slap_ros.training.student import Student

MODEL = build_settings({}).model
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


@pytest.fixture(scope="module")
def street():
    frames = iter(open_source(Path(__file__).parent.parent / "sample" / "vtest.mp4"))
    return next(frames).decode()


@pytest.mark.parametrize("device", DEVICES)
def test_version_0_gives_the_boxes_of_transformers_own_calls(street, tmp_path, device):
    settings = build_settings({"device": device})
    predictor = load_predictor(version_zero(ModelStore(tmp_path), settings), settings)
    model = load_detector(MODEL, 448).network.model
    processor = transformers.DetrImageProcessor(do_resize=False)
    for image in map(predictor.prepare, (street, street[:, 200:])):
        assert [side % 32 for side in image.shape[:2]] == [1, 1]
        with torch.no_grad():
            outputs = model(**processor(image, return_tensors="pt"))
        (theirs,) = processor.post_process_object_detection(outputs, 0.8, [image.shape[:2]])
        expected = [
            Box(model.config.id2label[int(number)], tuple(box.tolist()))
            for number, box in zip(theirs["labels"], theirs["boxes"], strict=True)
        ]
        assert "person" in {box.name for box in expected}
        assert class_iou(expected, predictor.detect(image, 0.7)).max(1).min() > 0.85


def test_a_cached_model_loads_without_touching_the_network(monkeypatch):
    load_detector(MODEL, 448)
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **_: attempts.append(args) or [])
    monkeypatch.setattr(socket.socket, "connect", lambda *args: attempts.append(args))
    assert "person" in load_detector(MODEL, 448).classes.values()
    assert attempts == []


@pytest.mark.parametrize("device", DEVICES)
def test_the_default_model_learns_a_frame(street, device):
    settings = build_settings({"device": device, "input_size": 160})
    image, boxes = shrink(street, [Box("person", (498, 156, 532, 234))], 160)
    student = Student(load_detector(MODEL, 448), settings)
    student.fit_projection([street])
    losses = [student.step(Batch([""], image[None], [boxes], 0))[0] for _ in range(40)]
    assert min(losses[-3:]) < 0.8 * losses[0]


def test_an_adapter_that_knows_nothing_of_bf16_is_trained_in_float32(settings_with):
    image, boxes = toy.scene(0)

    def losses(precision):
        settings = settings_with({"training.precision": precision})
        student = Student(load_detector(settings.model, settings.input_size), settings)
        return [student.step(Batch([""], image[None], [boxes], 0)) for _ in range(2)]

    assert losses("bf16") == losses("fp32")


@pytest.mark.parametrize("spec", ["detr", "yolo:x", "python:no.Such"])
def test_a_bad_spec_is_named(spec):
    with pytest.raises(SlapError, match=spec):
        load_detector(spec, 448)


def test_the_loss_spares_ignore_regions_and_faint_beliefs_in_classes_never_seen():
    boxes = torch.tensor([[0.1, 0.1, 0.2, 0.2], [0.5, 0.5, 0.7, 0.7]])
    evidence = Evidence(sought=frozenset({0, 1}), seen=frozenset({0}))

    def is_penalised(column, belief, ignore=boxes[:0]):
        probabilities = torch.full((2, 4), 1e-9)
        probabilities[0, 0], probabilities[1, column], probabilities[1, -1] = 1, belief, 1 - belief
        target = Target(boxes[:1], torch.tensor([0]), ignore)
        return set_loss(boxes, probabilities.log(), target, evidence) > 0.01

    assert is_penalised(0, 0.2)
    assert not is_penalised(0, 0.9, ignore=boxes[1:])
    assert not is_penalised(1, 0.2)
    assert is_penalised(1, 0.9)
    assert not is_penalised(2, 0.9)


def test_retention_damps_only_what_all_inputs_share():
    torch.manual_seed(0)
    layer, shared = nn.Conv2d(8, 2, 1), torch.eye(8)[0].view(1, 8, 1, 1)
    projection = GradientProjection(layer, [torch.randn(4, 8, 30, 30) + 20 * shared])
    change = torch.ones(2, 8, 1, 1)
    projection.project(layer.weight, change)
    assert change[:, 0].abs().max() < 0.1
    assert change[:, 1:].min() > 0.85


def test_a_stored_box_correction_applies_to_its_own_shape_only():
    found = np.float32([[0.1, 0.1, 0.3, 0.3], [0.6, 0.6, 0.8, 0.8]])
    correction = [[0.01, 0.03, 0, 0], [0, 0, 0.1, 0], [0, 0, 0, 0]]
    predictor = Predictor(lambda _: (found, None), {}, frozenset(), 64, {"64x48": correction})
    wanted = [[0.11, 0.13, 0.27, 0.3], [0.61, 0.63, 0.82, 0.8]]
    assert np.allclose(predictor.run(np.zeros((96, 128, 3), np.uint8))[0], wanted)
    assert np.array_equal(predictor.run(np.zeros((128, 128, 3), np.uint8))[0], found)


def test_boxes_on_one_object_are_averaged_by_score_and_other_classes_are_left_out():
    boxes = np.float32([[0.1, 0.1, 0.5, 0.5], [0.12, 0.1, 0.52, 0.5], [0.1, 0.14, 0.5, 0.54]])
    scores = np.float32([[0.8, 0], [0.8, 0], [0, 0.6]])
    predictor = Predictor(None, {0: "a", 1: "b"}, frozenset("ab"), 64, {}, 0.6, merge_from=0.7)
    found = predictor.decode(np.zeros((100, 100, 3)), boxes, scores)
    assert np.allclose([box.xyxy for box in found], [(11, 10, 51, 50), (10, 14, 50, 54)])


def test_a_lens_cap_is_blank_but_a_dark_street_or_one_lamp_is_not(street):
    capped = np.random.default_rng(0).poisson(6, street.shape).astype(np.uint8)
    assert is_blank(capped)
    assert not is_blank(street // 16)
    capped[100:120, 100:110] = 200
    assert not is_blank(capped)


def test_coco_names_get_cocos_ids_unless_that_would_merge_two_classes():
    assert category_ids({0: "car", 100: "pallet"}) == {"car": 3, "pallet": 100}
    assert category_ids({0: "person", 1: "pallet"}) == {"person": 0, "pallet": 1}


def test_cocos_two_spellings_of_a_class_are_one_class():
    assert category_ids({57: "sofa"}) == {"sofa": 63}
    assert resolve_classes(["Sofa", "motorcycle"], ["couch", "motorbike"]) == {"couch", "motorbike"}
    assert resolve_classes(["sofa"], ["couch", "sofa"]) == {"sofa"}  # a model may tell them apart


def test_version_0_of_detr_gives_no_duplicate_boxes(street):
    predictor = load_frozen(MODEL, 448, build_settings({"engine": "torch"}))

    def worst_overlap(one):
        found = one.detect(street)
        return np.triu(class_iou(found, found), 1).max()

    assert worst_overlap(predictor) < 0.65 < worst_overlap(replace(predictor, max_overlap=1))
