"""Videos and folders of images."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from slap_ros import SlapError
from slap_ros.sources.decode import DecodeError, check_size, read_image
from slap_ros.sources.listing import in_order, is_image
from slap_ros.sources.source import Frame, Source

FOLDER_RATE = 5.0  # frames per second, since stills have no time of their own


class Stills(Source):
    def __init__(self, path: Path) -> None:
        self.files = in_order(filter(is_image, path.iterdir())) if path.is_dir() else [path]
        if not self.files:
            raise SlapError(f"{path} holds neither images nor a bag.")
        super().__init__(path, len(self.files))

    def _all_frames(self) -> Iterator[Frame]:
        for index, file in enumerate(self.files):
            time = index / FOLDER_RATE
            yield Frame(index + 1, time, time, partial(read_image, file))


class Video(Source):
    def __init__(self, path: Path) -> None:
        capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
        if capture.isOpened():
            sides = (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
            check_size(*(max(1, int(capture.get(side))) for side in sides))
        if not capture.grab():
            raise SlapError(f"{path} is not a video, an image or a bag that can be read.")
        self._rate = capture.get(cv2.CAP_PROP_FPS)
        total = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        if total <= 0:  # a stream that was never closed, or a bare H.264 one, has no index
            total = 1 + sum(1 for _ in iter(capture.grab, False))
        capture.release()
        super().__init__(path, total)

    def _all_frames(self) -> Iterator[Frame]:
        capture = cv2.VideoCapture(str(self.path), cv2.CAP_FFMPEG)

        def decode() -> np.ndarray:
            fine, bgr = capture.retrieve()
            if not fine:
                raise DecodeError("The video is damaged here.")
            return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)

        try:
            for index in itertools.count():
                if not capture.grab():
                    return
                yield Frame(index + 1, index / self._rate, index / self._rate, decode)
        finally:
            capture.release()
