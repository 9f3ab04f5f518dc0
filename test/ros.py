"""Real nodes in real processes, on a ROS domain of their own."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from array import array
from pathlib import Path

import rclpy
import toy
import yaml
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CompressedImage, Image

_domains = itertools.count(os.getpid())


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result


def image_message(image, index):
    height, width = image.shape[:2]
    message = Image(height=height, width=width, encoding="rgb8", step=3 * width)
    message.data = array("B", image.tobytes())
    message.header.frame_id = f"eye {index}"
    message.header.stamp.sec, tenths = divmod(index, 5)
    message.header.stamp.nanosec = tenths * 200_000_000
    return message


def as_ros(message):
    kind = CompressedImage if hasattr(message, "format") else Image
    return kind(**vars(message) | {"data": array("B", bytes(message.data))})


def start_camera(rig, topic="image", **world):
    publisher, indices = rig.node.create_publisher(Image, topic, 5), itertools.count()

    def publish():
        index = next(indices)
        publisher.publish(image_message(toy.scene(index, **world)[0], index))

    rig.repeat(publish, 0.05)


def node_pids(launch):
    pids = {}
    for pid in Path(f"/proc/{launch.pid}/task/{launch.pid}/children").read_text().split():
        with contextlib.suppress(OSError, IndexError):  # it is just ending
            words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            if words[2] == "slap_ros.nodes.main":
                pids[words[3]] = int(pid)
    return pids


def await_more(heard, count=5):
    before = len(heard)
    wait_for(lambda: len(heard) >= before + count)


def diagnosis(rig):
    """A function that waits for a part's diagnostics to say something."""
    reports = rig.listen(DiagnosticArray, "/diagnostics")

    def says(part, level, text=""):
        def found():
            latest = reports[-1].status if len(reports) > before else []
            wanted = getattr(DiagnosticStatus, level)
            return [s for s in latest if part in s.name and s.level == wanted and text in s.message]

        before = len(reports)
        return {value.key: value.value for value in wait_for(found)[0].values}

    return says


class Rig:
    """The test's own node, and the processes that it talks to."""

    def __init__(self, folder, values, quiet=False):
        self.folder, self.values, self._quiet = folder, values, quiet
        self._processes, self._clients = [], {}
        self._stop = threading.Event()
        self._context = rclpy.Context()
        os.environ.update(
            ROS_DOMAIN_ID=str(1 + next(_domains) % 100),
            ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST",
            ROS_LOG_DIR=str(folder / "ros_log"),
        )
        self._context.init(args=[])
        self.node = rclpy.create_node("test", namespace="slap", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._threads = []
        self.repeat(lambda: self._executor.spin_once(0.05), 0)

    def repeat(self, action, pause):
        def loop():
            while not self._stop.wait(pause):
                action()

        self._threads.append(threading.Thread(target=loop))
        self._threads[-1].start()

    def launch(self, *arguments, workdir="work", settings=(), inside=()):
        """`inside` is a command that runs the rest of its line."""
        config = self.folder / f"config{len(self._processes)}.yaml"
        config.write_text(yaml.safe_dump(self.values | dict(settings)))
        words = [f"workdir:={self.folder / workdir}", f"config:={config}", *arguments]
        return self.start("slap_ros", "launch", *words, inside=inside)

    def start(self, *words, inside=()):
        with (self.folder / "log").open("ab") as log:
            process = subprocess.Popen(
                [*inside, sys.executable, "-m", *words],
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._processes.append(process)
        return process

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def listen(self, kind, topic, qos=100):
        heard = []
        self.node.create_subscription(kind, topic, heard.append, qos)
        return heard

    def call(self, kind, service, **fields):
        client = self._clients.get(service) or self.node.create_client(kind, service)
        assert client.wait_for_service(60)
        future = client.call_async(kind.Request(**fields))
        wait_for(future.done)
        self._clients[service] = client
        return future.result()

    def close(self):
        for process in self._processes:
            if process.poll() is None:
                process.send_signal(signal.SIGINT)
                process.wait(30)
        self._stop.set()
        for thread in self._threads:
            thread.join()
        self.node.destroy_node()
        self._context.shutdown()
        if self._processes and not self._quiet:
            print(self.log)  # shown if the test fails
