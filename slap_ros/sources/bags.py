"""ROS 1 and ROS 2 bags, read without ROS."""

import dataclasses
import logging
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import apsw
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.typesys import Stores, get_typestore

from slap_ros import SlapError
from slap_ros.sources.decode import IMAGE_TYPES, DecodeError, decode_message
from slap_ros.sources.fields import MOTION_TYPES, seconds, turning
from slap_ros.sources.listing import in_order
from slap_ros.sources.salvage import Salvaged
from slap_ros.sources.source import Frame, Source, is_same_file

log = logging.getLogger(__name__)
_DAMAGE = (AnyReaderError, rosbag1.ReaderError, rosbag2.ReaderError, apsw.Error, OSError)


def is_bag_file(path: Path) -> bool:
    return path.suffix in (".bag", ".mcap", ".db3")


class Bag(Source):
    """One recording. `parts` are its folder, or its bare files in order."""

    def __init__(self, path: Path, parts: list[Path], topic: str, motion_topic: str) -> None:
        self._parts = _readable_parts(parts)
        topics: dict[str, tuple[str, int]] = {}
        for part in self._parts:
            with closing(_open(part)) as reader:
                for c in reader.connections:
                    topics[c.topic] = c.msgtype, topics.get(c.topic, ("", 0))[1] + c.msgcount

        def choose(name: str, kind: str, types: tuple[str, ...]) -> str:
            offered = sorted(key for key, (type_, n) in topics.items() if type_ in types and n)
            found = [key for key in offered if not name or key.strip("/") == name.strip("/")]
            if len(found) == 1:
                return found[0]
            if not offered:
                raise SlapError(f"{path} has no {kind} topic.")
            problem = f"has no {kind} topic '{name}'" if name else f"has several {kind} topics"
            raise SlapError(f"{path} {problem}. Choose one of: {', '.join(offered)}")

        self._topic = choose(topic, "image", IMAGE_TYPES)
        self._motion_topic = motion_topic and choose(motion_topic, "motion", MOTION_TYPES)
        super().__init__(path, topics[self._topic][1])
        self.identity += f" {self._topic}"

    def is_known_as(self, identity: str) -> bool:
        path, _, topic = identity.rpartition(" ")
        return topic == self._topic and is_same_file(_storage(Path(path)), _storage(self.path))

    def _all_frames(self) -> Iterator[Frame]:
        position, rates = 0, None
        for topic, recorded, message in self._messages():
            if topic == self._motion_topic:
                rates = turning(message) if message else None
                continue
            position += 1
            frame = Frame(position, 0.0, recorded, partial(_decode, message), turning=rates)
            if message:
                stamp, frame_id = seconds(message.header.stamp), message.header.frame_id
                frame = dataclasses.replace(frame, stamp=stamp, frame_id=frame_id)
            yield frame

    def _messages(self) -> Iterator[tuple[str, float, Any]]:
        for part in self._parts:
            with closing(_open(part)) as reader:
                chosen = [
                    c for c in reader.connections if c.topic in (self._topic, self._motion_topic)
                ]
                try:
                    for link, recorded, raw in reader.messages(chosen) if chosen else ():
                        yield link.topic, recorded / 1e9, _deserialize(reader, raw, link.msgtype)
                except _DAMAGE as error:
                    log.warning("The bag %s is damaged, and read only this far: %s", part, error)


def _storage(path: Path) -> Path:
    """A bag's folder and its only file are one recording."""
    files = [*filter(is_bag_file, path.iterdir())] if path.is_dir() else []
    return files[0] if len(files) == 1 else path


def _readable_parts(parts: list[Path]) -> list[Path | Salvaged]:
    found = _readable(parts[0])
    for part in parts[1:]:
        try:
            found += _readable(part)
        except SlapError as error:  # as when the recorder had only just begun a new file
            log.warning("%s Going on without it.", error)
    return found


def _readable(path: Path) -> list[Path | Salvaged]:
    """The part itself, or else what is left of it."""
    try:
        _open(path).close()
    except _DAMAGE as error:
        files = in_order(filter(is_bag_file, path.iterdir())) if path.is_dir() else []
        if files:
            log.warning("Reading the files of %s one by one, as it is damaged: %s", path, error)
            return _readable_parts(files)
        if path.is_dir() or not (rest := Salvaged(path)).connections:
            raise SlapError(f"Cannot read the bag {path}: {error}") from error
        count = sum(connection.msgcount for connection in rest.connections)
        log.warning("The bag %s is truncated. Its first %d messages can be read.", path, count)
        return [rest]
    return [path]


def _open(part: Path | Salvaged) -> Any:
    if isinstance(part, Salvaged):
        return part
    # Bags from before Iron carry no message definitions.
    reader = AnyReader([part], default_typestore=get_typestore(Stores.ROS2_HUMBLE))
    reader.open()
    return reader


def _deserialize(reader: Any, raw: bytes, kind: str) -> Any:
    try:
        return reader.deserialize(raw, kind)
    except AnyReaderError:
        return None


def _decode(message: Any) -> np.ndarray:
    if message is None:
        raise DecodeError("The message is damaged.")
    return decode_message(message)
