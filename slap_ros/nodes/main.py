"""Every node's process: its environment, its priority, its signals and its exit status."""

import importlib
import os
import signal
import sys
import threading
from typing import NoReturn

from slap_ros import SlapError
from slap_ros.core.allocator import keep_freed_memory
from slap_ros.core.launch_plan import CANNOT_START, NODES

# The nodes share cores, so a thread that waits must not spin on one.
ENVIRONMENT = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}

_MISSING = {
    "rclpy": "ROS 2 is not on the path. Source its setup.bash, or run: . tools/activate",
    "slap_msgs": (
        "slap_msgs is not built, or not sourced: a plain `colcon build` skips it. In your "
        "workspace, run: colcon build --base-paths src src/slap_ros/slap_msgs "
        "&& source install/setup.bash"
    ),
}


def run(name: str, argv: list[str]) -> NoReturn:
    for key, value in ENVIRONMENT.items():
        os.environ.setdefault(key, value)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    keep_freed_memory()
    try:
        status = _spin(name, argv, stop)
    except (SlapError, PermissionError) as error:
        print(f"[{name}] {error}", file=sys.stderr)
        status = CANNOT_START
    # The worker may be in the middle of a step, and native thread pools abort if Python is torn
    # down under them. Whatever is on disk is safe against a power cut, so nothing needs closing.
    sys.stdout.flush()
    os._exit(status)


def _spin(name: str, argv: list[str], stop: threading.Event) -> int:
    try:
        import rclpy
        import slap_msgs.msg  # noqa: F401

        module = importlib.import_module(f"slap_ros.nodes.{name}")
    except ImportError as error:
        package = (error.name or "").partition(".")[0]
        hint = f"{error}. Is the virtual environment active, and ROS sourced?"
        raise SlapError(_MISSING.get(package, hint)) from error
    from rclpy.signals import SignalHandlerOptions

    rclpy.init(args=argv, signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = getattr(module, name.title().replace("_", "") + "Node")()
        # Threads inherit this. DDS has made its own already, and so stays responsive;
        # torch is not imported until the worker starts.
        if NODES[name].priority == "idle":
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        elif NODES[name].priority == "low":
            os.nice(10)  # a tenth of a core that the detector would fill
        status: int = node.run(stop)
        return status
    finally:
        rclpy.shutdown()


if __name__ == "__main__":
    run(sys.argv[1], sys.argv[1:])
