"""Labels in COCO form, and the image files that they are for."""

import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel, FiniteFloat, ValidationError

from slap_ros import SlapError
from slap_ros.core.boxes import Box
from slap_ros.sources.listing import folded
from slap_ros.storage.files import read_json

SAME_SHAPE = 0.02  # relative difference in width over height, from rounding a scaled image


class CocoImage(BaseModel):
    id: int
    file_name: str = ""
    width: FiniteFloat | None = None
    height: FiniteFloat | None = None

    def scale_to(self, width: int, height: int, where: Path) -> tuple[float, float]:
        """The factors that take its boxes to a copy of the image at another size."""
        if not (self.width and self.height):
            return 1, 1
        scale = width / self.width, height / self.height
        if not math.isclose(*scale, rel_tol=SAME_SHAPE):
            raise SlapError(
                f"{where} labels image {self.file_name or self.id} at {self.width:g}x"
                f"{self.height:g}, but it is {width}x{height}. Was it cropped or turned since?"
            )
        return scale


class _Annotation(BaseModel):
    image_id: int
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False


class _Category(BaseModel):
    id: int
    name: str


class Coco(BaseModel):
    images: list[CocoImage]
    annotations: list[_Annotation]
    categories: list[_Category]

    @classmethod
    def read(cls, path: Path) -> "Coco":
        if not path.is_file():
            raise SlapError(f"{path} does not exist.")
        return cls.parse(read_json(path), path)

    @classmethod
    def parse(cls, tree: Any, path: Path) -> "Coco":
        try:
            coco = cls.model_validate(tree)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "top level"
            raise SlapError(f"{path} is not in COCO form: {where}: {fault['msg']}.") from error
        for field, listed in (("category_id", coco.categories), ("image_id", coco.images)):
            used = {getattr(annotation, field) for annotation in coco.annotations}
            if unknown := used - (ids := {item.id for item in listed}):
                raise SlapError(f"{path} uses {field} {min(unknown)}, which it does not list.")
            if len(ids) < len(listed):
                raise SlapError(f"{path} lists the same {field} twice.")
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


class ImageFinder:
    """The file that a `file_name` means. Tools write it with the folders of another machine, with
    either kind of slash, or quoted as in a URL."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._by_name = defaultdict(list)
        for file in files:
            self._by_name[folded(file.name)].append(file)

    def find(self, file_name: str, labels: Path) -> Path:
        """`labels` is the COCO file that names it."""
        found: list[Path] = []
        for written in map(PureWindowsPath, (file_name, unquote(file_name))):
            if found := self._by_name.get(folded(written.name), []):
                break
        ranks = {file: _likeness(file, written, labels) for file in found}
        top = max(ranks.values(), default=None)
        best = [file for file, rank in ranks.items() if rank == top]
        if len(best) != 1:
            raise SlapError(f"{labels} lists '{file_name}', and {len(best)} images match it.")
        return best[0]


def _likeness(file: Path, written: PureWindowsPath, labels: Path) -> tuple[int, bool, bool]:
    """Splits often repeat names. A split's labels lie in its folder, or are named after it."""
    shared = sum(file.parts[-count:] == written.parts[-count:] for count in range(1, 9))
    return shared, labels.parent in file.parents, folded(file.parent.name) in folded(labels.stem)
