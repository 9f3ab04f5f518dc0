"""From a path to the source that reads it."""

from pathlib import Path

from slap_ros import SlapError
from slap_ros.sources.bags import Bag, is_bag_file
from slap_ros.sources.files import Stills, Video, in_order, is_image
from slap_ros.sources.source import Source


def open_source(
    path: Path, topic: str = "", frames: slice = slice(None), motion_topic: str = ""
) -> Source:
    path = path.expanduser().absolute()
    if not path.exists():
        raise SlapError(f"{path} does not exist.")
    if parts := _bag_parts(path):
        return Bag(path, parts, topic, motion_topic).select(frames)
    return (Stills(path) if path.is_dir() or is_image(path) else Video(path)).select(frames)


def _bag_parts(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if is_bag_file(path) else []
    if (path / "metadata.yaml").exists():
        return [path]
    return in_order(filter(is_bag_file, path.iterdir()))
