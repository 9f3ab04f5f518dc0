"""The user's example images, one folder for each condition, and their embeddings."""

import functools
import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from slap_ros import SlapError
from slap_ros.core.decoding import DecodeError, read_image
from slap_ros.sources.listing import in_order, is_image
from slap_ros.storage.files import write_atomically

log = logging.getLogger(__name__)
MAX_IMAGES = 5000  # images in all
CAMERAS = ("1", "2")  # the folders within a condition's, for cameras that are unlike
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")

Files = dict[str, list[list[Path]]]  # by condition, then view


@dataclass(frozen=True)
class Examples:
    names: list[str]
    embeddings: np.ndarray  # views x N x features
    labels: np.ndarray


def list_examples(folder: Path, views: int) -> Files:
    """This is quick, so that a fault shows before any model is loaded."""
    folder = folder.expanduser()
    if not folder.is_dir():
        raise SlapError(f"The folder of example images, {folder}, does not exist.")
    found: Files = {}
    for entry in _entries(folder):
        if not entry.is_dir():
            log.warning("Skipping %s: it is in no condition's folder.", entry)
        elif (name := entry.name.strip()).casefold() in map(str.casefold, found):
            raise SlapError(f"{folder} has two folders for the condition '{name}'. Merge them.")
        else:
            found[name] = _by_view(entry, views)
    if len(found) < 2:
        has = f"only '{next(iter(found))}'" if found else "none"
        raise SlapError(
            f"{folder} needs a folder for each of two conditions or more, such as dry/ and wet/. "
            f"It has {has}."
        )
    if (count := sum(max(map(len, files)) for files in found.values())) > MAX_IMAGES:
        raise SlapError(
            f"{folder} has {count} images, and the most is {MAX_IMAGES}. A few will do."
        )
    return found


def embed_examples(
    files: Files, embed: Callable[[np.ndarray], np.ndarray], cache: Path
) -> Examples:
    """Where one camera has fewer examples of a condition than the other, they are repeated."""
    known: dict[str, np.ndarray] = {}
    with suppress(OSError, SafetensorError):
        known = safetensors.numpy.load(cache.read_bytes())
    used: dict[str, np.ndarray] = {}

    @functools.cache  # views often share their images
    def embedded(paths: tuple[Path, ...]) -> np.ndarray:
        vectors = []
        for path in paths:
            key = hashlib.sha256(path.read_bytes()).hexdigest()
            try:
                if key not in used:
                    used[key] = known[key] if key in known else embed(read_image(path))
                vectors.append(used[key])
            except DecodeError as error:
                log.warning("Skipping %s", error)
        if not vectors:
            raise SlapError(f"None of the images in {paths[0].parent} can be read.")
        return np.array(vectors)

    blocks = []
    for views in files.values():
        each = [embedded(tuple(paths)) for paths in views]
        rows = np.arange(max(map(len, each)))
        blocks.append(np.stack([vectors[rows % len(vectors)] for vectors in each]))
    if used.keys() != known.keys():
        with suppress(OSError):  # it only saves time
            write_atomically(cache, safetensors.numpy.save(used))
    labels = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return Examples(list(files), np.concatenate(blocks, 1), labels)


def _entries(folder: Path) -> list[Path]:
    paths = in_order(folder.iterdir())
    return [p for p in paths if not p.name.startswith(".") and p.name.lower() not in _CLUTTER]


def _by_view(folder: Path, views: int) -> list[list[Path]]:
    shared = _images(folder)
    own = [_images(folder / name) if (folder / name).is_dir() else [] for name in CAMERAS[:views]]
    for name, images in zip(CAMERAS, own, strict=False):
        if not images and not shared:
            for_one = f" for camera {name}" if any(own) else ""
            raise SlapError(f"{folder} holds no image{for_one}. Add a few, or remove the folder.")
    return [shared + images for images in own]


def _images(folder: Path) -> list[Path]:
    images = []
    for path in _entries(folder):
        if path.is_file() and is_image(path):
            images.append(path)
        elif not path.is_dir():
            log.warning("Skipping %s: it is no JPEG, PNG or the like.", path)
        elif path.name not in CAMERAS:
            log.warning("Skipping %s: a camera's own examples go in a folder named 1 or 2.", path)
    return images
