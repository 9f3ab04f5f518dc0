"""What users would run instead. Ultralytics' weights are untrained, which spares it suppression."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import kornia.augmentation as stock
import numpy as np
import torch
import transformers

from slap_ros.augmentation.policy import SHARES
from slap_ros.core.boxes import Box
from slap_ros.core.images import fitted
from slap_ros.core.settings.schema import Settings

THREADS = torch.get_num_threads()
NANOS = ("yolo11n", "yolo26n")
Shape = tuple[int, int]
Way = Callable[[Any], object]


def _pixels(message: Any) -> np.ndarray:
    return np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, 3)


def ultralytics_ways(folder: Path, frames: list[np.ndarray]) -> dict[str, Way]:
    """Each takes a bgr8 image message."""
    folder.mkdir(exist_ok=True)
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    os.environ.update(YOLO_CONFIG_DIR=str(folder), OMP_NUM_THREADS=str(THREADS))
    from ultralytics import YOLO

    cv2.setNumThreads(-1)  # importing it turned them off for everyone

    def way(model: Any, threads: int = THREADS) -> Way:
        def predict(message: Any) -> object:
            torch.set_num_threads(threads)
            options = {"conf": 0.5, "iou": 0.7, "imgsz": (480, 640), "max_det": 300}
            found = model.predict(_pixels(message), verbose=False, device="cpu", **options)
            torch.set_num_threads(THREADS)
            return found[0].cpu()

        return predict

    (folder / "images").mkdir(exist_ok=True)
    for index, frame in enumerate(frames[:8]):
        cv2.imwrite(str(folder / "images" / f"{index}.jpg"), frame[..., ::-1])
    data = folder / "data.yaml"
    data.write_text(f"path: {folder.absolute()}\ntrain: images\nval: images\nnc: 80\n")
    ways = {}
    for name in NANOS:
        YOLO(f"{name}.yaml").save(weights := folder / f"{name}.pt")
        ways[f"{name}, as yolo_ros calls it"] = way(YOLO(weights))
        ways[f"{name}, the same on one thread"] = way(YOLO(weights), 1)
        options = {"format": "openvino", "int8": True, "imgsz": (480, 640), "data": str(data)}
        # YOLO26 is fastest with the head that needs no suppression.
        exported = YOLO(weights).export(**options, nms=False if name == "yolo26n" else None)
        ways[f"{name}, OpenVINO INT8"] = way(YOLO(exported, task="detect"))
    return ways


class PlainTransformers:
    """The default model, as its documentation calls it, at our input size."""

    def __init__(self, settings: Settings) -> None:
        name, self._size = settings.model.removeprefix("hf:"), settings.input_size
        self.model = transformers.AutoModelForObjectDetection.from_pretrained(name)
        self.processor = transformers.AutoImageProcessor.from_pretrained(name)

    def inputs(self, image: np.ndarray, longest: int, shape: Shape | None = None) -> Any:
        width, height = shape or fitted(image.shape[1], image.shape[0], longest)
        return self.processor(image, size={"height": height, "width": width}, return_tensors="pt")

    @torch.inference_mode()
    def detect(
        self, image: np.ndarray, least: float = 0.02, longest: int = 0, shape: Shape | None = None
    ) -> list[Box]:
        outputs = self.model(**self.inputs(image, longest or self._size, shape))
        (found,) = self.processor.post_process_object_detection(outputs, least, [image.shape[:2]])
        each = zip(*(found[key].tolist() for key in ("labels", "boxes", "scores")), strict=True)
        return [Box(self.model.config.id2label[n], tuple(box), score) for n, box, score in each]

    def __call__(self, message: Any) -> object:
        return self.detect(cv2.cvtColor(_pixels(message), cv2.COLOR_BGR2RGB), 0.7)


def stock_kornia(settings: Settings, size: tuple[int, int]) -> Callable[..., object]:
    """Our geometry and effects, each as often as ours, from kornia's own modules."""
    blur, shake, light, rain, snow, fog, noise = np.multiply(
        SHARES, settings.augmentation.hard_share
    ).tolist()
    return stock.AugmentationSequential(
        stock.Resize(size[::-1]),
        stock.RandomAffine(0, translate=(0.1, 0.1), scale=(0.8, 1.3), p=1),
        stock.RandomHorizontalFlip(),
        stock.RandomMotionBlur((5, 19), 45.0, 0.0, border_type="reflect", p=blur + shake),
        stock.RandomGamma((1.0, 2.5), (0.2, 1.0), p=light),
        stock.RandomRain(number_of_drops=(500, 2500), p=rain),
        stock.RandomSnow(p=snow),
        stock.RandomPlasmaBrightness(p=fog),
        stock.RandomGaussianNoise(std=0.08, p=noise + light),
        data_keys=["input", "bbox_xyxy_edge"],
    )
