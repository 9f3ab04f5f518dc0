"""The three formats of a bag's files: MCAP, ROS 2's SQLite and ROS 1's."""

import bz2
import io
import sqlite3
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import apsw
import lz4.frame
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile, McapError
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import MessageDefinitionFormat
from rosbags.typesys.msg import normalize_msgtype

from slap_ros.sources.bag_files import PACKED, BagFile, Channel, Record

LARGEST = 2**30  # a record that claims more is damaged
_DAMAGE = (
    EOFError,
    LookupError,
    ValueError,
    struct.error,
    OSError,
    RuntimeError,
    zstandard.ZstdError,
)
_DECOMPRESSORS = {
    "zstd": lambda: zstandard.ZstdDecompressor().decompressobj(),
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}


def _inside(chunk: bytes, compression: str) -> io.BytesIO:
    """As much as can be had of a chunk, which may be cut off."""
    is_plain = compression in ("", "none")
    return io.BytesIO(chunk if is_plain else _DECOMPRESSORS[compression]().decompress(chunk))


class McapFile(BagFile):
    damage = (McapError, *_DAMAGE)

    def _open(self, path: Path, has_index: bool) -> BinaryIO:
        return path.open("rb")

    def _listed(self, file: BinaryIO) -> Counter[Channel]:
        if not (summary := self._summary(file)):
            return Counter(record.channel for record in self._walk(file))
        counts: Counter[Channel] = Counter()
        for number, count in summary.statistics.channel_message_counts.items():
            counts[_channel(summary.channels[number], summary.schemas)] += count
        return counts

    def _read(self, file: BinaryIO, topics: Collection[str]) -> Iterator[Record]:
        if not (summary := self._summary(file)):
            yield from self._walk(file)
            return
        channels = {n: _channel(one, summary.schemas) for n, one in summary.channels.items()}
        for _, channel, message in self._reader(file).iter_messages(topics):
            yield Record(channels[channel.id], message.log_time, message.data)

    def _walk(self, file: BinaryIO) -> Iterator[Record]:
        schemas: dict[int, records.Schema] = {}
        channels: dict[int, Channel] = {}
        for one in self._every_record(file):
            if isinstance(one, records.Message):
                yield Record(channels[one.channel_id], one.log_time, one.data)
            elif isinstance(one, records.Schema):
                schemas[one.id] = one
            elif isinstance(one, records.Channel):
                channels[one.id] = _channel(one, schemas)

    def _every_record(self, file: BinaryIO) -> Iterator[records.McapRecord]:
        end = file.seek(0)
        try:
            for one in StreamReader(file, record_size_limit=LARGEST).records:
                end = file.tell()
                yield one
        except (EndOfFile, struct.error):
            # The library gives up on a chunk that is cut off, and that may be the only one.
            file.seek(end)
            if file.read(9).startswith(bytes([Opcode.CHUNK])):
                chunk = records.Chunk.read(ReadDataStream(file))
                yield from StreamReader(_inside(chunk.data, chunk.compression), True).records
            raise

    def _summary(self, file: BinaryIO) -> Any:
        """None for a sound file that was written without an index."""
        summary = self._reader(file).get_summary()
        parts = summary and (summary.statistics, summary.chunk_indexes, summary.channels)
        return summary if parts and all(parts) else None

    def _reader(self, file: BinaryIO) -> SeekingReader:
        file.seek(0)
        return SeekingReader(file, record_size_limit=LARGEST)


def _channel(channel: records.Channel, schemas: dict[int, records.Schema]) -> Channel:
    schema = schemas.get(channel.schema_id)
    if not schema or channel.message_encoding not in ("cdr", "ros1"):
        return Channel(channel.topic, "")
    text = schema.data.decode(errors="replace") * (schema.encoding in ("ros1msg", "ros2msg"))
    is_ros1 = channel.message_encoding == "ros1"
    return Channel(channel.topic, normalize_msgtype(schema.name), is_ros1, text)


class _RosbagsFile(BagFile):
    """Whole files are read by rosbags."""

    is_ros1: bool

    def _listed(self, reader: Any) -> Counter[Channel]:
        counts: Counter[Channel] = Counter()
        for connection in reader.connections:
            counts[self._channel(connection)] += connection.msgcount
        return counts

    def _read(self, reader: Any, topics: Collection[str]) -> Iterator[Record]:
        chosen = [one for one in reader.connections if one.topic in topics]
        channels = {one.id: self._channel(one) for one in chosen}
        for connection, recorded, raw in reader.messages(chosen) if chosen else ():
            yield Record(channels[connection.id], recorded, raw)

    def _channel(self, connection: Any) -> Channel:
        text = connection.msgdef.data * (connection.msgdef.format == MessageDefinitionFormat.MSG)
        return Channel(connection.topic, connection.msgtype, self.is_ros1, text)


class SqliteFile(_RosbagsFile):
    damage, is_ros1 = (rosbag2.ReaderError, apsw.Error, sqlite3.DatabaseError, *_DAMAGE), False

    def _open(self, path: Path, has_index: bool) -> Any:
        if has_index:
            (reader := rosbag2.Reader(path)).open()
            return reader
        uri = f"{path.as_uri()}?immutable=1"
        database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        # Without this, a file that is shorter than its header says is refused whole.
        database.execute("PRAGMA writable_schema=ON")
        return database

    def _walk(self, database: sqlite3.Connection) -> Iterator[Record]:
        topics = database.execute("SELECT id, name, type FROM topics")
        channels = {number: Channel(name, kind) for number, name, kind in topics}
        rows = database.execute("SELECT topic_id, timestamp, data FROM messages NOT INDEXED")
        for topic, recorded, raw in rows:
            yield Record(channels[topic], recorded, raw)


class Ros1File(_RosbagsFile):
    # rosbags checks the index with assertions.
    damage, is_ros1 = (rosbag1.ReaderError, AssertionError, *_DAMAGE), True

    def _open(self, path: Path, has_index: bool) -> Any:
        if has_index:
            (reader := rosbag1.Reader(path)).open()
            return reader
        return path.open("rb")

    def _walk(self, file: BinaryIO) -> Iterator[Record]:
        file.seek(0)
        if file.readline(20).startswith(b"#ROSBAG V2"):
            yield from _ros1_records(file, {})


def _sized(file: BinaryIO, whole: bool = True) -> bytes:
    (size,) = struct.unpack("<I", file.read(4))
    data = file.read(min(size, LARGEST))
    if whole and len(data) < size:
        raise EOFError
    return data


def _ros1_fields(block: bytes) -> dict[bytes, bytes]:
    stream, found = io.BytesIO(block), {}
    while stream.tell() < len(block):
        name, _, value = _sized(stream).partition(b"=")
        found[name] = value
    return found


def _ros1_records(file: BinaryIO, channels: dict[bytes, Channel]) -> Iterator[Record]:
    while file.read(1):
        file.seek(-1, io.SEEK_CUR)
        header = _ros1_fields(_sized(file))
        body = _sized(file, whole=header[b"op"] != b"\x05")
        if header[b"op"] == b"\x07":  # a connection
            facts = _ros1_fields(body)
            kind, text = (facts[key].decode() for key in (b"type", b"message_definition"))
            topic = header[b"topic"].decode()
            channels[header[b"conn"]] = Channel(topic, normalize_msgtype(kind), True, text)
        elif header[b"op"] == b"\x02":  # a message
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield Record(channels[header[b"conn"]], seconds * 10**9 + nanoseconds, body)
        elif header[b"op"] == b"\x05":  # a chunk
            # The one that was being written has no length yet. If plain, its records just follow.
            compression = header[b"compression"].decode()
            chunk = body or (b"" if compression == "none" else file.read(LARGEST))
            yield from _ros1_records(_inside(chunk, compression), channels)


_FORMATS = {".mcap": McapFile, ".db3": SqliteFile, ".bag": Ros1File}


def bag_format(path: Path) -> type[BagFile] | None:
    """By its name. ROS 1 calls a bag that it has not closed `.bag.active`."""
    name = path.name.lower().removesuffix(PACKED).removesuffix(".active")
    return None if name.startswith(".") or path.is_dir() else _FORMATS.get(Path(name).suffix)
