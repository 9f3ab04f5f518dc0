"""Finding and ordering files, as people's tools and systems name them."""

import os
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

from slap_ros import SlapError

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def folded(name: str) -> str:
    """The same in any letter case, and with accents composed or, as macOS writes them, not."""
    return unicodedata.normalize("NFC", name).casefold()


def in_order(paths: Iterable[Path]) -> list[Path]:
    """Sorted by name in any letter case, with `2` before `10`, and `1.25` before `1.5`."""

    def key(path: Path) -> tuple[list[str | Decimal], Path]:
        pieces = re.split(r"(\d+(?:\.\d+)?)", folded(str(path.parent / path.stem)))
        return [Decimal(one) if index % 2 else one for index, one in enumerate(pieces)], path

    return sorted(paths, key=key)


def files_under(folder: Path) -> list[Path]:
    """In order, without hidden files and folders, or the one that macOS adds to an archive."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        above = {one.resolve() for one in (here, *here.parents)}  # a link to one would loop
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX")) and (here / name).resolve() not in above
        ]
        files += [here / name for name in names if not name.startswith(".")]
    return in_order(files)


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise SlapError(f"Cannot read {path} as UTF-8 text: {error}") from error
