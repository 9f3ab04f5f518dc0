"""Between the stages' plain messages and ROS's."""

import re
from array import array
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from sensor_msgs.msg import Image
from slap_msgs import msg
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from slap_ros import SlapError
from slap_ros.core.boxes import Box
from slap_ros.core.clocks import Instant
from slap_ros.core.detections import Detections
from slap_ros.core.messages import (
    Batch,
    Feedback,
    FrameScores,
    LabelledFrame,
    Labels,
    Origin,
    Sample,
    SampleId,
    ScoringRequest,
    Times,
)

LARGEST = 1e11  # of any number that makes sense in a message


class MessageError(SlapError):
    """One message makes no sense. Anyone on the ROS domain may have sent it."""


def _sane(*values: float) -> tuple[Any, ...]:
    if not all(abs(value) < LARGEST for value in values):  # which no NaN is
        raise MessageError("It holds a number that is not finite, or far too large.")
    return tuple(map(float, values))


def byte_field(data: bytes) -> "array[int]":
    """Any other type may be copied into a message element by element."""
    return array("B", data)


def image_out(image: np.ndarray, encoding: str) -> Image:
    height, width = image.shape[:2]
    message = Image(height=height, width=width, encoding=encoding, step=width * 3)
    message.data = byte_field(image.tobytes())
    return message


def _boxes_out(boxes: Sequence[Box]) -> list[Any]:
    return [msg.Box(**asdict(box) | {"xyxy": np.array(box.xyxy, np.float32)}) for box in boxes]


def _boxes_in(boxes: list[Any]) -> list[Box]:
    return [
        Box(
            b.name,
            _sane(*b.xyxy),
            _sane(b.score)[0],
            b.track,
            b.ignore,
            b.votes,
            b.origin,
            tuple(b.backers),
            tuple(b.doubters),
        )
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
        captured=sample.captured,
        condition=sample.condition,
    )


def sample_in(m: Any, instant: Instant) -> Sample:
    time, captured = _sane(m.time, m.captured)
    boxes = Detections.of(_boxes_in(m.detections))
    jpeg = m.jpeg.tobytes()
    return Sample(_id_in(m.id), time, jpeg, boxes, m.version, captured, m.condition, instant)


def labels_out(frame: LabelledFrame) -> Any:
    labels, instant = frame.labels, frame.labels.times.instant or Instant("", 0.0)
    return msg.PseudoLabels(
        id=msg.SampleId(**asdict(labels.id)),
        held_out=labels.split == "held_out",
        block=labels.block,
        boxes=_boxes_out(labels.boxes),
        velocity=np.array(labels.velocity, np.float32),
        time=labels.times.stamp,
        captured=labels.times.captured,
        boot=instant.boot,
        uptime=instant.uptime,
        condition=labels.condition,
        view=labels.view,
        jpeg=byte_field(frame.jpeg),
    )


def labels_in(m: Any) -> LabelledFrame:
    time, captured, uptime = _sane(m.time, m.captured, m.uptime)
    labels = Labels(
        _id_in(m.id),
        "held_out" if m.held_out else "train",
        m.block,
        _boxes_in(m.boxes),
        _sane(*m.velocity),
        Times(time, captured, Instant(m.boot, uptime)),
        m.condition,
        view=m.view,
    )
    return LabelledFrame(labels, m.jpeg.tobytes())


def batch_out(batch: Batch) -> Any:
    return msg.TrainingBatch(
        keys=batch.keys,
        height=batch.images.shape[1],
        width=batch.images.shape[2],
        images=byte_field(batch.images.tobytes()),
        easy_images=byte_field(b"" if batch.easy is None else batch.easy.tobytes()),
        views=batch.views,
        labels=[msg.BoxList(boxes=_boxes_out(boxes)) for boxes in batch.boxes],
        remaining=batch.remaining,
        origins=[msg.Origin(**asdict(origin)) for origin in batch.origins],
    )


def batch_in(m: Any) -> Batch:
    size = len(m.keys) * m.height * m.width * 3
    has_images = 0 < len(m.images) == size and len(m.easy_images) in (0, size)
    if not has_images or len(m.labels) != len(m.keys):
        raise MessageError("A batch's images, keys and labels do not match.")
    origins = [Origin(one.camera, *_sane(one.stamp, one.captured)) for one in m.origins]
    images = np.frombuffer(m.images, np.uint8).reshape(len(m.keys), m.height, m.width, 3)
    easy = np.frombuffer(m.easy_images, np.uint8).reshape(images.shape) if m.easy_images else None
    boxes = [_boxes_in(one.boxes) for one in m.labels]
    return Batch(list(m.keys), images, boxes, m.remaining, origins, easy, list(m.views))


def feedback_out(feedback: Feedback) -> Any:
    return msg.TrainingFeedback(keys=feedback.keys, losses=array("f", feedback.losses))


def feedback_in(m: Any) -> Feedback:
    return Feedback(list(m.keys), list(m.losses))


def scoring_request_out(request: ScoringRequest) -> Any:
    height, width = request.image.shape[:2]
    image, labels = byte_field(request.image.tobytes()), _boxes_out(request.labels)
    return msg.ScoringRequest(
        key=request.key, height=height, width=width, image=image, labels=labels
    )


def scoring_request_in(m: Any) -> ScoringRequest:
    if not 0 < len(m.image) == m.height * m.width * 3:
        raise MessageError("A scoring request's image does not have its stated size.")
    image = np.frombuffer(m.image, np.uint8).reshape(m.height, m.width, 3)
    return ScoringRequest(m.key, image, _boxes_in(m.labels))


def frame_scores_out(scores: FrameScores) -> Any:
    labels, false_positives = _boxes_out(scores.labels), _boxes_out(scores.false_positives)
    return msg.FrameScores(key=scores.key, labels=labels, false_positives=false_positives)


def frame_scores_in(m: Any) -> FrameScores:
    return FrameScores(m.key, _boxes_in(m.labels), _boxes_in(m.false_positives))


def hypothesis_out(box: Box) -> Any:
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = box.name, box.score
    return result


def detections_out(header: Any, found: Detections) -> Any:
    detections = []
    for box in found:
        detection = Detection2D(header=header, results=[hypothesis_out(box)], id=str(box.track))
        x, y, width, height = box.xywh
        centre = detection.bbox.center.position
        centre.x, centre.y = x + width / 2, y + height / 2
        detection.bbox.size_x, detection.bbox.size_y = width, height
        detections.append(detection)
    return Detection2DArray(header=header, detections=detections)


def detections_in(m: Any) -> Detections:
    boxes = []
    for detection in filter(lambda one: one.results, m.detections):
        best, centre = detection.results[0].hypothesis, detection.bbox.center.position
        track = int(detection.id) if re.fullmatch("[0-9]{1,19}", detection.id) else 0
        unit = Box(best.class_id, (-0.5, -0.5, 0.5, 0.5), best.score, track)
        boxes.append(
            unit.moved(*_sane(detection.bbox.size_x, detection.bbox.size_y, centre.x, centre.y))
        )
    return Detections.of(boxes)
