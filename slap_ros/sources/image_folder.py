"""Folders of images."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from slap_ros import SlapError
from slap_ros.core.decoding import read_image
from slap_ros.core.tone_map import ToneMap
from slap_ros.sources.listing import in_order, is_image
from slap_ros.sources.source import Frame, Source

FOLDER_RATE = 5.0  # frames per second, since stills have no time of their own


class ImageFolder(Source):
    def __init__(self, path: Path) -> None:
        self.files = in_order(filter(is_image, path.iterdir())) if path.is_dir() else [path]
        if not self.files:
            raise SlapError(f"{path} holds neither images nor a bag.")
        super().__init__(path, len(self.files))

    def _all_frames(self) -> Iterator[Frame]:
        tone_map = ToneMap()
        for index, file in enumerate(self.files):
            time = index / FOLDER_RATE
            yield Frame(index + 1, time, time, partial(read_image, file, tone_map))
