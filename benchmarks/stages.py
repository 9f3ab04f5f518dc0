"""How long each stage's unit of work takes on this machine, with the default settings."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scoring import source_path

from slap_ros.allocator import keep_freed_memory
from slap_ros.augmentation.effects import CONDITIONS, Effects, to_batch, to_images
from slap_ros.config import build_settings, parse_assignments
from slap_ros.images import resize, shrink
from slap_ros.labeling.teacher import Teachers
from slap_ros.messages import Batch
from slap_ros.models.engines import pick_device
from slap_ros.models.registry import load_detector
from slap_ros.models.versions import load_frozen
from slap_ros.sources.opening import open_source
from slap_ros.table import table
from slap_ros.training.student import Student

SECONDS = 6  # per row


def timed(work: Callable[[], object]) -> list[str]:
    for _ in range(3):
        work()
    times: list[float] = []
    while sum(times) < SECONDS:
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return [f"{1000 * np.median(times):.1f}", str(len(times))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    keep_freed_memory()
    settings = build_settings(parse_assignments(args.set))
    device = pick_device(settings)
    frames = iter(open_source(source_path(args.data, "campus")))
    image = resize(next(frames).decode(), (640, 480))

    serving, teachers = (
        load_frozen(settings.model, settings.input_size, settings),
        Teachers(settings),
    )
    small, boxes = shrink(image, teachers.label(image), settings.input_size)
    size = settings.training.batch_size
    batch = Batch([""] * size, np.stack([small] * size), [boxes] * size, 0)
    student = Student(load_detector(settings.model), settings)
    student.measure_retention([image])
    effects, level = Effects(0, device), torch.full((len(CONDITIONS),), 0.7)

    def harden() -> np.ndarray:
        return to_images(
            effects.apply(to_batch([small] * len(level), device), CONDITIONS, level, level)
        )

    rows = [
        ["Detect a 640x480 frame", *timed(lambda: serving.detect(image, settings.threshold))],
        ["Label it", *timed(lambda: teachers.label(image))],
        ["Six images, one per effect", *timed(harden)],
        [f"A training step on {size} images", *timed(lambda: student.step(batch, {}))],
    ]
    print(table([str(device), "Median, ms", "Runs"], rows))
    if device.type == "cuda":
        print(f"Peak GPU memory, all stages: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
