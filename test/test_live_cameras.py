"""The detector node and the cameras that it may meet."""

import itertools
from array import array

import numpy as np
import toy
from cameras import ENCODINGS, packets
from rclpy.qos import qos_profile_sensor_data
from ros import as_ros, diagnosis, image_message, wait_for
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection2DArray

from slap_ros.core.association import class_iou
from slap_ros.core.decoding import decode_message
from slap_ros.detection.stored_versions import stored_predictor
from slap_ros.nodes.support.convert import detections_in


def test_a_camera_may_start_late_restart_and_change_its_encoding_and_size(rig, learnt):
    detections, says = rig.listen(Detection2DArray, "detections"), diagnosis(rig)
    rig.launch("learn:=false", "use_sim_time:=true", workdir=learnt.root)
    says("camera", "ERROR", "silent")
    predictor, publisher = stored_predictor(learnt)[1], None

    def show(name, message):
        message.header.frame_id = name  # every stamp is 0

        def answered():
            publisher.publish(message)
            return [one for one in detections if one.header.frame_id == name]

        return detections_in(wait_for(answered)[0])

    for kind in (CompressedImage, Image):
        if publisher:
            rig.node.destroy_publisher(publisher)
            wait_for(lambda: not rig.node.count_publishers("/slap/image"))
        publisher = rig.node.create_publisher(kind, "image", 1)
        for name, (message, *_) in ENCODINGS.items():
            if isinstance(as_ros(message), kind):
                expected = predictor.detect(decode_message(message), 0.5)
                found = show(name, as_ros(message))
                assert len(found) == len(expected)
                assert (class_iou(expected, found).max(1, initial=0) > 0.99).all()

    shown = [image_message(np.zeros((48, 64, 3), np.uint8), 0)]
    rig.repeat(lambda: shown and publisher.publish(shown[0]), 0.05)
    says("camera", "ERROR", "covered")
    shown[0] = image_message(toy.scene(0)[0], 0)
    values = says("camera", "OK")
    assert float(values["detection rate (Hz)"]) > 0 < float(values["latency (ms)"])
    assert int(values["frames received"]) >= int(values["frames processed"]) > len(ENCODINGS)
    assert int(says("model", "OK")["version"]) > 0 < int(says("disk", "OK")["free (MB)"])

    # A paused simulation stops the camera and the clock, but not the diagnostics.
    clock, ticks = rig.node.create_publisher(Clock, "/clock", 1), Clock()
    ticks.clock.sec = 5
    rig.repeat(lambda: clock.publish(ticks), 0.1)
    shown[:] = []
    says("camera", "WARN", "paused")


def test_an_upside_down_h264_camera_is_detected_and_drawn_in_its_own_pixels(rig, learnt):
    scenes = [toy.scene(index) for index in range(300, 324)]
    stream = itertools.cycle(packets([image[::-1, ::-1].copy() for image, _ in scenes]))
    camera, numbers = rig.node.create_publisher(CompressedImage, "image", 30), itertools.count()

    def publish():
        index, data = next(stream)
        message = CompressedImage(format="h264", data=array("B", data))
        message.header.stamp.sec, message.header.frame_id = next(numbers), str(index)
        camera.publish(message)

    rig.repeat(publish, 0.05)
    heard, drawn = rig.listen(Detection2DArray, "detections"), rig.listen(Image, "annotated_image")
    rig.launch("learn:=false", "rotate:=180", workdir=learnt.root)
    wait_for(lambda: len(heard) > 24 and drawn)
    predictor = stored_predictor(learnt)[1]
    overlaps = []
    for message in heard[:24]:
        expected = predictor.detect(scenes[int(message.header.frame_id)][0], 0.7)
        found = [box.moved(-1, -1, toy.WIDTH, toy.HEIGHT) for box in detections_in(message)]
        overlaps += [*class_iou(expected, found).max(1, initial=0)]
    assert np.median(overlaps) > 0.9


def test_frames_that_a_best_effort_camera_loses_are_reported(rig, learnt):
    camera = rig.node.create_publisher(Image, "image", qos_profile_sensor_data)
    message = image_message(np.zeros((2160, 3840, 3), np.uint8), 0)  # far over the buffers' size
    rig.repeat(lambda: camera.publish(message), 0.05)
    says = diagnosis(rig)
    rig.launch("learn:=false", workdir=learnt.root)
    assert int(says("camera", "ERROR", "lost in transport")["frames dropped"]) > 0
