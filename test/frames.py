"""Samples and labelled frames of the toy world, and where frames are stored."""

import toy

from slap_ros.core.detections import Detections
from slap_ros.core.images import to_jpeg
from slap_ros.core.messages import LabelledFrame, Labels, Sample, SampleId


def identity(index):
    return SampleId("robot", "camera", "run", index + 1)


def sample(index, time=None, image=None, detections=()):
    pixels = toy.scene(index)[0] if image is None else image
    time = index / 5 if time is None else time
    return Sample(identity(index), time, to_jpeg(pixels), Detections.of(detections), 0)


def labelled(index, split="train", **world):
    image, boxes = toy.scene(index, **world)
    return LabelledFrame(Labels(identity(index), split, str(index // 10), boxes), to_jpeg(image))


def files_with_frames(workdir):
    """Those with a JPEG in them, plain or in base64, or with a thumbnail."""
    contents = {path: path.read_bytes() for path in workdir.root.rglob("*") if path.is_file()}
    return {
        path
        for path, data in contents.items()
        if b"\xff\xd8\xff\xe0" in data or b"/9j/4AA" in data or (path.name == "views" and any(data))
    }
