"""What is particular to the adapters of YOLO and of the vision transformers."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
import transformers
from families import LABELS, SIZE, Hub, Yolo, build

from slap_ros import SlapError
from slap_ros.augmentation.effects import to_batch
from slap_ros.core.boxes import Box
from slap_ros.core.messages import Batch
from slap_ros.models.export import load_frozen
from slap_ros.models.protocol import Evidence, Target
from slap_ros.models.registry import fingerprint
from slap_ros.models.runtime.openvino_export import check_same
from slap_ros.models.settings import build_settings
from slap_ros.training import synthesis
from slap_ros.training.distillation import distilled_losses
from slap_ros.training.student import Student

UNLABELLED = Target(torch.zeros(0, 4), torch.zeros(0, dtype=torch.long), torch.zeros(0, 4))
NOTHING_SOUGHT = Evidence(frozenset(), frozenset())


def scenes(count):
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 40, (count, 2))
    return np.stack([toy.paint([Box("person", (*c, *c + 22))], rng, (SIZE, SIZE)) for c in corners])


@pytest.fixture(scope="module")
def yolo(tmp_path_factory):
    """Its spec. It is untrained, but its norms have the statistics of the toy world."""
    torch.manual_seed(0)
    family, folder = Yolo("yolo11n"), tmp_path_factory.mktemp("yolo")
    detector = build(spec := family.create(folder))
    for layer in detector.network.modules():
        layer.momentum = 1.0
    with torch.no_grad():
        detector.network.train()(to_batch(scenes(32), "cpu"))
    family.save(detector, folder)
    return spec


@pytest.fixture
def asked_for(yolo, tmp_path, monkeypatch):
    """Ultralytics' download gives the small YOLO, and this lists what it was asked for."""
    from ultralytics.utils import downloads

    def download(url, file, **_):
        urls.append(url)
        shutil.copy(yolo.partition(":")[2], file)

    urls = []
    monkeypatch.setattr(downloads, "safe_download", download)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return urls


def test_a_name_that_ultralytics_knows_is_downloaded_once_and_no_other_is(asked_for, yolo):
    spec = build_settings({"model": "yolo11n.pt"}).model
    assert build(spec).classes == build(spec).classes == {0: "person", 1: "pallet"}
    assert fingerprint(spec) == fingerprint(yolo)
    with pytest.raises(SlapError, match="do not exist"):
        build("ultralytics:pallets.pt")
    assert [url.rpartition("/")[2] for url in asked_for] == ["yolo11n.pt"]


def test_a_download_that_fails_says_so_and_leaves_no_half_file(asked_for, monkeypatch, tmp_path):
    def broken(url, file, **_):
        file.write_bytes(b"half")
        raise ConnectionError("no route")

    monkeypatch.setattr("ultralytics.utils.downloads.safe_download", broken)
    with pytest.raises(SlapError, match="could not download it: no route"):
        build("ultralytics:yolo11n.pt")
    assert not list(tmp_path.rglob("*.pt"))


def test_an_old_ultralytics_is_refused_with_the_command_that_the_manual_gives(yolo, monkeypatch):
    monkeypatch.setattr("ultralytics.__version__", "8.3.168")
    with pytest.raises(SlapError, match=r"8\.3\.168 is too old") as refusal:
        build(yolo)
    command = str(refusal.value).partition("Run: ")[2]
    assert f"\n{command}\n" in (Path(__file__).parent.parent / "README.md").read_text()


def test_a_yolo_that_sees_nothing_in_noise_is_exported_but_a_wrong_export_is_not():
    boxes, faint = np.full((9, 4), 0.5), np.full((9, 80), 1e-7)
    check_same([boxes, faint * 1.2], [boxes, faint], "it")
    with pytest.raises(SlapError, match="other results"):
        check_same([boxes, faint * 100], [boxes, faint], "it")


@pytest.mark.parametrize(
    ("kind", "layout", "channels", "cause"),
    [
        ("DetectionModel", "yolo11n", 1, "1-channel"),
        ("WorldModel", "yolov8n-worldv2", 3, "open-vocabulary"),
        ("YOLOEModel", "yoloe-11n", 3, "open-vocabulary"),
        ("ClassificationModel", "yolo11n-cls", 3, "upright boxes"),
    ],
)
def test_weights_that_cannot_be_used_are_refused_with_the_cause(
    yolo, tmp_path, kind, layout, channels, cause
):
    from ultralytics.nn import tasks

    model = getattr(tasks, kind)(f"{layout}.yaml", ch=channels, verbose=False)
    torch.save({"model": model}, tmp_path / "my.pt")
    with pytest.raises(SlapError, match=cause):
        build(f"ultralytics:{tmp_path / 'my.pt'}")


def test_an_export_is_refused_for_the_file_it_was_made_from(tmp_path):
    (tmp_path / "my.onnx").touch()
    with pytest.raises(SlapError, match=r"Give the \.pt file"):
        build(f"ultralytics:{tmp_path / 'my.onnx'}")


def test_a_hard_image_is_pulled_to_the_scores_and_features_of_the_easy_one(yolo):
    easy, student, pretrained = to_batch(scenes(2), "cpu"), build(yolo), build(yolo)
    hard = torch.stack([easy[0], easy[1] * 0.3])
    losses = distilled_losses(student, pretrained, hard, easy, [UNLABELLED] * 2, NOTHING_SOUGHT)
    assert losses[0].item() == pytest.approx(0, abs=1e-3)
    assert losses[1] > 0.5


def test_the_pretrained_scores_are_the_target_except_where_the_labels_deny_them(yolo):
    detector, images = build(yolo), to_batch(scenes(1), "cpu")
    sure = torch.full_like(detector.network(images)[1][0], 0.9)
    sought, everywhere = Evidence(frozenset({0, 1}), frozenset()), torch.tensor([[-1.0, -1, 2, 2]])

    def loss(evidence, **more):
        return detector.losses(images, [replace(UNLABELLED, scores=sure, **more)], evidence).item()

    # Its own scores are near 0, so a low loss means that 0 is what is asked of it.
    assert loss(sought, ignore=everywhere) == loss(NOTHING_SOUGHT) > 10 * loss(sought)


def test_images_are_synthesised_that_fit_the_norms_better_than_noise(yolo, monkeypatch):
    monkeypatch.setattr(synthesis, "SIDE", SIZE)
    detector = build(yolo)
    maker = synthesis.ImageSynthesizer(detector, "cpu", 0)
    images = maker.draw(synthesis.AT_ONCE)

    def mismatch(batch):
        return maker._loss(batch, [UNLABELLED] * len(batch)).item()

    assert 0 <= images.min() < images.max() <= 1
    assert mismatch(images) < 0.7 * mismatch(torch.rand_like(images))


@pytest.mark.parametrize(("view", "returns"), [("", True), ("inverted", False)])
def test_a_student_is_drawn_back_to_the_pretrained_weights_unless_its_camera_is_thermal(
    yolo, monkeypatch, view, returns
):
    monkeypatch.setattr(synthesis, "ITERATIONS", 1)
    values = {"model": yolo, "input_size": SIZE, "classes": "person", "training.learning_rate": 0}
    detector = build(yolo)
    student, weight = Student(detector, build_settings(values)), next(detector.network.parameters())
    original = weight.detach().clone()
    weight.data += 0.01
    student.step(Batch([""], scenes(1), [[]], 0, views=[view]))
    assert bool((weight - original).max() < 0.00998) == returns


def _yolos():
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.YolosConfig(num_hidden_layers=1, **sizes, **LABELS)
    return Hub(
        config, transformers.YolosImageProcessor(size={"shortest_edge": 512, "longest_edge": 1333})
    )


def _rf_detr():
    backbone = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    backbone |= {"model_type": "rf_detr_dinov2", "image_size": 518, "out_indices": [1]}
    config = transformers.RfDetrConfig(
        backbone_config=backbone, decoder_layers=1, num_queries=10, group_detr=1, **LABELS
    )
    return Hub(config, transformers.RfDetrImageProcessor(size={"height": 560, "width": 560}))


@pytest.mark.parametrize(
    ("family", "values", "shape"),
    [
        (_rf_detr, {}, (560, 560)),
        (_rf_detr, {"input_size": 320}, (336, 336)),
        (_yolos, {}, (688, 384)),
        (_yolos, {"input_size": 200}, (192, 112)),
    ],
)
def test_a_transformer_gets_its_processors_size_in_whole_patches(family, values, shape, tmp_path):
    settings = build_settings({"model": family().create(tmp_path), "engine": "torch"} | values)
    predictor = load_frozen(settings.model, settings.input_size, settings)
    image = np.random.default_rng(0).integers(256, size=(540, 960, 3), dtype=np.uint8)
    assert predictor.prepare(image).shape[1::-1] == shape
    assert np.isfinite(predictor.run(image)[0]).all()
