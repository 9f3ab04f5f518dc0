"""How long each stage's unit of work takes on this machine, with the default settings."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from support.baselines import ultralytics_call
from support.scoring import source_path
from support.timing import race

from slap_ros.augmentation.effects import EFFECTS, Effects, EffectSpec, to_batch, to_images
from slap_ros.core.allocator import keep_freed_memory
from slap_ros.core.images import resize, shrink
from slap_ros.core.messages import Batch
from slap_ros.core.settings.parsing import parse_assignments
from slap_ros.core.text import table
from slap_ros.labeling.teachers.box_voter import BoxVoter
from slap_ros.models.export import load_frozen
from slap_ros.models.registry import load_detector
from slap_ros.models.runtime.devices import pick_device
from slap_ros.models.settings import build_settings, teacher_config
from slap_ros.sources.opening import open_source
from slap_ros.training.student import Student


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

    serving = load_frozen(settings.model, settings.input_size, settings)
    config = teacher_config(settings, settings.model)
    teachers = BoxVoter("model", load_frozen(settings.model, config.size, settings), config)
    small, boxes = shrink(image, serving.detect(image, settings.threshold), settings.input_size)
    size = settings.training.batch_size
    batch = Batch([""] * size, np.stack([small] * size), [boxes] * size, 0)
    student = Student(load_detector(settings.model, settings.input_size), settings)
    student.fit_projection([image])
    effects, specs = Effects(0, device), [EffectSpec(name, 0.7, 0.7) for name in EFFECTS]

    def harden(_: object) -> np.ndarray:
        return to_images(effects.apply(to_batch([small] * len(specs), device), specs))

    ways = {  # each ends with a copy to the CPU, and so waits for a GPU
        "Detect a 640x480 frame": lambda _: serving.detect(image, settings.threshold),
        "Label it": lambda _: teachers.passes(image),
        "One image per effect": harden,
        f"A training step on {size} images": lambda _: student.step(batch),
    }
    family, _, path = settings.model.partition(":")
    if family == "ultralytics":
        for bits in (32,) if device == "cpu" else (32, 16):
            theirs = ultralytics_call(path, settings.input_size, device, bits)
            name = f"Ultralytics' own call, in {bits} bits"
            ways[name] = partial(lambda call, _: call(image, settings.threshold), theirs)
    rows = [[name, f"{t['p50']:.1f}", t["runs"]] for name, t in race(ways, [None], 6).items()]
    print(table([device, "Median, ms", "Runs"], rows))
    if device != "cpu":
        print(f"Peak GPU memory, all stages: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
