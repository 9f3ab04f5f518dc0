"""Topics that carry a video stream, one packet in each message, in bags and live."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

import av

from slap_ros.core.decoding import Picture, undecodable
from slap_ros.sources.fields import seconds
from slap_ros.sources.video import DECODER_OPTIONS, to_rgb

VIDEO_TYPES = ("ffmpeg_image_transport_msgs/msg/FFMPEGPacket", "foxglove_msgs/msg/CompressedVideo")
MAX_DELAYED = 32  # packets. No codec holds a frame back for longer.
_CODECS = {  # by what a message calls it or its encoder, such as libx264 or hevc_nvenc
    r"[hx]\.?264|avc": "h264",
    r"[hx]\.?265|hevc": "hevc",
    r"av1|rav1e": "libdav1d",
    r"vp9": "vp9",
    r"vp8|libvpx\b": "vp8",
}
_NO_DELAY = {"libdav1d": {"max_frame_delay": "1"}}
_BEFORE_KEYFRAME = "The video stream has not had a keyframe since it began or was damaged."


class StreamDecoder:
    """Give it every message of a camera's topic, in order. It gives one image message for each,
    though some come late. Messages that are no packets pass through."""

    def __init__(self, make_header: Callable[..., Any] = SimpleNamespace) -> None:
        """`make_header` makes one from `stamp` and `frame_id`, for a message that has none."""
        self._make_header, self._numbers = make_header, itertools.count()
        self._context: Any = None
        self._codec, self._has_keyframe = "", False
        self._headers: dict[int, Any] = {}  # of the packets whose frames have yet to come out

    def add(self, message: Any) -> Iterator[Any]:
        name = _codec_name(message)
        codec = next((ours for theirs, ours in _CODECS.items() if re.search(theirs, name)), "")
        if codec != self._codec:
            yield from self.flush()
        if not codec:
            is_packet = hasattr(message, "pts") or hasattr(message, "timestamp")
            cause = f"The video codec '{name}' is not supported."
            yield _lost(self._header(message), cause) if is_packet else message
            return
        if not self._context:
            self._context, self._codec = av.CodecContext.create(codec, "r"), codec
            self._context.options = DECODER_OPTIONS | _NO_DELAY.get(codec, {})
        packet = av.Packet(bytes(message.data))
        packet.pts = number = next(self._numbers)
        self._headers[number] = self._header(message)
        try:
            if packet.size:  # an empty one would end the stream
                yield from self._pictures(self._context.decode(packet))
        except av.FFmpegError:
            yield _lost(self._headers.pop(number), _BEFORE_KEYFRAME)
        yield from self._give_up(number - MAX_DELAYED)

    def flush(self) -> Iterator[Picture]:
        """The frames that are still held back, as the stream has ended."""
        context, self._context, self._codec = self._context, None, ""
        with suppress(av.FFmpegError):
            yield from self._pictures(context.decode(None) if context else [])
        yield from self._give_up(math.inf)
        self._has_keyframe = False

    def _pictures(self, frames: list[av.VideoFrame]) -> Iterator[Picture]:
        for frame in frames:
            if frame.pts not in self._headers:
                continue
            if frame.key_frame:
                self._has_keyframe = True
                yield from self._give_up(frame.pts)
            header = self._take_header(frame.pts)
            if self._has_keyframe and not frame.is_corrupt:
                yield Picture(header, partial(to_rgb, frame))
            else:
                yield _lost(header, _BEFORE_KEYFRAME)

    def _take_header(self, number: int) -> Any:
        """Frames come out in the order of their capture, and so take the stamps in that order."""
        own = self._headers.pop(number)
        earlier = {n: seconds(one.stamp) - seconds(own.stamp) for n, one in self._headers.items()}
        first = min(earlier, key=lambda n: earlier[n], default=None)
        if first is None or not -1 < earlier[first] < 0:
            return own
        own, self._headers[first] = self._headers[first], own
        return own

    def _give_up(self, before: float) -> Iterator[Picture]:
        for number in [number for number in self._headers if number < before]:
            yield _lost(self._headers.pop(number), _BEFORE_KEYFRAME)

    def _header(self, message: Any) -> Any:
        if hasattr(message, "header"):
            return message.header
        return self._make_header(stamp=message.timestamp, frame_id=message.frame_id)


def _codec_name(message: Any) -> str:
    """As in "h264", "h264;yuv420p;bgr8" and "bgr8; h264 compressed". Empty for a raw image."""
    name = message.encoding if hasattr(message, "pts") else getattr(message, "format", "")
    return str(name).lower()


def _lost(header: Any, cause: str) -> Picture:
    return Picture(header, undecodable(cause))
