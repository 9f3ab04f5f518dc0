"""Between the stages' plain messages and ROS's."""

from array import array
from dataclasses import asdict
from typing import Any

import numpy as np
from slap_msgs import msg
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from slap_ros.boxes import Box
from slap_ros.messages import Batch, Feedback, LabelledFrame, Labels, Sample, SampleId


def byte_field(data: bytes) -> "array[int]":
    """Any other type may be copied into a message element by element."""
    return array("B", data)


def _boxes_out(boxes: list[Box]) -> list[Any]:
    return [msg.Box(**asdict(box) | {"xyxy": np.array(box.xyxy, np.float32)}) for box in boxes]


def _boxes_in(boxes: list[Any]) -> list[Box]:
    return [
        Box(b.name, tuple(b.xyxy.tolist()), b.score, b.track, b.ignore, b.votes, b.origin)
        for b in boxes
    ]


def _id_in(identity: Any) -> SampleId:
    return SampleId(identity.robot, identity.camera, identity.run, identity.sequence)


def sample_out(sample: Sample) -> Any:
    return msg.Sample(
        id=msg.SampleId(**asdict(sample.id)),
        time=sample.time,
        jpeg=byte_field(sample.jpeg),
        detections=_boxes_out(sample.detections),
        version=sample.version,
    )


def sample_in(m: Any) -> Sample:
    return Sample(_id_in(m.id), m.time, m.jpeg.tobytes(), _boxes_in(m.detections), m.version)


def labels_out(frame: LabelledFrame) -> Any:
    labels = frame.labels
    return msg.PseudoLabels(
        id=msg.SampleId(**asdict(labels.id)),
        held_out=labels.split == "held_out",
        block=labels.block,
        boxes=_boxes_out(labels.boxes),
        velocity=np.array(labels.velocity, np.float32),
        jpeg=byte_field(frame.jpeg),
    )


def labels_in(m: Any) -> LabelledFrame:
    labels = Labels(
        _id_in(m.id),
        "held_out" if m.held_out else "train",
        m.block,
        _boxes_in(m.boxes),
        tuple(m.velocity.tolist()),
    )
    return LabelledFrame(labels, m.jpeg.tobytes())


def batch_out(batch: Batch) -> Any:
    return msg.TrainingBatch(
        keys=batch.keys,
        height=batch.images.shape[1],
        width=batch.images.shape[2],
        images=byte_field(batch.images.tobytes()),
        labels=[msg.BoxList(boxes=_boxes_out(boxes)) for boxes in batch.boxes],
        remaining=batch.remaining,
    )


def batch_in(m: Any) -> Batch:
    images = np.frombuffer(m.images, np.uint8).reshape(len(m.keys), m.height, m.width, 3)
    return Batch(list(m.keys), images, [_boxes_in(one.boxes) for one in m.labels], m.remaining)


def feedback_out(feedback: Feedback) -> Any:
    return msg.TrainingFeedback(keys=feedback.keys, losses=array("f", feedback.losses))


def feedback_in(m: Any) -> Feedback:
    return Feedback(list(m.keys), list(m.losses))


def detections_out(header: Any, boxes: list[Box]) -> Any:
    detections = []
    for box in boxes:
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id, result.hypothesis.score = box.name, box.score
        detection = Detection2D(header=header, results=[result], id=str(box.track))
        x, y, width, height = box.xywh
        centre = detection.bbox.center.position
        centre.x, centre.y = x + width / 2, y + height / 2
        detection.bbox.size_x, detection.bbox.size_y = width, height
        detections.append(detection)
    return Detection2DArray(header=header, detections=detections)


def detections_in(m: Any) -> list[Box]:
    boxes = []
    for detection in m.detections:
        best, centre = detection.results[0].hypothesis, detection.bbox.center.position
        track = int(detection.id) if detection.id.isdecimal() else 0
        unit = Box(best.class_id, (-0.5, -0.5, 0.5, 0.5), best.score, track)
        boxes.append(unit.moved(detection.bbox.size_x, detection.bbox.size_y, centre.x, centre.y))
    return boxes
