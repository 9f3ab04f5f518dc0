"""Video files, through PyAV."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from slap_ros import SlapError
from slap_ros.core.decoding import MAX_PIXELS, check_size, undecodable
from slap_ros.sources.source import Frame, Source

log = logging.getLogger(__name__)
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
# The PyAV for Python 3.10 would refuse a video whose title is not in UTF-8.
_ANY_METADATA: Any = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
UNKNOWN_RATE = 25  # frames per second, for a bare stream that names none


def to_rgb(frame: av.VideoFrame) -> np.ndarray:
    return np.ascontiguousarray(frame.to_ndarray(format="rgb24"))


class Video(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        unreadable = SlapError(f"{path} is not a video, an image or a bag that can be read.")
        try:
            with self._open() as container:
                if not (stream := _video_stream(container)):
                    raise unreadable
                codec = stream.codec_context
                check_size(max(codec.width, 1), max(codec.height, 1))
                # A header's count may be missing, or only a guess from the rate.
                packets = [packet.is_discard for packet in _packets(container, stream)]
                stated = stream.frames
        except av.FFmpegError as error:
            raise unreadable from error
        if all(packets):
            raise unreadable
        if stated > len(packets):
            log.warning("%s holds %d of the %d frames that it lists.", path, len(packets), stated)
        super().__init__(path, packets.count(False))

    def _open(self) -> Any:
        options = {"protocol_whitelist": "file"}  # a playlist could name any address
        return av.open(str(self.path), options=options, **_ANY_METADATA)

    def _all_frames(self) -> Iterator[Frame]:
        with self._open() as container:
            stream = _video_stream(container)
            codec = stream.codec_context
            codec.thread_type, codec.options = "AUTO", DECODER_OPTIONS
            period = 1 / float(stream.guessed_rate or UNKNOWN_RATE)
            time, shift, matrix = -period, None, None
            for position, frame in enumerate(_decoded(container, stream), 1):
                # Where stamps are missing or start again, the frames go on at the usual rate.
                stamp = None if frame is None else frame.time
                if stamp is not None and (shift is None or stamp + shift < time):
                    shift = time + period - stamp
                time = time + period if stamp is None or shift is None else stamp + shift
                if frame is None:
                    yield Frame(position, time, time, undecodable("The video is damaged here."))
                    continue
                matrix = matrix or _display_matrix(frame)
                yield Frame(position, time, time, partial(_as_displayed, frame, matrix))


def _video_stream(container: Any) -> Any:
    stream = container.streams.best("video")
    is_text = container.format.name == "tty"  # FFmpeg would draw a text file as a terminal does
    return stream if stream and stream.codec_context and not is_text else None


def _packets(container: Any, stream: Any) -> Iterator[av.Packet]:
    """As far as the file can be read."""
    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux(stream) if packet.size)


def _decoded(container: Any, stream: Any) -> Iterator[av.VideoFrame | None]:
    """None for a packet that is damaged."""
    for packet in itertools.chain(_packets(container, stream), [None]):
        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError:
            frames = [None]
        for frame in frames:
            if frame is not None:
                frame.time_base = stream.time_base
            yield frame


def _display_matrix(frame: av.VideoFrame) -> tuple[int, int, int, int]:
    """How the header says to turn or mirror the picture: x' = ax + cy and y' = bx + dy."""
    stated = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(bytes(stated), np.int32)[:5] if stated else (1, 0, 0, 0, 1)
    return int(a), int(b), int(c), int(d)


def _as_displayed(frame: av.VideoFrame, matrix: tuple[int, int, int, int]) -> np.ndarray:
    image, (a, b, c, d) = to_rgb(frame), matrix
    if abs(b) > abs(a):
        image, a, d = cv2.transpose(image), c, b
    for sign, axis in ((a, 1), (d, 0)):
        image = cv2.flip(image, axis) if sign < 0 else image
    return image
