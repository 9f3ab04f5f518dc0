"""`slap launch`: runs a launch plan as child processes, where there is no `ros2 launch`."""

import argparse
import ctypes
import json
import shutil
import signal
import subprocess
import sys
import threading
import time

from slap_ros import SlapError
from slap_ros.core.launch_plan import CANNOT_START, RESTART_SECONDS, LaunchPlan, Restarts, make_plan
from slap_ros.detection.stored_settings import launch_settings

GRACE_SECONDS = 10
_PR_SET_PDEATHSIG = 1


def command(plan: LaunchPlan, name: str) -> list[str]:
    words = [sys.executable, "-m", "slap_ros.nodes.main", name, "--ros-args"]
    for ours, theirs in {"__ns": plan.namespace, **plan.remappings}.items():
        words += ["-r", f"{ours}:={theirs}"]
    for key, value in plan.nodes[name].items():
        words += ["-p", f"{key}:={json.dumps(value, ensure_ascii=False)}"]  # JSON is valid YAML
    return words


def _start(plan: LaunchPlan, name: str) -> subprocess.Popen[bytes]:
    prctl = ctypes.CDLL(None).prctl

    def prepare() -> None:
        # Until a node has its own handler, Ctrl-C would end it with a traceback. We pass it on.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        # If we are killed outright, no node is to stay behind and hold the work folder.
        prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)

    return subprocess.Popen(command(plan, name), preexec_fn=prepare)


def run(args: argparse.Namespace) -> int:
    words = args.arguments
    if bad := [word for word in words if ":=" not in word]:
        raise SlapError(f"'{bad[0]}' is not of the form NAME:=VALUE.")
    plan = make_plan(dict(word.split(":=", 1) for word in words))

    # Every node checks its settings too, but here a fault is named once and at once.
    parameters = next(iter(plan.nodes.values()))
    launch_settings({key: value for key, value in parameters.items() if key != "use_sim_time"})
    if plan.rviz and not shutil.which("rviz2"):
        raise SlapError("rviz:=true needs rviz2, which is not installed.")

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    running = {name: _start(plan, name) for name in plan.nodes}
    extras = [subprocess.Popen(["rviz2", *plan.rviz_arguments])] if plan.rviz else []
    try:
        return _watch(plan, running, stop)
    finally:
        _end([*running.values(), *extras])


def _watch(
    plan: LaunchPlan, running: dict[str, subprocess.Popen[bytes]], stop: threading.Event
) -> int:
    due: dict[str, float] = {}
    restarts = Restarts(plan)
    while (running or due) and not stop.is_set():
        for name, process in list(running.items()):
            if (status := process.poll()) is None:
                continue
            del running[name]
            action, message = restarts.after_exit(name, status)
            if message and not stop.is_set():
                print(message, file=sys.stderr)
            if action == "stop":
                return CANNOT_START
            if action == "restart":
                due[name] = time.monotonic() + RESTART_SECONDS
        for name in [name for name, when in due.items() if when <= time.monotonic()]:
            del due[name]
            running[name] = _start(plan, name)
        time.sleep(0.1)
    return 0


def _end(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    for process in processes:
        try:
            process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
