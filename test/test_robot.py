"""What a real robot does to the nodes."""

import itertools
import os
import signal
import subprocess
import time
from array import array
from pathlib import Path

import cv2
import numpy as np
import pytest
import toy
from cameras import raw
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters, ListParameters, SetParameters
from rclpy.parameter import Parameter
from ros import as_ros, await_more, diagnosis, image_message, node_pids, start_camera, wait_for
from sensor_msgs.msg import BatteryState, CameraInfo, Image
from slap_msgs import msg
from slap_msgs.srv import GetModel
from std_srvs.srv import SetBool
from vision_msgs.msg import Detection2DArray, Detection3DArray, LabelInfo
from visualization_msgs.msg import Marker, MarkerArray

from slap_ros.cli import main
from slap_ros.detection.stored_settings import store_values
from slap_ros.nodes.support.base import latched
from slap_ros.nodes.support.convert import detections_in
from slap_ros.storage import journal
from slap_ros.storage.detector_state import serving_log
from slap_ros.storage.frames import stored_frames
from slap_ros.storage.workdir import Workdir


def names(detections):
    return {box.name for box in detections_in(detections)}


def test_the_detector_activates_itself_and_takes_changes_while_it_runs(rig, learnt):
    detections, labels = (
        rig.listen(Detection2DArray, "detections"),
        rig.listen(LabelInfo, "label_info", latched()),
    )
    start_camera(rig)
    rig.launch("learn:=false", workdir=learnt.root)
    await_more(detections)
    assert rig.call(GetState, "detector/get_state").current_state.label == "active"
    tracks = [{box.track for box in detections_in(one)} for one in detections[-4:]]
    assert len(set.union(*tracks)) == 3

    def change(name, value):
        asked = [Parameter(name, value=value).to_parameter_msg()]
        (result,) = rig.call(SetParameters, "detector/set_parameters", parameters=asked).results
        await_more(detections, 3)
        return result

    assert change("classes", ["PALLET"]).successful
    assert names(detections[-1]) == {"pallet"}
    assert "Did you mean 'person'" in change("classes", ["persn"]).reason
    assert not change("threshold", 7).successful
    assert not change("input_size", 100).successful
    assert change("threshold", 1).successful
    assert names(detections[-1]) == set()
    wait_for(lambda: (labels[-1].threshold, len(labels[-1].class_map)) == (1, 1))
    changes = [one for one in journal.read(serving_log(learnt)) if one["event"] == "change"]
    assert [one["changed"] for one in changes] == [["classes"], ["threshold"]]

    listed = rig.call(ListParameters, "detector/list_parameters").result.names
    ours = [name for name in listed if not name.startswith(("use_sim", "start_type"))]
    described = rig.call(DescribeParameters, "detector/describe_parameters", names=ours).descriptors
    assert len(described) > 50
    assert all(one.description and one.additional_constraints for one in described)
    assert described[ours.index("threshold")].floating_point_range[0].to_value == 1

    for transition, subscribers in (("DEACTIVATE", 0), ("ACTIVATE", 1)):
        number = Transition(id=getattr(Transition, f"TRANSITION_{transition}"))
        assert rig.call(ChangeState, "detector/change_state", transition=number).success
        wait_for(lambda wanted=subscribers: rig.node.count_subscribers("/slap/image") == wanted)
    await_more(detections)


def test_two_cameras_have_their_own_outputs_and_feed_one_learner_that_reports(rig, learnt):
    worlds = {"front": ("person",), "rear": ("pallet", "pallet")}
    heard = {name: rig.listen(Detection2DArray, f"{name}/detections") for name in worlds}
    for name, world in worlds.items():
        start_camera(rig, f"/{name}/image_raw", names=world)
    rig.launch("image:=/front/image_raw, /rear/image_raw", workdir=learnt.root)
    topics = {f"/{name}/image_raw" for name in worlds}
    wait_for(lambda: {one.id.camera for one in stored_frames(learnt).values()} >= topics)
    for name, world in worlds.items():
        await_more(heard[name])
        assert set().union(*map(names, heard[name][-5:])) == set(world)
        assert min(box.track for one in list(heard[name]) for box in detections_in(one)) == 1
    wait_for(lambda: learnt.report.exists() and "The learner is" in learnt.report.read_text())
    assert learnt.report.stat().st_mode & 0o077 == 0
    assert f"Camera frames are stored in {learnt.root}, for up to 7 days" in rig.log
    assert "Promotion is auto" in rig.log


def test_the_localizer_places_detections_and_goes_on_after_the_stamps_loop(rig, learnt):
    colour = rig.node.create_publisher(Image, "/cam/color/image", 5)
    depth = rig.node.create_publisher(Image, "/cam/depth", 5)
    info = CameraInfo(width=toy.WIDTH, height=toy.HEIGHT, k=[100.0, 0, 96, 0, 100, 72, 0, 0, 1])
    info.header.frame_id = "optical"
    rig.node.create_publisher(CameraInfo, "/cam/color/camera_info", latched()).publish(info)
    image, boxes = toy.scene(0)
    metres = np.full(image.shape[:2], 6.0)
    for number, box in enumerate(boxes, 1):
        x0, y0, x1, y1 = map(int, box.xyxy)
        metres[y0:y1, x0:x1] = number
    millimetres = cv2.resize(metres * 1000, (96, 72), interpolation=cv2.INTER_NEAREST)
    ranges, indices = (
        as_ros(raw(millimetres.astype(np.uint16), "16UC1")),
        itertools.cycle(range(40)),
    )

    def publish():
        message = image_message(image, next(indices))
        ranges.header.stamp.sec = message.header.stamp.sec
        ranges.header.stamp.nanosec = message.header.stamp.nanosec + 10_000_000
        depth.publish(ranges)
        colour.publish(message)

    rig.repeat(publish, 0.03)
    rig.launch("learn:=false", "image:=/cam/color/image", "depth:=/cam/depth", workdir=learnt.root)
    await_more(rig.listen(Detection2DArray, "detections"))
    assert depth.get_subscription_count() == 0  # nobody looks, so the localizer rests
    boxes_3d, markers = (
        rig.listen(Detection3DArray, "detections_3d"),
        rig.listen(MarkerArray, "markers"),
    )
    await_more(boxes_3d, 90)

    assert boxes_3d[-1].header.frame_id == "optical"
    found = sorted(boxes_3d[-1].detections, key=lambda one: one.bbox.center.position.z)
    for number, (box, one) in enumerate(zip(boxes, found, strict=True), 1):
        place, x = one.bbox.center.position, (box.xyxy[0] + 10 - 96) / 100 * number
        assert one.results[0].hypothesis.class_id == box.name
        assert (place.x, place.z) == pytest.approx((x, number), abs=0.1)
    texts = [one.text for one in markers[-1].markers if one.type == Marker.TEXT_VIEW_FACING]
    assert sorted(text.split()[0] for text in texts) == ["pallet", "person", "person"]


def test_a_learner_outlasts_a_full_gpu_a_low_battery_and_senseless_messages(rig, monkeypatch):
    monkeypatch.setenv("FULL_GPU", str(full := rig.folder / "full"))
    full.touch()
    detections, says = rig.listen(Detection2DArray, "detections"), diagnosis(rig)
    samples, battery = rig.listen(msg.Sample, "samples"), BatteryState(percentage=0.9)
    gauge = rig.node.create_publisher(BatteryState, "/battery", 1)
    rig.repeat(lambda: gauge.publish(battery), 0.1)
    start_camera(rig)
    student = rig.values["model"].replace("Toy", "Greedy")
    launch = rig.launch(settings={"student": student, "budget.battery_topic": "/battery"})
    says("learner", "WARN", "GPU is out of memory")
    await_more(detections)
    pids = node_pids(launch)
    full.unlink()
    says("learner", "OK", "training")

    escape = msg.SampleId(robot="../..", camera="/tmp/x", run="../../../escaped", sequence=1)
    junk = array("B", b"cos\nsystem\n(S'touch unpickled'\ntR.")
    nan = msg.Box(name="../person", xyxy=[float("nan")] * 4)
    for topic, qos, messages in (
        ("samples", 5, [msg.Sample(id=escape, jpeg=junk), msg.Sample(time=float("inf"))]),
        (
            "pseudo_labels",
            latched(5),
            [msg.PseudoLabels(id=escape, block="../x", jpeg=junk), msg.PseudoLabels(boxes=[nan])],
        ),
        (
            "training_batches",
            4,
            [msg.TrainingBatch(), msg.TrainingBatch(keys=["../x"], images=junk)],
        ),
    ):
        publisher = rig.node.create_publisher(type(messages[0]), topic, qos)
        wait_for(publisher.get_subscription_count)
        for message in messages * 3:
            publisher.publish(message)
            time.sleep(0.1)
    answer = rig.call(GetModel, "get_model", version=0, file="../../../slap_ros.json")
    assert (answer.success, len(answer.data)) == (False, 0)
    wait_for(lambda: "Skipped a message" in rig.log)
    assert not [*rig.folder.parent.rglob("*escaped*"), *Path().glob("unpickled")]

    battery.percentage = 0.1
    says("learner", "WARN", "battery is low")
    offered = len(samples)
    await_more(detections, 20)
    assert len(samples) == offered
    battery.power_supply_status = BatteryState.POWER_SUPPLY_STATUS_CHARGING
    await_more(samples)
    assert node_pids(launch) == pids


@pytest.mark.skipif(subprocess.call(["unshare", "-rm", "true"]), reason="needs user namespaces")
def test_on_a_disk_that_fills_up_detection_goes_on_and_learning_comes_back(rig):
    detections, says = rig.listen(Detection2DArray, "detections"), diagnosis(rig)
    (disk := rig.folder / "disk").mkdir()
    script = 'mount -t tmpfs -o size=40m none "$0" && exec "$@"'
    inside = ["unshare", "-rm", "sh", "-c", script, disk]
    start_camera(rig)
    launch = rig.launch(workdir=disk / "work", inside=inside, settings={"budget.free_megabytes": 1})
    before = int(says("learner", "OK", "training")["steps"])
    pids, filler = node_pids(launch), Path(f"/proc/{launch.pid}/root{disk}/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(50_000_000))
    says("disk", "WARN", "nearly full")
    says("learner", "WARN", "paused")
    await_more(detections, 20)
    assert "Learning is paused, and detection goes on" in rig.log
    assert "only until a restart" in rig.call(SetBool, "enable_learning", data=True).message
    filler.unlink()
    wait_for(lambda: int(says("learner", "OK", "training")["steps"]) > before + 20)
    assert node_pids(launch) == pids


def test_forgetting_and_switching_off_reach_running_nodes_and_outlast_a_kill(rig):
    detections, says = rig.listen(Detection2DArray, "detections"), diagnosis(rig)
    start_camera(rig)
    launch, workdir = rig.launch(), Workdir(rig.folder / "work")
    wait_for(lambda: len(stored_frames(workdir)) > 20)
    asked = time.time()
    assert main(["forget", "--workdir", str(workdir.root)]) == 0

    # A restarted node is sent the last labelled frames again, and must not take them.
    os.kill(node_pids(launch)["augmenter"], signal.SIGKILL)
    before = int(says("learner", "OK")["steps"])
    wait_for(lambda: int(says("learner", "OK")["steps"]) > before + 10)
    assert min(one.times.captured for one in stored_frames(workdir).values()) > asked

    assert rig.call(SetBool, "enable_learning", data=False).success
    pids = node_pids(launch)
    launch.kill()
    wait_for(lambda: not any(Path(f"/proc/{pid}/exe").exists() for pid in pids.values()))
    samples = rig.listen(msg.Sample, "samples")
    rig.launch("role:=robot")
    await_more(detections, 40)
    assert samples == []
    assert rig.call(SetBool, "enable_learning", data=True).success
    await_more(samples)


def test_a_short_loop_gets_a_verdict_and_the_diagnostics_say_why_nothing_is_gained(rig, tmp_path):
    says, source = diagnosis(rig), toy.write_frames(tmp_path / "loop", range(40))
    # Too few steps for a candidate to come due, and none of them changes anything.
    settings = {"training.views_per_frame": 1, "training.learning_rate": 0}
    rig.launch(f"source:={source}", "loop:=true", settings=settings | {"gate.min_gain": 50})
    says("learner", "OK", "No candidate has passed the gate")
    assert "Give it more footage" in rig.log


def test_a_robot_keeps_its_folders_settings_and_expires_the_frames_in_it(rig, learnt):
    store_values(learnt, {"threshold": 0.55, "privacy.keep_days": 1e-5})
    labels = rig.listen(LabelInfo, "label_info", latched())
    rig.start("slap_ros", "launch", f"workdir:={learnt.root}", "role:=robot")
    assert wait_for(lambda: labels)[0].threshold == pytest.approx(0.55)
    wait_for(lambda: "of the trainer's frames" in rig.log)
    assert not stored_frames(learnt)


def test_a_detector_that_crashes_at_each_start_ends_the_launch(rig):
    assert rig.launch("learn:=false", "model:=python:builtins.divmod").wait(120) == 2
    assert (rig.log.count("Starting it again"), rig.log.count("so the launch ends")) == (2, 1)
