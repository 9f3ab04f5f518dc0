"""From a path to the source that reads it."""

from pathlib import Path

from slap_ros import SlapError
from slap_ros.sources.bags import Bag, bag_files
from slap_ros.sources.image_folder import ImageFolder
from slap_ros.sources.listing import is_image
from slap_ros.sources.source import Source
from slap_ros.sources.video import Video


def open_source(
    path: Path, topic: str = "", frames: slice = slice(None), motion_topic: str = ""
) -> Source:
    path = path.expanduser().absolute()
    if not path.exists():
        raise SlapError(f"{path} does not exist.")
    if files := bag_files(path):
        return Bag(path, files, topic, motion_topic).select(frames)
    return (ImageFolder(path) if path.is_dir() or is_image(path) else Video(path)).select(frames)


def open_cameras(paths: list[Path], topics: list[str], frames: slice) -> list[Source]:
    """One camera or two. A single path or topic holds for both."""
    count = max(len(paths), len(topics))
    if count > 2:
        raise SlapError(f"Give one camera or two, not {count}.")
    each = zip((paths * 2)[:count], (topics or [""]) * 2, strict=False)
    sources = [open_source(path, topic, frames) for path, topic in each]
    if count == 2 and sources[0].is_known_as(sources[1].identity):
        raise SlapError(f"Both cameras are {sources[0].identity}. For one camera, name it once.")
    return sources
