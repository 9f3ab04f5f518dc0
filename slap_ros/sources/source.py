"""What every recording offers, whatever its kind."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from slap_ros import SlapError
from slap_ros.core.decoding import DecodeError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Frame:
    position: int  # 1-based, in the whole source
    stamp: float  # as the camera gave it; may be 0, repeat or jump
    recorded: float  # when it was recorded, in seconds; never goes back
    decode: Callable[[], np.ndarray]  # call it before taking the next frame
    frame_id: str = "camera"
    turning: tuple[float, float] | None = None  # pitch and yaw rate in rad/s, if the bag has them

    def image(self) -> np.ndarray | None:
        """The pixels, or None, with a warning, if they do not decode."""
        try:
            return self.decode()
        except DecodeError as error:
            log.warning("Skipping frame %d. %s", self.position, error)
            return None


def is_same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


class Source(ABC):
    def __init__(self, path: Path, total: int) -> None:
        self.path, self.total = path, total
        self.identity = str(path)
        self.wanted = range(total)  # 0-based

    def is_known_as(self, identity: str) -> bool:
        """Whether that is its identity, by this path or by another way to the same file."""
        return is_same_file(Path(identity), self.path)

    def select(self, frames: slice) -> "Source":
        self.wanted = range(self.total)[frames]
        if not self.wanted:
            raise SlapError(f"{self.path} has {self.total} frames, and none of them is selected.")
        return self

    def __len__(self) -> int:
        return len(self.wanted)

    def __iter__(self) -> Iterator[Frame]:
        """It ends in an error if frames were decoded and every one of them failed."""
        failure: DecodeError | None = None
        has_decoded = False

        def decode(frame: Frame) -> np.ndarray:
            nonlocal failure, has_decoded
            try:
                image = frame.decode()
            except DecodeError as error:
                failure = error
                raise
            has_decoded = True
            return image

        for frame in self._wanted_frames():
            yield replace(frame, decode=partial(decode, frame))
        if failure and not has_decoded:
            raise SlapError(f"No frame of {self.path} could be read. {failure}")

    def _wanted_frames(self) -> Iterator[Frame]:
        position = 0
        for frame in self._all_frames():
            position = frame.position
            if position - 1 in self.wanted:
                yield frame
            if position > self.wanted[-1]:
                return
        log.warning("%s ends after %d of its %d frames.", self.path, position, self.total)

    @abstractmethod
    def _all_frames(self) -> Iterator[Frame]: ...
