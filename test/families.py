"""A small untrained instance of each family, and how the family itself saves and runs one."""

import copy
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.ops import MultiScaleRoIAlign

from slap_ros.core.boxes import Box
from slap_ros.models.adapters.torchvision.detector import VisionDetector
from slap_ros.models.adapters.yolo.detector import import_ultralytics
from slap_ros.models.registry import load_detector

NAMES = ("person", "pallet")
SIZE = 64
LABELS = {"id2label": dict(enumerate(NAMES)), "label2id": {n: i for i, n in enumerate(NAMES)}}


def named(names, labels, boxes, scores):
    each = zip(labels.tolist(), boxes.tolist(), scores.tolist(), strict=True)
    return [Box(names[int(number)], tuple(box), score) for number, box, score in each]


@dataclass
class Hub:
    config: transformers.PreTrainedConfig
    processor: transformers.BaseImageProcessor
    steps: int = 150
    rate: float = 3e-3

    def create(self, folder):
        transformers.AutoModelForObjectDetection.from_config(self.config).save_pretrained(folder)
        self.processor.save_pretrained(folder)
        return f"hf:{folder}"

    def save(self, detector, folder):
        detector.network.model.save_pretrained(folder)

    def predict(self, folder, image):
        model = transformers.AutoModelForObjectDetection.from_pretrained(folder)
        # DETR is at its best with sides of 32k + 1, which these are for the tests' two shapes.
        best = {"size": {"height": 65, "width": 65}} if self.config.model_type == "detr" else {}
        with torch.no_grad():
            outputs = model(**self.processor(image, return_tensors="pt", **best))
        (found,) = self.processor.post_process_object_detection(outputs, 0.1, [image.shape[:2]])
        return named(NAMES, found["labels"], found["boxes"], found["scores"])


def _resnet(*features):
    return transformers.ResNetConfig(
        embedding_size=16,
        hidden_sizes=[24, 32, 32][: features[-1]],
        depths=[1] * features[-1],
        layer_type="basic",
        out_indices=list(features),
    )


def _detr():
    config = transformers.DetrConfig(
        backbone_config=_resnet(3),
        **{f"{part}_layers": 1 for part in ("encoder", "decoder")},
        **{f"{part}_attention_heads": 4 for part in ("encoder", "decoder")},
        **{f"{part}_ffn_dim": 64 for part in ("encoder", "decoder")},
        d_model=32,
        num_queries=2,
        init_std=0.1,
        dropout=0.0,
        **LABELS,
    )
    size = {"shortest_edge": SIZE, "longest_edge": SIZE}
    return Hub(config, transformers.DetrImageProcessor(size=size), steps=1000, rate=1e-3)


def _real_time(kind):
    config = kind(
        backbone_config=_resnet(2, 3),
        encoder_layers=1,
        decoder_layers=2,
        **{f"{part}_attention_heads": 2 for part in ("encoder", "decoder")},
        **{f"{part}_ffn_dim": 32 for part in ("encoder", "decoder")},
        **{f"{part}_in_channels": [32, 32] for part in ("encoder", "decoder")},
        encoder_hidden_dim=32,
        d_model=32,
        feat_strides=[8, 16],
        encode_proj_layers=[1],
        num_feature_levels=2,
        num_queries=60,
        num_denoising=0,
        freeze_backbone_batch_norms=False,
        **LABELS,
    )
    return Hub(
        config,
        transformers.RTDetrImageProcessor(size={"height": SIZE, "width": SIZE}),
        steps=250,
        rate=2e-3,
    )


def _body(channels=32):
    layers = [(3, 16, 2), (16, 32, 2), (32, 32, 2), (32, 32, 1)]
    body = nn.Sequential(*(m for a, b, s in layers for m in (nn.Conv2d(a, b, 3, s, 1), nn.ReLU())))
    body.out_channels = channels
    return body


def _second_stage(classes):
    return {
        "box_roi_pool": MultiScaleRoIAlign(["0"], 3, 2),
        "box_head": detection.faster_rcnn.TwoMLPHead(32 * 9, 32),
        "box_predictor": detection.faster_rcnn.FastRCNNPredictor(32, classes),
    }


def shape_model(kind):
    """A small Mask R-CNN or Keypoint R-CNN for one class."""
    shared = _second_stage(2) | {"min_size": SIZE, "max_size": SIZE, "box_batch_size_per_image": 16}
    shared["rpn_anchor_generator"] = AnchorGenerator(((21,),), ((3.0,),))
    pool, head = (
        MultiScaleRoIAlign(["0"], 7, 1),
        nn.Sequential(nn.Conv2d(32, 16, 3, 1, 1), nn.ReLU()),
    )
    if kind == "mask":
        predictor = detection.mask_rcnn.MaskRCNNPredictor(16, 16, 2)
        return detection.MaskRCNN(
            _body(), mask_roi_pool=pool, mask_head=head, mask_predictor=predictor, **shared
        )
    predictor = detection.keypoint_rcnn.KeypointRCNNPredictor(16, 17)
    return detection.KeypointRCNN(
        _body(), keypoint_roi_pool=pool, keypoint_head=head, keypoint_predictor=predictor, **shared
    )


def _vision_model(kind):
    body = _body([32] if kind == "ssd" else 32)
    anchors, classes = AnchorGenerator(((20,),), ((1.0,),)), len(NAMES) + 1
    sizes = {"min_size": SIZE, "max_size": SIZE}
    if kind == "ssd":
        return detection.ssd.SSD(
            body, DefaultBoxGenerator([[]], scales=[0.3, 0.5]), (64, 64), classes
        )
    if kind == "faster_rcnn":
        second = _second_stage(classes)
        return detection.FasterRCNN(body, rpn_anchor_generator=anchors, **second, **sizes)
    build = detection.FCOS if kind == "fcos" else detection.RetinaNet
    model = build(body, classes, anchor_generator=anchors, **sizes)
    for layer in model.head.modules():  # at their usual start, its deep heads are slow to learn
        if isinstance(layer, nn.Conv2d) and layer.out_channels == 32:
            nn.init.kaiming_normal_(layer.weight)
    return model


def small_vision(path):
    """An adapter for the `python:` family, since torchvision has no name for a model this small."""
    model = _vision_model(Path(path).stem)
    model.load_state_dict(torch.load(path))
    return VisionDetector(model, ["__background__", *NAMES])


@dataclass
class Vision:
    kind: str
    steps: int = 200
    rate: float = 3e-3

    def create(self, folder):
        torch.save(_vision_model(self.kind).state_dict(), folder / f"{self.kind}.pt")
        return f"python:families.small_vision:{folder / self.kind}.pt"

    def save(self, detector, folder):
        torch.save(detector.network.model.state_dict(), folder / f"{self.kind}.pt")

    def predict(self, folder, image):
        model = small_vision(folder / f"{self.kind}.pt").network.model
        with torch.no_grad():
            (found,) = model([torch.from_numpy(image).permute(2, 0, 1) / 255])
        return named(["", *NAMES], found["labels"], found["boxes"], found["scores"])


@dataclass
class Yolo:
    name: str
    steps: int = 150
    rate: float = 3e-3

    def create(self, folder):
        os.environ["YOLO_CONFIG_DIR"] = str(folder)
        import_ultralytics()
        from ultralytics.nn.tasks import DetectionModel, yaml_model_load

        layout = yaml_model_load(f"{self.name}.yaml")
        layout["scales"]["n"] = [0.3, 0.125, 1024]
        self._model = DetectionModel(layout, nc=len(NAMES), verbose=False)
        self._model.names = dict(enumerate(NAMES))
        torch.save({"model": self._model}, folder / "my.pt")
        return f"ultralytics:{folder / 'my.pt'}"

    def save(self, detector, folder):
        model = copy.deepcopy(detector.network.body)
        model.model[-1] = detector.network.head
        torch.save({"model": model}, folder / "my.pt")

    def predict(self, folder, image):
        from ultralytics import YOLO

        bgr = np.ascontiguousarray(image[..., ::-1])
        found = YOLO(folder / "my.pt").predict(bgr, imgsz=SIZE, conf=0.1, verbose=False)[0].boxes
        return named(NAMES, found.cls, found.xyxy, found.conf)


@dataclass
class Lean:
    backbone: str
    steps: int = 60
    rate: float = 3e-3

    def create(self, folder):
        return f"lean:{self.backbone}"


FAMILIES = {
    "detr": _detr,
    "rt_detr": lambda: _real_time(transformers.RTDetrConfig),
    "d_fine": lambda: _real_time(transformers.DFineConfig),
    **{k: lambda k=k: Vision(k) for k in ("ssd", "fcos", "faster_rcnn")},
    "retinanet": lambda: Vision("retinanet", steps=400, rate=2e-3),
    **{name: lambda name=name: Yolo(name) for name in ("yolo11n", "yolo26n")},
    "lean": lambda: Lean("resnet18"),
    "fcn12": lambda: Lean("fcn12", steps=200),
}


def build(spec):
    return load_detector(spec, SIZE, dict(enumerate(NAMES)))
