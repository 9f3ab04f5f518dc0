"""A user's own labelled images, in COCO or YOLO form."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from slap_ros import SlapError
from slap_ros.core.boxes import Box
from slap_ros.core.classes import spellings
from slap_ros.core.decoding import image_size, read_image
from slap_ros.core.text import first_few
from slap_ros.sources.coco_labels import Coco, ImageFinder
from slap_ros.sources.listing import files_under, is_image
from slap_ros.sources.yolo_labels import find_classes, read_yolo
from slap_ros.storage.files import read_json

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    boxes: list[Box]
    in_fractions: bool = False

    def load(self) -> tuple[np.ndarray, list[Box]]:
        image = read_image(self.path)
        height, width = image.shape[:2] if self.in_fractions else (1, 1)
        return image, [box.moved(width, height) for box in self.boxes]


def read_labelled(folder: Path) -> list[LabelledImage]:
    """The images under a folder, of every split, with their YOLO or COCO labels."""
    folder = folder.expanduser().resolve()
    if not folder.is_dir():
        raise SlapError(f"The labelled folder {folder} does not exist.")
    files, examples = files_under(folder), []
    if classes := find_classes(folder, files):
        examples = [
            LabelledImage(*one, in_fractions=True) for one in read_yolo(files, classes).items()
        ]
    examples = examples or _read_coco(files)
    if not any(example.boxes for example in examples):
        raise SlapError(
            f"{folder} holds no image with labels. It needs COCO .json files, or YOLO .txt files "
            "with a data.yaml, a classes.txt or an obj.names."
        )
    return examples


def read_labelled_for(folder: str, classes: Iterable[str]) -> list[LabelledImage]:
    """A folder with none of the model's classes would teach only background, and guard nothing."""
    examples, known = read_labelled(Path(folder)) if folder else [], spellings(classes)
    counts = Counter(box.name for example in examples for box in example.boxes)
    others = [f"'{name}' ({n})" for name, n in counts.most_common() if name.casefold() not in known]
    listed = first_few(others, 10)
    if others and len(others) == len(counts):
        raise SlapError(f"None of the classes in {folder} is one to be detected: {listed}.")
    if others:
        log.warning(
            "These labels in %s are of no class that is detected, and so count as background: %s.",
            folder,
            listed,
        )
    return examples


def _read_coco(files: Sequence[Path]) -> list[LabelledImage]:
    finder = ImageFinder(filter(is_image, files))
    examples, labelled_by = [], dict[Path, Path]()
    for path in (file for file in files if file.suffix.lower() == ".json"):
        tree = read_json(path)
        if not (isinstance(tree, dict) and tree.keys() & {"images", "annotations"}):
            continue
        coco = Coco.parse(tree, path)
        boxes = coco.boxes()
        for image in coco.images:
            file = finder.find(image.file_name, path)
            if file in labelled_by:
                raise SlapError(f"{file} is labelled twice: in {labelled_by[file]} and in {path}.")
            labelled_by[file], scale = path, image.scale_to(*image_size(file), path)
            examples.append(LabelledImage(file, [box.moved(*scale) for box in boxes[image.id]]))
    return examples
