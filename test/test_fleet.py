"""Robots and a learner that share no disk."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ros import await_more, start_camera, wait_for
from slap_msgs.msg import TrainingStatus
from vision_msgs.msg import Detection2DArray, VisionInfo

from slap_ros.cli import main
from slap_ros.nodes.support.base import latched
from slap_ros.replay.run import ReplayRequest, run_replay
from slap_ros.storage import journal
from slap_ros.storage.detector_state import ServingState, serving_log
from slap_ros.storage.frames import stored_frames
from slap_ros.storage.trainer_state import TrainerState
from slap_ros.storage.workdir import Workdir

ROBOTS = ("one", "two", "three")


def test_three_robots_share_a_learner_and_the_pinned_one_stays_put(rig):
    infos = {name: rig.listen(VisionInfo, f"/{name}/vision_info", latched()) for name in ROBOTS}
    statuses = rig.listen(TrainingStatus, "/fleet/training_status", latched())
    for side, name in enumerate(ROBOTS, 19):
        start_camera(rig, f"/{name}/image", side=side)
        rig.launch("role:=robot", f"namespace:={name}", "learner:=fleet", workdir=name)
    wait_for(lambda: all(infos.values()))
    assert main(["models", "--workdir", str(rig.folder / "two"), "--use", "0"]) == 0
    rig.launch("role:=learner", "namespace:=fleet", workdir="learner")

    wait_for(lambda: all(infos[name][-1].database_version for name in ("one", "three")), 300)
    pinned = Workdir(rig.folder / "two")
    wait_for(lambda: ServingState.read(pinned).wanted)
    await_more(rig.listen(Detection2DArray, "/two/detections"))
    assert {info.database_version for info in infos["two"]} == {0}
    frames = stored_frames(Workdir(rig.folder / "learner")).values()
    assert {one.id.camera for one in frames} == {f"/{name}/image" for name in ROBOTS}
    assert not any(stored_frames(Workdir(rig.folder / name)) for name in ROBOTS)

    assert main(["models", "--workdir", str(pinned.root), "--use", "auto"]) == 0
    wait_for(lambda: infos["two"][-1].database_version == statuses[-1].best_version)


class Hosts:
    """Two network namespaces, each with its own shared memory, and a cable between them."""

    ADDRESSES = ("10.77.0.1", "10.77.0.2")

    def __init__(self):
        self._holders = [self._hold(["unshare", "-rnm"])]
        self._holders.append(self._hold([*self.inside(0), "unshare", "-nm"]))
        self.run(
            0, f"ip link add name cable type veth peer name cable netns {self._holders[1].pid}"
        )
        for host, address in enumerate(self.ADDRESSES):
            self.run(host, "mount -t tmpfs none /dev/shm")
            self.run(host, f"ip address add {address}/24 dev cable")
            self.run(host, "ip link set lo up")
            self.run(host, "ip link set cable up")

    def inside(self, host):
        enter = [
            "nsenter",
            f"-t{self._holders[host].pid}",
            "-U",
            "-n",
            "-m",
            "--preserve-credentials",
        ]
        return [*enter, f"--wd={Path.cwd()}", "env", f"ROS_STATIC_PEERS={self.ADDRESSES[1 - host]}"]

    def run(self, host, command):
        subprocess.run([*self.inside(host), *command.split()], check=True)

    def close(self):
        for holder in self._holders:
            holder.kill()
            holder.wait()

    @staticmethod
    def _hold(command):
        code = "import sys; print(flush=True); sys.stdin.read()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = subprocess.Popen([*command, sys.executable, "-c", code], **pipes)
        holder.stdout.readline()
        return holder


@pytest.fixture
def hosts():
    if not shutil.which("ip") or subprocess.call(["unshare", "-rnm", "true"]):
        pytest.skip("needs user namespaces and iproute2")
    hosts = Hosts()
    yield hosts
    hosts.close()


def test_a_version_crosses_between_hosts_though_the_link_is_cut_on_its_way(hosts, rig, clip):
    rig.values = rig.values | {"model": rig.values["model"].replace("Toy", "Heavy")}
    learner, robot = Workdir(rig.folder / "learner"), Workdir(rig.folder / "robot")
    run_replay(ReplayRequest([clip], frames=slice(0, 45)), learner.root, rig.values)
    best = TrainerState.read(learner).best
    assert best > 0
    rig.launch("role:=learner", workdir=learner.root, inside=hosts.inside(0))
    rig.launch("role:=robot", workdir=robot.root, inside=hosts.inside(1))

    def partial():
        files = robot.detector.glob("versions/.partial-*/weights.safetensors")
        return next((file for file in files if file.stat().st_size), None)

    file = wait_for(partial)
    hosts.run(0, "ip link set cable down")
    wait_for(lambda: any(one["event"] == "refused" for one in journal.entries(serving_log(robot))))
    assert file.stat().st_size < 60e6
    assert ServingState.read(robot).version == 0
    os.link(file, kept := rig.folder / "kept")
    time.sleep(5)  # for both sides to give each other up
    hosts.run(0, "ip link set cable up")

    wait_for(lambda: ServingState.read(robot).version == best, 200)
    assert kept.samefile(robot.detector / "versions" / f"{best:06d}" / "weights.safetensors")
