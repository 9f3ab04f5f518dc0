import os
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import toy
from cameras import ENCODINGS, compressed, raw
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from slap_ros import SlapError
from slap_ros.core.association import class_iou
from slap_ros.core.decoding import DecodeError, decode_message
from slap_ros.detection.stored_versions import stored_predictor
from slap_ros.sources.opening import open_source

RGB = toy.scene(0)[0]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw(RGB, "rgb8", height=500), "do not make"),
        (raw(RGB, "rgb8", width=20000, height=20000), "8K"),
        (raw(RGB, "rgb8", width=0), "empty"),
        (compressed(np.zeros((4000, 1), np.uint8), ".png", "png"), "1x4000; no side"),
        (raw(RGB, "h264"), "'h264'"),
        (raw(np.ones((4, 4), np.float32), "32FC1"), "float32"),
        (SimpleNamespace(format="jpeg", data=b""), "not a JPEG"),
        (compressed(RGB, ".png", "16UC1; compressedDepth"), "depth"),
    ],
)
def test_a_frame_that_cannot_be_decoded_says_why(message, cause):
    with pytest.raises(DecodeError, match=cause):
        decode_message(message)


@pytest.mark.parametrize("name", ENCODINGS)
def test_one_scene_gives_the_same_detections_in_every_encoding(finished_run, name):
    predictor, (message, shown, lossless) = stored_predictor(finished_run)[1], ENCODINGS[name]
    image = decode_message(message)
    if lossless:
        assert np.array_equal(image, shown)
    assert np.median(np.abs(image.astype(int) - shown)) <= 3
    for box in toy.scene(0)[1]:
        x, y = (int(value) + 10 for value in box.xyxy[:2])
        assert np.allclose(image[y, x], shown[y, x], atol=12)
    expected, found = predictor.detect(shown, 0.5), predictor.detect(image, 0.5)
    assert len(found) == len(expected)
    assert (class_iou(expected, found).max(1, initial=0) > 0.7).all()


def test_a_bag_decodes_every_encoding_as_the_live_node_does(tmp_path):
    store, writer = get_typestore(Stores.ROS2_JAZZY), rosbag2.Writer(tmp_path / "bag", version=9)
    header = store.types["std_msgs/msg/Header"](
        store.types["builtin_interfaces/msg/Time"](0, 0), ""
    )
    with writer:
        for number, (message, *_) in enumerate(ENCODINGS.values()):
            kind = "sensor_msgs/msg/" + (
                "CompressedImage" if hasattr(message, "format") else "Image"
            )
            link = writer.add_connection(f"/t{number}", kind, typestore=store)
            writer.write(
                link, 1, store.serialize_cdr(store.types[kind](header, **vars(message)), kind)
            )
    for number, (message, *_) in enumerate(ENCODINGS.values()):
        (image,) = (frame.decode() for frame in open_source(tmp_path / "bag", f"t{number}"))
        assert np.array_equal(image, decode_message(message))


def test_a_compressed_image_over_8k_is_refused_by_its_header(monkeypatch):
    message = compressed(np.zeros((6000, 8000), np.uint8), ".png", "png")
    monkeypatch.setattr(cv2, "imdecode", None)
    with pytest.raises(DecodeError, match="8000x6000"):
        decode_message(message)


def write_bag(writer, indices, topics=("/cam",)):
    ros1 = isinstance(writer, rosbag1.Writer)
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    serialize, types = store.serialize_ros1 if ros1 else store.serialize_cdr, store.types
    image, imu = "sensor_msgs/msg/Image", "sensor_msgs/msg/Imu"
    with writer:
        links = [writer.add_connection(topic, image, typestore=store) for topic in topics]
        gyro = writer.add_connection("/imu", imu, typestore=store)
        for index in indices:
            stamp = types["builtin_interfaces/msg/Time"](100 + index, 0)
            header = types["std_msgs/msg/Header"](*[0] * ros1, stamp, "eye")
            rates = types["geometry_msgs/msg/Vector3"](0.0, 0.1, float(index))
            level, unknown = types["geometry_msgs/msg/Quaternion"](0.0, 0.0, 0.0, 1.0), np.zeros(9)
            reading = types[imu](header, level, unknown, rates, unknown, rates, unknown)
            writer.write(gyro, index * 10**9, serialize(reading, imu))
            message = types[image](header=header, **vars(raw(toy.scene(index)[0], "rgb8")))
            for link in links:
                writer.write(link, index * 10**9 + 1, serialize(message, image))


def ros2_bag(path, indices, storage="MCAP", compression=None, **options):
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    write_bag(writer, indices, **options)
    return path


def ros1_bag(path, indices):
    write_bag(rosbag1.Writer(path.with_suffix(".bag")), indices)
    return path.with_suffix(".bag")


def split_bag(path, indices, metadata):
    parts = [
        ros2_bag(path.with_name(f"part_{n}"), half)
        for n, half in ((9, indices[:5]), (10, indices[5:]))
    ]
    path.mkdir()
    for part in parts:
        shutil.copy(part / f"{part.name}.mcap", path)
    if metadata:
        text = (
            (parts[0] / "metadata.yaml")
            .read_text()
            .replace("message_count: 5", "message_count: 12")
        )
        assert "- part_9.mcap" in text
        (path / "metadata.yaml").write_text(
            text.replace("- part_9.mcap", "- part_9.mcap\n  - part_10.mcap")
        )
    return path


RECORDINGS = {
    "mcap": ros2_bag,
    "db3": lambda *where: ros2_bag(*where, "SQLITE3"),
    "compressed file": lambda *where: ros2_bag(*where, "SQLITE3", "FILE"),
    "compressed messages": lambda *where: ros2_bag(*where, "SQLITE3", "MESSAGE"),
    "bare mcap": lambda *where: ros2_bag(*where) / "clip.mcap",
    "bare db3": lambda *where: ros2_bag(*where, "SQLITE3") / "clip.db3",
    "split": lambda *where: split_bag(*where, metadata=True),
    "split, no metadata": lambda *where: split_bag(*where, metadata=False),
    "ros1": ros1_bag,
    "video": toy.write_video,
    "folder": toy.write_frames,
}


@pytest.mark.parametrize("kind", RECORDINGS)
def test_every_kind_of_recording_gives_the_same_frames_at_the_same_positions(tmp_path, kind):
    source = open_source(RECORDINGS[kind](tmp_path / "clip", range(12)), frames=slice(2, -1))
    frames = {frame.position: frame.decode() for frame in source}
    assert list(frames) == list(range(3, 12))
    assert all(np.array_equal(image, toy.scene(at - 1)[0]) for at, image in frames.items())


def small_chunks(path, indices, compression):
    writer = rosbag1.Writer(path.with_suffix(".bag"))
    writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    writer.chunk_threshold = 200_000
    write_bag(writer, indices)
    return path.with_suffix(".bag")


CUT_OFF = {
    **{kind: RECORDINGS[kind] for kind in ("mcap", "db3", "bare mcap", "bare db3", "ros1")},
    "mcap, zstd": lambda *where: ros2_bag(*where, "MCAP", "STORAGE"),
    "ros1, lz4": lambda *where: small_chunks(*where, "LZ4"),
    "ros1, bz2": lambda *where: small_chunks(*where, "BZ2"),
}


@pytest.mark.parametrize("kind", CUT_OFF)
def test_a_truncated_bag_gives_what_can_be_read_and_says_so(tmp_path, caplog, kind):
    bag = CUT_OFF[kind](tmp_path / "clip", range(20))
    file = max(bag.iterdir(), key=lambda path: path.stat().st_size) if bag.is_dir() else bag
    os.truncate(file, file.stat().st_size * 6 // 10)
    frames = {frame.position: frame.decode() for frame in open_source(bag)}
    assert 8 <= len(frames) <= 12
    assert all(np.array_equal(image, toy.scene(at - 1)[0]) for at, image in frames.items())
    assert "is truncated" in caplog.text


def test_a_ros1_bag_with_a_damaged_index_is_read_without_it(tmp_path):
    bag = ros1_bag(tmp_path / "clip", range(6))
    bag.write_bytes(bag.read_bytes().replace(b"count=\x06\0\0\0", b"count=\x07\0\0\0", 1))
    assert len([frame.decode() for frame in open_source(bag)]) == 6


def test_a_bag_gives_its_stamps_and_the_latest_turning_rates(tmp_path):
    source = open_source(ros2_bag(tmp_path / "bag", range(3)), motion_topic="imu")
    assert [(f.stamp, f.frame_id, f.turning) for f in source][2] == (102, "eye", (0.1, 2))


def test_a_bag_with_several_image_topics_lists_them(tmp_path):
    bag = ros2_bag(tmp_path / "bag", range(2), topics=("/left", "/right"))
    for topic in ("", "/middle"):
        with pytest.raises(SlapError, match="/left, /right"):
            open_source(bag, topic)
    assert len(open_source(bag, "right")) == 2


@pytest.mark.parametrize(
    "name", ["missing.mp4", "junk.mp4", "junk.mcap", "junk.db3", "junk.bag", "empty"]
)
def test_a_source_that_cannot_be_read_is_named(tmp_path, name):
    (tmp_path / "empty").mkdir()
    if "junk" in name:
        (tmp_path / name).write_bytes(b"junk" * 100)
    with pytest.raises(SlapError, match=name):
        open_source(tmp_path / name)


@pytest.mark.parametrize(
    "names",
    [
        ["a1.png", "A2.png", "a10.png", "B1.PNG"],
        ["9.5.png", "10.png", "10.05.png", "10.25.png", "10.5.png"],
    ],
)
def test_images_play_in_the_order_of_their_names(tmp_path, names):
    for name in names:
        (tmp_path / name).touch()
    assert [file.name for file in open_source(tmp_path).files] == names


@pytest.mark.parametrize("kind", ["mcap", "video", "folder"])
def test_a_recording_is_known_by_any_path_to_it(tmp_path, kind):
    path, other = (RECORDINGS[kind](tmp_path / name, range(2)) for name in ("clip", "other"))
    link = tmp_path / f"link{path.suffix}"
    link.symlink_to(path)
    ways = [link, tmp_path / ".." / tmp_path.name / path.name, *path.glob("*.mcap")]
    assert all(open_source(way).is_known_as(open_source(path).identity) for way in ways)
    assert not open_source(other).is_known_as(open_source(path).identity)
