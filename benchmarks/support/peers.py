"""What users would run instead of the default model, and instead of the augmenter."""

from collections.abc import Callable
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

Shape = tuple[int, int]
Way = Callable[[Any], object]


def pixels(message: Any) -> np.ndarray:
    return np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, 3)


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
        return self.detect(cv2.cvtColor(pixels(message), cv2.COLOR_BGR2RGB), 0.7)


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
