import itertools
import os
import signal
import subprocess
import sys
from array import array
from pathlib import Path

import numpy as np
import pytest
import toy
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from ros import await_more, image_message, node_pids, start_camera, wait_for
from sensor_msgs.msg import CompressedImage, Image
from slap_msgs.msg import FrameScores, PseudoLabels, Sample, TrainingStatus
from slap_msgs.srv import UpdateModel
from std_srvs.srv import SetBool
from vision_msgs.msg import Detection2DArray, LabelInfo, VisionInfo

from slap_ros.cli import main
from slap_ros.core.association import class_iou
from slap_ros.core.images import to_jpeg
from slap_ros.nodes.support.base import latched
from slap_ros.nodes.support.convert import detections_in
from slap_ros.storage.detector_state import ServingState


def fit(messages):
    """The median overlap of a frame's best detection with the toy world's truth."""
    scenes = (toy.lanes(int(one.header.frame_id.split()[1])) for one in messages)
    pairs = zip(scenes, map(detections_in, messages), strict=True)
    return np.median([class_iou(*pair).max(initial=0) for pair in pairs])


def test_four_processes_promote_a_version_while_detections_go_on(rig):
    detections = rig.listen(Detection2DArray, "detections")
    infos = rig.listen(VisionInfo, "vision_info", latched())
    labels = rig.listen(LabelInfo, "label_info", latched())
    statuses = rig.listen(TrainingStatus, "training_status", latched())
    samples = rig.listen(Sample, "samples")
    start_camera(rig, "/camera/image_raw")
    launch = rig.launch("image:=/camera/image_raw", settings={"engine": "auto"})

    wait_for(lambda: infos and infos[-1].database_version > 0, 300)
    await_more(detections, 20)
    assert infos[0].database_version == 0
    assert [one.class_name for one in labels[-1].class_map] == ["person", "pallet", "cone"]
    wait_for(lambda: "passed the gate" in statuses[-1].last_decision or statuses[-1].best_version)
    wait_for(lambda: "The detector says: Version" in rig.log)

    # Each output carries its own image's header, and they keep coming, in order, through the swap.
    indices = [int(one.header.frame_id.split()[1]) for one in list(detections)]
    assert indices == sorted(set(indices))
    for one, index in zip(detections, indices, strict=False):
        assert one.header == image_message(toy.scene(index)[0], index).header
    versions = [sample.version for sample in samples]
    assert versions == sorted(versions)
    assert versions[0] == 0 < versions[-1]

    # The first version comes after a dozen steps, and need only be better than version 0.
    assert fit(detections[:10]) < 0.5
    wait_for(lambda: fit(detections[-10:]) > 0.5, 300)

    pids = node_pids(launch)
    idle = {name for name, pid in pids.items() if os.sched_getscheduler(pid) == os.SCHED_IDLE}
    assert idle == {"pseudo_labeler", "augmenter", "trainer"}

    # A learner's death does not stop detection, and it is started again.
    os.kill(pids["trainer"], signal.SIGKILL)
    await_more(detections)
    wait_for(lambda: node_pids(launch).get("trainer", pids["trainer"]) != pids["trainer"])

    os.killpg(launch.pid, signal.SIGINT)  # as a terminal does on Ctrl-C
    assert launch.wait(30) == 0
    assert not any(Path(f"/proc/{pid}").exists() for pid in pids.values())
    assert "Traceback" not in rig.log


def test_a_robot_starts_from_a_replay_and_refuses_bad_versions(rig, learnt):
    detections = rig.listen(Detection2DArray, "detections")
    infos = rig.listen(VisionInfo, "vision_info", latched())
    best = ServingState.read(learnt).version
    weights = learnt.detector / "versions" / "000001" / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"?")
    start_camera(rig)
    rig.launch("learn:=false", workdir=learnt.root)
    assert wait_for(lambda: infos)[0].database_version == best > 1

    for version, cause in ((99, "unknown"), (1, "corrupt")):
        answer = rig.call(UpdateModel, "update_model", version=version)
        assert not answer.success
        assert cause in answer.message
        await_more(detections)
    assert len(infos) == 1

    assert rig.call(UpdateModel, "update_model", version=0).success
    wait_for(lambda: infos[-1].database_version == 0)

    assert main(["models", "--workdir", str(learnt.root), "--use", str(best)]) == 0
    wait_for(lambda: infos[-1].database_version == best)
    assert "pinned" in rig.call(UpdateModel, "update_model", version=0).message

    second = rig.launch("learn:=false", "namespace:=other", workdir=learnt.root)
    assert second.wait(60) == 2
    assert "Another detector is using" in rig.log
    await_more(detections)


def test_a_robot_that_starts_late_fetches_the_wanted_version_with_no_shared_disk(rig, learnt):
    statuses = rig.listen(TrainingStatus, "training_status", latched())
    infos = rig.listen(VisionInfo, "vision_info", latched())
    rig.launch("role:=learner", workdir=learnt.root)
    wait_for(lambda: statuses and statuses[-1].best_version)
    rig.launch("role:=robot", workdir="robot")
    wait_for(lambda: infos and infos[-1].database_version == statuses[-1].best_version)
    assert not (rig.folder / "robot" / "trainer").exists()


def test_under_manual_promotion_the_detector_says_how_to_serve_the_gates_choice(rig, learnt):
    best = ServingState.read(learnt).version
    rig.launch("role:=learner", workdir=learnt.root)
    rig.launch("role:=robot", "promote:=manual", workdir="robot")
    wait_for(lambda: f"slap models --workdir {rig.folder / 'robot'} --use {best}" in rig.log)
    assert "--use 0" not in rig.log


def test_a_live_learner_scores_its_frames_between_rounds_and_trains_on(rig):
    scores = rig.listen(FrameScores, "frame_scores")
    statuses = rig.listen(TrainingStatus, "training_status", latched())
    start_camera(rig)
    rig.launch(settings={"training.filter": True, "training.round_steps": 10})
    wait_for(lambda: any(one.labels for one in list(scores)))
    steps = statuses[-1].steps
    wait_for(lambda: statuses[-1].steps > steps + 20)


def test_a_wrong_topic_gets_a_warning_that_lists_the_right_one(rig):
    start_camera(rig, "/camera/image_raw")
    rig.launch("learn:=false", "image:=/camera/image")
    wait_for(
        lambda: "published on /camera/image. Topics of that type: /camera/image_raw" in rig.log
    )


def test_a_best_effort_jpeg_camera_with_bad_frames_and_a_switch(rig):
    detections = rig.listen(Detection2DArray, "detections")
    publisher = rig.node.create_publisher(CompressedImage, "image", qos_profile_sensor_data)
    payloads = {"bad": b"junk", "empty": to_jpeg(np.zeros((48, 64, 3), np.uint8))}
    turns = itertools.cycle(payloads)

    def publish():
        message = CompressedImage(format="jpeg", data=array("B", payloads[name := next(turns)]))
        message.header.frame_id = name
        publisher.publish(message)

    rig.repeat(publish, 0.05)
    rig.launch("learn:=false")
    await_more(detections)
    assert {(one.header.frame_id, len(one.detections)) for one in detections} == {("empty", 0)}
    assert "Skipped a frame on /slap/image (1 so far)" in rig.log

    rig.call(SetBool, "enable", data=False)
    wait_for(lambda: publisher.get_subscription_count() == 0)
    rig.call(SetBool, "enable", data=True)
    await_more(detections)


def test_the_visualizer_keeps_pairing_after_the_player_loops(rig, learnt, clip):
    detections = rig.listen(Detection2DArray, "detections")
    rig.launch("learn:=false", f"source:={clip}", "frames:=0:35", "loop:=true", workdir=learnt.root)
    await_more(detections)
    assert rig.node.count_subscribers("/slap/image") == 1  # nobody looks, so the visualizer rests

    annotated = rig.listen(Image, "annotated_image")

    def after_loops():
        stamps = [(one.header.stamp.sec, one.header.stamp.nanosec) for one in list(annotated)]
        jumps = [i for i, (a, b) in enumerate(itertools.pairwise(stamps)) if b < a]
        return len(jumps) >= 2 and jumps[1] - jumps[0]

    assert wait_for(after_loops) > 30
    last = annotated[-1]
    pixels = np.frombuffer(last.data, np.uint8).reshape(toy.HEIGHT, toy.WIDTH, 3)
    assert last.encoding == "bgr8"
    assert (pixels.max(2) == 255).sum() > 100  # the world has no such colour, and boxes do


def test_odometry_gives_the_labels_their_velocity(rig):
    labelled = rig.listen(PseudoLabels, "pseudo_labels")
    odometry = Odometry()
    odometry.twist.twist.angular.z = np.radians(35)
    publisher = rig.node.create_publisher(Odometry, "/odom", 5)
    rig.repeat(lambda: publisher.publish(odometry), 0.05)
    start_camera(rig)
    rig.launch(settings={"motion.topic": "/odom"})
    wait_for(lambda: any(np.allclose(one.velocity, (0.5, 0)) for one in list(labelled)))


@pytest.mark.parametrize(
    ("parameter", "named"),
    [("treshold:=0.5", "Did you mean 'threshold'"), ("threshold:=7", "'threshold' is 7")],
)
def test_a_bad_parameter_stops_a_node_and_is_named(rig, parameter, named):
    node = rig.start("slap_ros.nodes.main", "detector", "--ros-args", "-p", parameter)
    assert node.wait(60) == 2
    assert named in rig.log
    assert "Traceback" not in rig.log


def test_a_missing_source_stops_the_launch(rig):
    assert rig.launch("source:=/no/such.mp4", "learn:=false").wait(60) == 2
    assert "/no/such.mp4 does not exist" in rig.log


def test_a_node_without_slap_msgs_says_how_to_build_it():
    code = "import sys, slap_ros.nodes.main as m; sys.modules['slap_msgs'] = None; m.run('x', [])"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 2
    assert "colcon build --base-paths src src/slap_ros/slap_msgs" in result.stderr
