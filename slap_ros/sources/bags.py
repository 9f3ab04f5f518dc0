"""ROS 1 and ROS 2 bags, read without ROS."""

import logging
import struct
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import yaml
import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore

from slap_ros import SlapError
from slap_ros.core.decoding import IMAGE_TYPES, decode_message, undecodable
from slap_ros.core.tone_map import ToneMap
from slap_ros.sources.bag_files import PACKED, BagFile, Channel, Record
from slap_ros.sources.bag_formats import LARGEST, bag_format
from slap_ros.sources.fields import MOTION_TYPES, seconds, turning
from slap_ros.sources.listing import in_order
from slap_ros.sources.packets import VIDEO_TYPES, StreamDecoder
from slap_ros.sources.source import Frame, Source, is_same_file

log = logging.getLogger(__name__)
# Bags from before Iron carry no message definitions, and rosbags does not know these two.
_DEFINITIONS = dict(
    zip(
        VIDEO_TYPES,
        (
            "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\n"
            "uint8 flags\nbool is_bigendian\nuint8[] data",
            "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format",
        ),
        strict=True,
    )
)


def bag_files(path: Path) -> list[Path]:
    """The files of a recording, in order. Empty if it is no bag."""
    if not path.is_dir():
        return [path] if bag_format(path) else []
    files = in_order(filter(bag_format, path.iterdir()))
    # Playing a compressed bag leaves an unpacked copy beside each file.
    return [file for file in files if not file.with_name(file.name + PACKED).exists()]


class Bag(Source):
    def __init__(self, path: Path, files: list[Path], topic: str, motion_topic: str) -> None:
        self._files = _open_all(files)
        _note_missing(path)
        counts = sum((file.counts for file in self._files), Counter[Channel]())

        def choose(name: str, kind: str, types: tuple[str, ...]) -> str:
            offered = sorted({channel.topic for channel in counts if channel.kind in types})
            found = [key for key in offered if not name or key.strip("/") == name.strip("/")]
            if len(found) == 1:
                return found[0]
            if not offered:
                raise SlapError(f"{path} has no {kind} topic.")
            problem = f"has no {kind} topic '{name}'" if name else f"has several {kind} topics"
            raise SlapError(f"{path} {problem}. Choose one of: {', '.join(offered)}")

        self._topic = choose(topic, "image", (*IMAGE_TYPES, *VIDEO_TYPES))
        self._motion_topic = motion_topic and choose(motion_topic, "motion", MOTION_TYPES)
        super().__init__(path, sum(n for one, n in counts.items() if one.topic == self._topic))
        self.identity += f" {self._topic}"

    def is_known_as(self, identity: str) -> bool:
        path, _, topic = identity.rpartition(" ")
        return topic == self._topic and is_same_file(_storage(Path(path)), _storage(self.path))

    def _all_frames(self) -> Iterator[Frame]:
        decoder, tone_map = StreamDecoder(), ToneMap()
        waiting: deque[Frame] = deque()  # for their pictures, which a video stream may hold back

        def frame_of(message: Any) -> Frame:
            if message is None:
                return waiting.popleft()
            stamp, frame_id = seconds(message.header.stamp), message.header.frame_id
            decode = partial(decode_message, message, tone_map)
            return replace(waiting.popleft(), stamp=stamp, frame_id=frame_id, decode=decode)

        damaged = undecodable("The message is damaged.")
        for position, (recorded, message, rates) in enumerate(self._images(), 1):
            waiting.append(Frame(position, 0.0, recorded, damaged, turning=rates))
            yield from map(frame_of, decoder.add(message) if message else [None])
        yield from map(frame_of, decoder.flush())

    def _images(self) -> Iterator[tuple[float, Any, tuple[float, float] | None]]:
        """When each was recorded, the message, and the latest turning rates."""
        rates = None
        for file in self._files:
            for record in file.records({self._topic, self._motion_topic} - {""}):
                message = _deserialize(record)
                if record.channel.topic == self._topic:
                    yield record.recorded / 1e9, message, rates
                else:
                    rates = turning(message) if message else None


def _open_all(paths: list[Path]) -> list[BagFile]:
    files, faults = [], []
    for path in paths:
        try:
            files += [kind(path)] if (kind := bag_format(path)) else []
        except SlapError as error:  # as when the recorder had only just begun a new file
            faults.append(error)
    if not files:
        raise faults[0]
    for fault in faults:
        log.warning("%s Going on without it.", fault)
    return files


def _note_missing(folder: Path) -> None:
    """A folder's metadata is needed for nothing but this."""
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError):
        facts = yaml.safe_load((folder / "metadata.yaml").read_bytes())
        for name in facts["rosbag2_bagfile_information"]["relative_file_paths"]:
            if not (file := folder / Path(name).name).exists():
                log.warning("The bag lacks its file %s. Going on without it.", file)


def _storage(path: Path) -> Path:
    """A bag's folder and its only file are one recording."""
    return files[0] if len(files := bag_files(path)) == 1 else path


def _deserialize(record: Record) -> Any:
    """None if it is damaged."""
    raw = record.raw
    with suppress(SerdeError, TypesysError, AssertionError, LookupError, ValueError, struct.error):
        with suppress(zstandard.ZstdError):
            if raw[:4] == zstandard.FRAME_HEADER:  # each message is compressed by itself
                raw = zstandard.decompress(raw, LARGEST)
        return _deserializer(record.channel)(raw, record.channel.kind)
    return None


@cache
def _deserializer(channel: Channel) -> Callable[[bytes, str], Any]:
    types = get_typestore(Stores.ROS1_NOETIC if channel.is_ros1 else Stores.ROS2_HUMBLE)
    if channel.kind in _DEFINITIONS:
        found = get_types_from_msg(channel.definition or _DEFINITIONS[channel.kind], channel.kind)
        types.register({channel.kind: found[channel.kind]})
    return types.deserialize_ros1 if channel.is_ros1 else types.deserialize_cdr
