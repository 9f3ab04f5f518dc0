"""Labels in YOLO form: a list of the classes, and a text file for each image."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from slap_ros import SlapError
from slap_ros.core.boxes import Box
from slap_ros.core.yaml_files import read_yaml
from slap_ros.sources.listing import folded, is_image, read_lines

log = logging.getLogger(__name__)
_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
MARGIN = 0.01  # by which rounding may put a corner outside the image


@dataclass(frozen=True)
class ClassList:
    names: dict[str, str]  # by number
    has_keypoints: bool = False  # then they follow each box, and would pass for an outline


def find_classes(folder: Path, files: Sequence[Path]) -> ClassList | None:
    """From a YAML file at the top, or else from lists of one name a line."""
    found = {}
    for file in files:
        is_yaml = file.parent == folder and file.suffix.lower() in (".yaml", ".yml")
        if is_yaml and "names" in (tree := read_yaml(file)):
            found[file] = ClassList(_numbered(tree["names"], file), "kpt_shape" in tree)
    found = found or {
        file: ClassList(_numbered(read_lines(file), file))
        for file in files
        if folded(file.name) in _CLASS_LISTS
    }
    first = next(iter(found), None)
    for file, classes in found.items():
        if first and classes != found[first]:
            raise SlapError(f"{first} and {file} list different classes. Remove the wrong one.")
    return found[first] if first else None


def _numbered(listed: object, path: Path) -> dict[str, str]:
    if not isinstance(listed, list | dict):
        raise SlapError(f"{path} has no list of class 'names'.")
    pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
    return {str(number): text for number, name in pairs if (text := str(name).strip())}


def read_yolo(files: Sequence[Path], classes: ClassList) -> dict[Path, list[Box]]:
    """Each image's boxes, in fractions of its sides."""
    texts: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for file in files:
        if file.suffix.lower() == ".txt" and folded(file.name) not in _CLASS_LISTS:
            texts[_place(file)].append(file)
    labels = {image: _label_file(image, texts) for image in files if is_image(image)}

    # By YOLO's convention, an image with no file in `labels` shows background. That holds only
    # where the others have theirs, and where no label file is left over that may be its own.
    used = {*labels.values()}
    doubtful = {file.parent for found in texts.values() for file in found if file not in used}
    complete = {
        image.parent
        for image, label in labels.items()
        if label and label.parent != image.parent and label.parent not in doubtful
    }
    boxes = {
        image: _read_boxes(label, classes) if label else []
        for image, label in labels.items()
        if label or image.parent in complete
    }
    left_out = [image for image in labels if image not in boxes]
    if boxes and left_out:
        log.warning(
            "Leaving out %d images with no label file, such as %s.", len(left_out), left_out[0]
        )
    return boxes


def _place(file: Path) -> tuple[str, ...]:
    return tuple(map(folded, (*file.parent.parts, file.stem)))


def _label_place(image: Path) -> tuple[str, ...]:
    """With `labels` in place of the last folder named `images`, if there is one."""
    *folders, stem = _place(image)
    if "images" in folders:
        folders[len(folders) - 1 - folders[::-1].index("images")] = "labels"
    return (*folders, stem)


def _label_file(image: Path, texts: dict[tuple[str, ...], list[Path]]) -> Path | None:
    found = texts.get(_label_place(image)) or texts.get(_place(image), [])
    found = [file for file in found if file.stem == image.stem] or found
    if len(found) > 1:
        raise SlapError(f"Both {found[0]} and {found[1]} could label {image}. Remove one.")
    return found[0] if found else None


def _read_boxes(path: Path, classes: ClassList) -> list[Box]:
    lines = enumerate(read_lines(path), 1)
    return [_box(line, classes, f"{path}, line {n}") for n, line in lines if line.strip()]


def _box(line: str, classes: ClassList, where: str) -> Box:
    try:
        number, *values = map(float, line.split())
    except ValueError:
        number, values = 0, []
    values = values[:4] if classes.has_keypoints else values
    in_range = all(-MARGIN <= value <= 1 + MARGIN for value in values)
    if len(values) < 4 or len(values) % 2 or not in_range:
        raise SlapError(
            f"{where}: '{line[:80]}' is neither 'class x y width height' nor a class and the "
            "points of an outline, in 0..1."
        )
    if not (name := classes.names.get(f"{number:g}")):
        raise SlapError(f"{where}: class {number:g} has no name.")
    if len(values) > 4:
        xs, ys = values[::2], values[1::2]
        return Box(name, (min(xs), min(ys), max(xs), max(ys)), origin="user")
    x, y, w, h = values
    return Box(name, (x - w / 2, y - h / 2, x + w / 2, y + h / 2), origin="user")
