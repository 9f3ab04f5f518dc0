"""What can be read of a bag that was cut off, as by a power cut. Readers need its index, which is
written last, so this walks the records from the front, as far as they go."""

import bz2
import io
import sqlite3
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame
import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

Record = tuple[str, str, int, bytes]  # topic, type, when it was recorded in ns, and the message
_DECOMPRESSORS = {
    b"zstd": lambda: zstandard.ZstdDecompressor().decompressobj(),
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"bz2": bz2.BZ2Decompressor,
}
_DAMAGE = (EOFError, KeyError, ValueError, struct.error, OSError, RuntimeError, zstandard.ZstdError)
LARGEST = 2**30  # a record that claims more is damaged


@dataclass(frozen=True)
class Connection:
    topic: str
    msgtype: str
    msgcount: int


class Salvaged:
    """Offers what `bags.py` uses of rosbags' AnyReader."""

    def __init__(self, path: Path) -> None:
        self._path, self._is_ros1 = path, path.suffix == ".bag"
        self._types = get_typestore(Stores.ROS1_NOETIC if self._is_ros1 else Stores.ROS2_HUMBLE)
        counts = Counter(record[:2] for record in self._records())
        self.connections = [Connection(*key, count) for key, count in counts.items()]

    def messages(self, chosen: Sequence[Connection]) -> Iterator[tuple[Connection, int, bytes]]:
        by_topic = {connection.topic: connection for connection in chosen}
        return ((by_topic[t], at, raw) for t, _, at, raw in self._records() if t in by_topic)

    def deserialize(self, raw: bytes, kind: str) -> Any:
        read = self._types.deserialize_ros1 if self._is_ros1 else self._types.deserialize_cdr
        with suppress(SerdeError, AssertionError, *_DAMAGE):
            return read(raw, kind)
        return None

    def close(self) -> None:
        """Nothing stays open between reads."""

    def _records(self) -> Iterator[Record]:
        with suppress(sqlite3.DatabaseError, *_DAMAGE), self._path.open("rb") as file:
            if self._path.suffix == ".db3":
                yield from _sqlite(self._path)
            elif self._is_ros1 and file.readline(20).startswith(b"#ROSBAG V2"):
                yield from _ros1(file, {})
            elif file.read(8).startswith(b"\x89MCAP"):
                yield from _mcap(file, {}, {})


def _sized(file: BinaryIO, form: str = "<I", whole: bool = True) -> bytes:
    (size,) = struct.unpack(form, file.read(struct.calcsize(form)))
    data = file.read(min(size, LARGEST))
    if whole and len(data) < size:
        raise EOFError
    return data


def _inside(data: bytes, compression: bytes) -> BinaryIO:
    plain = compression in (b"", b"none")
    return io.BytesIO(data if plain else _DECOMPRESSORS[compression]().decompress(data))


def _mcap(file: BinaryIO, kinds: dict[bytes, str], links: dict[bytes, Any]) -> Iterator[Record]:
    while code := file.read(1):
        body = io.BytesIO(_sized(file, "<Q", whole=code != b"\x06"))
        if code == b"\x03":  # a schema
            number = body.read(2)
            kinds[number] = _sized(body).decode()
        elif code == b"\x04":  # a channel
            number, schema = body.read(2), body.read(2)
            links[number] = _sized(body).decode(), kinds.get(schema, "")
        elif code == b"\x05":  # a message
            number, _, recorded, _ = struct.unpack("<2sIQQ", body.read(22))
            yield links[number][0], links[number][1], recorded, body.read()
        elif code == b"\x06":  # a chunk
            body.seek(28)
            compression = _sized(body)
            yield from _mcap(_inside(_sized(body, "<Q", whole=False), compression), kinds, links)


def _ros1(file: BinaryIO, links: dict[bytes, Any]) -> Iterator[Record]:
    def fields(block: bytes) -> dict[bytes, bytes]:
        stream, found = io.BytesIO(block), {}
        while stream.tell() < len(block):
            name, _, value = _sized(stream).partition(b"=")
            found[name] = value
        return found

    while file.read(1):
        file.seek(-1, io.SEEK_CUR)
        header = fields(_sized(file))
        body = _sized(file, whole=header[b"op"] != b"\x05")
        if header[b"op"] == b"\x07":  # a connection
            kind = fields(body)[b"type"].decode().replace("/", "/msg/")
            links[header[b"conn"]] = header[b"topic"].decode(), kind
        elif header[b"op"] == b"\x02":  # a message
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            topic, kind = links[header[b"conn"]]
            yield topic, kind, seconds * 10**9 + nanoseconds, body
        elif header[b"op"] == b"\x05" and body:  # a chunk
            yield from _ros1(_inside(body, header[b"compression"]), links)


def _sqlite(path: Path) -> Iterator[Record]:
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        # Without this, a file that is shorter than its header says is refused whole.
        database.execute("PRAGMA writable_schema=ON")
        topics = {n: (a, b) for n, a, b in database.execute("SELECT id, name, type FROM topics")}
        rows = database.execute("SELECT topic_id, timestamp, data FROM messages NOT INDEXED")
        for topic, recorded, raw in rows:
            yield *topics[topic], recorded, raw
