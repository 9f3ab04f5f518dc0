"""A user's own labelled images, in COCO or YOLO form."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from slap_ros import SlapError
from slap_ros.boxes import Box
from slap_ros.class_names import spellings
from slap_ros.config_input import read_yaml
from slap_ros.sources.decode import read_image
from slap_ros.sources.files import in_order, is_image
from slap_ros.workdir import read_json


class _Image(BaseModel):
    id: int
    file_name: str = ""


class _Annotation(BaseModel):
    image_id: int
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False


class _Category(BaseModel):
    id: int
    name: str


class Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]

    @classmethod
    def read(cls, path: Path) -> "Coco":
        if not path.is_file():
            raise SlapError(f"{path} does not exist.")
        try:
            coco = cls.model_validate(read_json(path))
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "top level"
            raise SlapError(f"{path} is not in COCO form: {where}: {fault['msg']}.") from error
        for field, listed in (("category_id", coco.categories), ("image_id", coco.images)):
            used = {getattr(annotation, field) for annotation in coco.annotations}
            if unknown := used - {item.id for item in listed}:
                raise SlapError(f"{path} uses {field} {min(unknown)}, which it does not list.")
        return coco

    def boxes(self) -> dict[int, list[Box]]:
        """By image id."""
        names = {category.id: category.name.strip() for category in self.categories}
        boxes: dict[int, list[Box]] = {image.id: [] for image in self.images}
        for one in self.annotations:
            x, y, w, h = one.bbox
            box = Box(
                names[one.category_id], (x, y, x + w, y + h), ignore=one.iscrowd, origin="user"
            )
            boxes[one.image_id].append(box)
        return boxes


@dataclass(frozen=True)
class Example:
    path: Path
    boxes: list[Box]
    in_fractions: bool = False

    def load(self) -> tuple[np.ndarray, list[Box]]:
        image = read_image(self.path)
        height, width = image.shape[:2] if self.in_fractions else (1, 1)
        return image, [box.moved(width, height) for box in self.boxes]


def read_labelled(folder: Path) -> list[Example]:
    """The images under a folder, with the labels in its one COCO file or its YOLO text files."""
    folder = folder.expanduser()
    if not folder.is_dir():
        raise SlapError(f"The labelled folder {folder} does not exist.")
    images = in_order(filter(is_image, folder.rglob("*")))
    if (folder / "data.yaml").exists() or (folder / "classes.txt").exists():
        examples = _read_yolo(folder, images)
    elif len(files := [*folder.glob("*.json"), *folder.glob("annotations/*.json")]) == 1:
        examples = _read_coco(files[0], images)
    else:
        raise SlapError(
            f"{folder} must hold one COCO .json file (it has {len(files)}), "
            "or YOLO labels with a data.yaml or a classes.txt."
        )
    if not any(example.boxes for example in examples):
        raise SlapError(f"{folder} holds no image with labels.")
    return examples


def respell(boxes: Iterable[Box], classes: Iterable[str]) -> list[Box]:
    """The boxes of these classes, however they are written, under the classes' own spelling."""
    spelling = spellings(classes)
    return [
        replace(box, name=spelling[box.name.casefold()])
        for box in boxes
        if box.name.casefold() in spelling
    ]


def read_labelled_for(folder: str, classes: Iterable[str]) -> list[Example]:
    """A folder with none of the model's classes would teach only background, and guard nothing."""
    examples = read_labelled(Path(folder)) if folder else []
    boxes = [box for example in examples for box in example.boxes]
    if folder and not respell(boxes, classes):
        names = ", ".join(sorted({repr(box.name) for box in boxes})[:10])
        raise SlapError(f"None of the classes in {folder} is one to be detected: {names}.")
    return examples


def _read_coco(path: Path, files: list[Path]) -> list[Example]:
    coco = Coco.read(path)
    boxes = coco.boxes()
    by_name = defaultdict(list)
    for file in files:
        by_name[file.name].append(file)
    examples = []
    for image in coco.images:
        parts = PureWindowsPath(image.file_name).parts or ("",)  # takes either kind of slash
        found = by_name[parts[-1]]
        if len(found) > 1:
            found = [file for file in found if file.parts[-len(parts) :] == parts]
        if len(found) != 1:
            raise SlapError(f"{path} lists '{image.file_name}', and {len(found)} images match it.")
        examples.append(Example(found[0], boxes[image.id]))
    return examples


def _read_yolo(folder: Path, images: list[Path]) -> list[Example]:
    if (folder / "data.yaml").exists():
        listed = read_yaml(folder / "data.yaml").get("names")
    else:
        listed = read_lines(folder / "classes.txt")
    if not isinstance(listed, list | dict):
        raise SlapError(f"{folder / 'data.yaml'} has no list of class 'names'.")
    pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
    names = {str(number): str(name).strip() for number, name in pairs}
    examples = []
    for image in images:
        parts = ["labels" if part == "images" else part for part in image.relative_to(folder).parts]
        path = folder.joinpath(*parts).with_suffix(".txt")
        lines = enumerate(read_lines(path) if path.exists() else [], 1)
        boxes = [_yolo_box(line, names, f"{path}, line {n}") for n, line in lines if line.strip()]
        examples.append(Example(image, boxes, in_fractions=True))
    return examples


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise SlapError(f"Cannot read {path} as UTF-8 text: {error}") from error


def _yolo_box(line: str, names: dict[str, str], where: str) -> Box:
    number, *values = line.split()
    try:
        x, y, w, h = map(float, values)
        if not all(0 <= value <= 1.01 for value in (x, y, w, h)):
            raise ValueError
    except ValueError:
        raise SlapError(f"{where}: '{line}' is not 'class x y width height' in 0..1.") from None
    if not names.get(number):
        raise SlapError(f"{where}: class {number} has no name.")
    return Box(names[number], (x - w / 2, y - h / 2, x + w / 2, y + h / 2), origin="user")
