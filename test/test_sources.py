import json
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import toy
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from slap_ros import SlapError
from slap_ros.sources.decode import DecodeError, decode_message
from slap_ros.sources.labelled import read_labelled
from slap_ros.sources.opening import open_source

RGB = toy.scene(0)[0]


def raw(pixels, encoding, pad=0, big=False, **changes):
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if big else "<")).view(np.uint8)
    rows = np.pad(rows.reshape(len(pixels), -1), ((0, 0), (0, pad)))
    fields = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1]}
    fields |= {"encoding": encoding, "is_bigendian": big, "data": rows.ravel()}
    return SimpleNamespace(**fields | changes)


def compressed(suffix, form):
    return SimpleNamespace(format=form, data=cv2.imencode(suffix, RGB[..., ::-1])[1].ravel())


@pytest.mark.parametrize(
    "message",
    [
        raw(RGB, "rgb8"),
        raw(RGB, "rgb8", pad=5),
        raw(RGB[..., ::-1].copy(), "bgr8"),
        raw(RGB[..., ::-1].copy(), "8UC3"),
        raw(cv2.cvtColor(RGB, cv2.COLOR_RGB2BGRA), "bgra8"),
        raw(RGB.astype(np.uint16) << 8, "rgb16", big=True),
        raw(RGB.astype(np.uint16) << 4, "rgb16"),
        compressed(".png", "rgb8; png compressed bgr8"),
    ],
)
def test_lossless_encodings_give_the_same_pixels(message):
    assert np.array_equal(decode_message(message), RGB)


def nv12():
    planes = cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_I420)
    chroma = planes[toy.HEIGHT :].reshape(2, -1).T.reshape(-1, toy.WIDTH)
    return raw(np.vstack([planes[: toy.HEIGHT], chroma]), "nv12", height=toy.HEIGHT)


def bayer():
    mosaic = RGB[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = RGB[::2, ::2, 0], RGB[1::2, 1::2, 2]
    return raw(mosaic, "bayer_rggb8")


@pytest.mark.parametrize(
    "message",
    [
        compressed(".jpg", "jpeg"),
        raw(cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_UYVY), "yuv422"),
        nv12(),
        bayer(),
    ],
)
def test_lossy_encodings_keep_the_colours(message):
    x, y = (int(value) + 10 for value in toy.scene(0)[1][0].xyxy[:2])
    assert np.allclose(decode_message(message)[y, x], toy.COLOURS["person"], atol=10)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw(RGB, "rgb8", height=500), "do not make"),
        (raw(RGB, "rgb8", width=20000, height=20000), "8K"),
        (raw(RGB, "rgb8", width=0), "empty"),
        (raw(RGB, "h264"), "'h264'"),
        (raw(np.ones((4, 4), np.float32), "32FC1"), "float32"),
        (SimpleNamespace(format="jpeg", data=b""), "not a JPEG"),
        (compressed(".png", "16UC1; compressedDepth"), "depth"),
    ],
)
def test_a_frame_that_cannot_be_decoded_says_why(message, cause):
    with pytest.raises(DecodeError, match=cause):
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


def video(path, indices):
    path = path.with_suffix(".avi")
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*"FFV1"), 10, (toy.WIDTH, toy.HEIGHT)
    )
    for index in indices:
        writer.write(toy.scene(index)[0][..., ::-1].copy())
    writer.release()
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
    "video": video,
    "folder": toy.write_frames,
}


@pytest.mark.parametrize("kind", RECORDINGS)
def test_every_kind_of_recording_gives_the_same_frames_at_the_same_positions(tmp_path, kind):
    source = open_source(RECORDINGS[kind](tmp_path / "clip", range(12)), frames=slice(2, -1))
    frames = {frame.position: frame.decode() for frame in source}
    assert list(frames) == list(range(3, 12))
    assert all(np.array_equal(image, toy.scene(at - 1)[0]) for at, image in frames.items())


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


@pytest.fixture
def labelled(tmp_path):
    toy.write_frames(tmp_path / "images" / "train", range(2))
    (tmp_path / "labels" / "train").mkdir(parents=True)
    return tmp_path


def test_coco_and_yolo_folders_give_the_same_boxes(labelled):
    data = {
        "images": [{"id": 7, "file_name": "train\\0.png"}, {"id": 8, "file_name": "1.png"}],
        "annotations": [{"image_id": 7, "category_id": 3, "bbox": [48, 36, 96, 72]}],
        "categories": [{"id": 3, "name": "cone"}],
    }
    (labelled / "labels.json").write_text(json.dumps(data), encoding="utf-8-sig")
    from_coco = [example.load()[1] for example in read_labelled(labelled)]
    (labelled / "data.yaml").write_text("names: {0: person, 1: cone}")
    (labelled / "labels/train/0.txt").write_bytes(b"\xef\xbb\xbf1\t.5 .5  .5 .5\r\n\r\n")
    assert [example.load()[1] for example in read_labelled(labelled)] == from_coco
    assert [[box.xyxy for box in boxes] for boxes in from_coco] == [[(48, 36, 144, 108)], []]


@pytest.mark.parametrize("line", ["0 48 36 96 72", "0 0,5 0,5 0,5 0,5", "4 .5 .5 .5 .5", "0 .5"])
def test_a_bad_yolo_line_is_named(labelled, line):
    (labelled / "classes.txt").write_text("person\n")
    (labelled / "labels/train/1.txt").write_text(f"0 .5 .5 .5 .5\n{line}\n")
    with pytest.raises(SlapError, match=r"1\.txt, line 2"):
        read_labelled(labelled)
