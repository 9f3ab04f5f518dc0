"""Videos and bags as phones, recorders and converters write them."""

import json
import shutil
import tempfile
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
import toy
import zstandard
from cameras import packets, raw
from mcap.writer import IndexType, Writer
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from test_sources import ros1_bag, ros2_bag, split_bag

from slap_ros import SlapError
from slap_ros.core.decoding import DecodeError, decode_message
from slap_ros.sources.opening import open_source
from slap_ros.sources.packets import StreamDecoder

SCENES = [toy.scene(index)[0] for index in range(24)]


def which(image):
    """The scene that a lossy image shows."""
    errors = [np.abs(image.astype(int) - scene).mean() for scene in SCENES]
    assert min(errors) < 4
    return int(np.argmin(errors))


def shown(source):
    return [None if (image := frame.image()) is None else which(image) for frame in source]


def write_video(path, codec="libx264", images=SCENES, times=None, prepare=lambda stream: None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 5, {"crf": "12"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.time_base = Fraction(1, 1000)
        prepare(stream)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts = round(1000 * (times[index] if times else index / 5))
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx-vp9"),
        ("a.mp4", "libsvtav1"),
        ("a.mov", "libx265"),
        ("50%d: a.ts", "libx264"),
    ],
)
def test_a_video_of_variable_rate_gives_every_frame_with_its_own_time(tmp_path, name, codec):
    times = [*np.cumsum([0, *[0.02] * 15, *[0.3] * 8])]
    source = open_source(write_video(tmp_path / name, codec, times=times))
    assert (len(source), shown(source)) == (24, [*range(24)])
    assert [frame.stamp for frame in source] == pytest.approx(times, abs=0.002)


def test_a_bare_stream_has_no_stamps_and_so_gets_even_ones(tmp_path):
    source = open_source(write_video(tmp_path / "a.h264"))
    steps = np.diff([frame.stamp for frame in source])
    assert (shown(source), steps.min() > 0, np.ptp(steps) < 1e-6) == ([*range(24)], True, True)


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_a_video_is_turned_as_its_header_says(tmp_path, quarters, is_mirrored):
    stored = np.rot90(SCENES[0][:, ::-1] if is_mirrored else SCENES[0], -quarters)

    def prepare(stream):
        stream.set_display_rotation(90 * quarters, hflip=is_mirrored)

    path = write_video(tmp_path / "a.mp4", images=[stored] * 2, prepare=prepare)
    assert shown(open_source(path)) == [0, 0]


def test_a_video_with_a_title_in_another_encoding_is_read(tmp_path):
    path = write_video(tmp_path / "a.mkv", prepare=lambda one: one.metadata.update(title="caf_"))
    path.write_bytes(path.read_bytes().replace(b"caf_", b"caf\xe9"))
    assert len(open_source(path)) == 24


def test_a_video_that_was_cut_off_gives_its_start(tmp_path):
    path = write_video(tmp_path / "a.mkv", "libvpx-vp9", images=SCENES * 4)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    source = open_source(path)
    assert 24 < len(source) == len([frame.decode() for frame in source]) < 96


def test_a_text_file_is_no_video(tmp_path):
    (tmp_path / "notes.txt").write_text("words\n" * 500)
    with pytest.raises(SlapError, match="is not a video"):
        open_source(tmp_path / "notes.txt")


HEADER = "std_msgs/Header header\n"
VIDEO_MESSAGES = {
    "sensor_msgs/msg/CompressedImage": f"{HEADER}string format\nuint8[] data",
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    ),
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": (
        f"{HEADER}int32 width\nint32 height\nstring encoding\nuint64 pts\nuint8 flags\n"
        "bool is_bigendian\nuint8[] data"
    ),
}


def video_bag(path, kind, name, stream, storage="MCAP"):
    store = get_typestore(Stores.ROS2_JAZZY)
    store.register(get_types_from_msg(VIDEO_MESSAGES[kind], kind))
    plugin = rosbag2.StoragePlugin[storage]
    with rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer:
        link = writer.add_connection("/cam", kind, typestore=store)
        for number, (index, data) in enumerate(stream):
            stamp = store.types["builtin_interfaces/msg/Time"](100, index * 40_000_000)
            fields = {"header": store.types["std_msgs/msg/Header"](stamp, "eye"), "frame_id": "eye"}
            fields |= {"timestamp": stamp, "format": name, "encoding": name}
            fields |= {"data": np.frombuffer(data, np.uint8)}
            message = store.types[kind](
                *(fields.get(key, 0) for key, _ in store.fielddefs[kind][1])
            )
            writer.write(link, number, store.serialize_cdr(message, kind))
    return path


@pytest.mark.parametrize("kind", VIDEO_MESSAGES)
@pytest.mark.parametrize(
    ("codec", "name"), [("libx264", "h264"), ("libx265", "h265"), ("libx265", "hevc;yuv420p;bgr8")]
)
def test_a_video_topic_gives_its_frames_in_order_with_their_stamps(tmp_path, kind, codec, name):
    stream = packets(SCENES, codec, b_frames=2)
    assert [index for index, _ in stream] != [*range(24)]
    source = open_source(video_bag(tmp_path / "bag", kind, name, stream), frames=slice(5, None))
    assert shown(source) == [*range(5, 24)]
    assert [frame.stamp for frame in source] == pytest.approx(100 + 0.04 * np.arange(5, 24))
    assert {frame.frame_id for frame in source} == {"eye"}


def test_packets_that_are_stamped_as_they_are_sent_give_rising_stamps(tmp_path):
    stream = enumerate(data for _, data in packets(SCENES, b_frames=2))
    source = open_source(video_bag(tmp_path / "bag", next(iter(VIDEO_MESSAGES)), "h264", stream))
    assert [frame.stamp for frame in source] == pytest.approx(100 + 0.04 * np.arange(24))


@pytest.mark.parametrize(("codec", "name"), [("libx264", "libx264"), ("libx265", "hevc_nvenc")])
def test_a_recording_that_begins_between_keyframes_skips_to_the_next(tmp_path, codec, name):
    kind, stream = [*VIDEO_MESSAGES][-1], packets(SCENES, codec)[3:]
    source = open_source(video_bag(tmp_path / "bag", kind, name, stream, "SQLITE3"))
    assert shown(source) == [None] * 5 + [*range(8, 24)]


@pytest.mark.parametrize(("codec", "name"), [("libx264", "h264"), ("libx265", "h265")])
def test_a_live_stream_is_not_held_back(codec, name):
    decoder = StreamDecoder()
    for index, data in packets(SCENES, codec):
        header = SimpleNamespace(stamp=SimpleNamespace(sec=index, nanosec=0))
        (picture,) = decoder.add(SimpleNamespace(header=header, format=name, data=data))
        assert (picture.header, which(decode_message(picture))) == (header, index)


def test_an_unknown_codec_is_named():
    (picture,) = StreamDecoder().add(SimpleNamespace(header=None, encoding="theora", pts=0))
    with pytest.raises(DecodeError, match="theora"):
        decode_message(picture)


def foreign_mcap(path, indices, ros1=False, **options):
    """As a converter or a custom logger writes it: with a topic that is not of ROS."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    kind, types = "sensor_msgs/msg/Image", store.types
    with (path := path.with_suffix(".mcap")).open("wb") as file:
        (writer := Writer(file, **options)).start("ros1" if ros1 else "ros2")
        name, text = kind.replace("/msg", "") if ros1 else kind, store.generate_msgdef(kind)[0]
        schema = writer.register_schema(name, "ros1msg" if ros1 else "ros2msg", text.encode())
        camera = writer.register_channel("/cam", "ros1" if ros1 else "cdr", schema)
        notes = writer.register_channel("/notes", "json", 0)
        for index in indices:
            stamp = types["builtin_interfaces/msg/Time"](100 + index, 0)
            header = types["std_msgs/msg/Header"](*[0] * ros1, stamp, "eye")
            message = types[kind](header=header, **vars(raw(SCENES[index], "rgb8")))
            data = (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, kind)
            writer.add_message(notes, index, json.dumps(index).encode(), index)
            writer.add_message(camera, index, bytes(data), index)
        writer.finish()
    return path


def without_metadata(*arguments):
    (ros2_bag(*arguments) / "metadata.yaml").unlink()
    return arguments[0]


def played_before(path, indices):
    (packed,) = ros2_bag(path, indices, "SQLITE3", "FILE").glob("*.zstd")
    with zstandard.open(packed) as file:
        packed.with_suffix("").write_bytes(file.read())
    (path / f"._{packed.name}").write_bytes(b"from macOS")
    return path


BAGS = {
    "with a JSON topic": foreign_mcap,
    "ROS 1 in MCAP": lambda *where: foreign_mcap(*where, ros1=True),
    "no chunks": lambda *where: foreign_mcap(*where, use_chunking=False),
    "no index": lambda *where: foreign_mcap(*where, index_types=IndexType.NONE),
    "no statistics": lambda *where: foreign_mcap(*where, use_statistics=False),
    "active": lambda *where: ros1_bag(*where).rename(where[0].with_suffix(".bag.active")),
    "folder named .bag": lambda path, indices: ros2_bag(path.with_suffix(".bag"), indices),
    "played before": played_before,
    **{
        f"{storage}, zstd {mode}, no metadata": (
            lambda *where, how=(storage, mode): without_metadata(*where, *how)
        )
        for storage in ("MCAP", "SQLITE3")
        for mode in ("FILE", "MESSAGE")
    },
}


@pytest.mark.parametrize("kind", BAGS)
def test_a_sound_bag_of_any_make_is_read_whole_with_no_warning(tmp_path, caplog, kind):
    source = open_source(BAGS[kind](tmp_path / "clip", range(6)))
    for _ in range(2):
        assert [(f.stamp, which(f.decode())) for f in source] == [(100 + n, n) for n in range(6)]
    assert (len(source), caplog.text) == (6, "")


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_compressed_file_is_unpacked_once_and_leaves_no_copy(tmp_path, monkeypatch, storage):
    bag, copies = ros2_bag(tmp_path / "bag", range(6), storage, "FILE"), []
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    copy = shutil.copyfileobj
    monkeypatch.setattr(shutil, "copyfileobj", lambda *files: copies.append(copy(*files)))
    source = open_source(bag)
    assert shown(source) == shown(source) == [*range(6)]
    assert (len(copies), [*scratch.iterdir()]) == (1, [])


def test_a_missing_file_of_a_split_bag_is_named(tmp_path, caplog):
    (split_bag(tmp_path / "bag", range(12), metadata=True) / "part_9.mcap").unlink()
    assert shown(open_source(tmp_path / "bag")) == [*range(5, 12)]
    assert "part_9.mcap" in caplog.text
