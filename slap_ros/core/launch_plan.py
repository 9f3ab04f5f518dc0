"""The one table of launch arguments and nodes, for `ros2 launch` and `slap launch` alike.

Standard library only: see the docstring of `slap_ros`.
"""

import re
import signal
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from slap_ros import SlapError

CANNOT_START = 2  # a node's exit status when starting it again would not help
SHORTAGE = 75  # and when it lacks disk or memory to start with, which may pass
RESTART_SECONDS = 2.0
TRIES = 3  # starts in a row that end in the same way, after which a node is given up
SETTLED_SECONDS = 300  # a node that has run this long did start
RVIZ_CONFIG = Path(__file__).with_name("slap.rviz")
_FLAG = ("true", "false")


@dataclass(frozen=True)
class Argument:
    default: str
    description: str
    choices: tuple[str, ...] = ()


# An empty default leaves the setting to the config file, or else to the work folder.
ARGUMENTS = {
    "image": Argument(
        "image",
        "The camera's Image or CompressedImage topic. Several: `front=/a/image,rear=/b/image`.",
    ),
    "rotate": Argument("", "Degrees clockwise that turn the picture upright: `180`, `rear=180`."),
    "depth": Argument("", "A depth topic for each camera, registered to its colour. Turns 3D on."),
    "camera_info": Argument(
        "", "Each colour camera's CameraInfo. Default: the one beside `image`."
    ),
    "conditions": Argument(
        "", "A folder with a folder of example images for each road or weather condition."
    ),
    "condition_images": Argument(
        "", "One or two image topics for the conditions. Default: the first two of `image`."
    ),
    "source": Argument("", "A bag, video or image folder to play in place of a camera."),
    "topic": Argument("", "The image topic to read from a bag that has several."),
    "frames": Argument("", "The frames of the source to play, as a Python slice A:B."),
    "loop": Argument("false", "Play the source over and over.", _FLAG),
    "workdir": Argument("~/.ros/slap", "Where frames and versions are kept."),
    "config": Argument("", "A YAML file of settings."),
    "model": Argument("", "The pretrained detector: a YOLO's `.pt` file or name, or FAMILY:NAME."),
    "student": Argument("", "The model to train. By default, a copy of the model."),
    "device": Argument("", "auto (the default), cpu, cuda or cuda:N."),
    "learn": Argument("", "true (the default), or false to detect only.", _FLAG),
    "promote": Argument("", "auto (the default), or manual.", ("auto", "manual")),
    "role": Argument(
        "all", "Which nodes run on this host: all, robot or learner.", ("all", "robot", "learner")
    ),
    "learner": Argument("", "With role:=robot, the namespace of a learner that robots share."),
    "rviz": Argument("false", "Open rviz2.", _FLAG),
    "namespace": Argument("slap", "The namespace of every node and topic."),
    "use_sim_time": Argument("false", "Follow /clock.", _FLAG),
}


@dataclass(frozen=True)
class NodeKind:
    side: Literal["robot", "learner"]
    essential: bool = False  # if it cannot start, there is no point in the others
    priority: Literal["normal", "low", "idle"] = "normal"  # idle: only what detection leaves


NODES = {
    "detector": NodeKind("robot", essential=True),
    "visualizer": NodeKind("robot"),
    "localizer": NodeKind("robot"),
    "condition_monitor": NodeKind("robot", priority="low"),
    "player": NodeKind("robot", essential=True),
    "pseudo_labeler": NodeKind("learner", priority="idle"),
    "augmenter": NodeKind("learner", priority="idle"),
    "trainer": NodeKind("learner", priority="idle"),
}


# The parameters that say where a node works. All others are settings.
NODE_PARAMETERS = {
    **{
        name: ARGUMENTS[name] for name in ("workdir", "config", "source", "topic", "frames", "loop")
    },
    **{name: ARGUMENTS[name] for name in ("condition_images", "role")},
    "cameras": Argument("", "The names of several cameras, with commas. Each prefixes its topics."),
}
# What follows from a role. With the two sides on two hosts, neither makes room for the other.
_APART: dict[str, object] = {"cpu_share": 1.0, "training.gpu_share": 1.0}
ROLE_SETTINGS = {
    "all": {},
    "robot": _APART,
    "learner": _APART | {"budget.battery_topic": ""},  # the robots' batteries are their own affair
}
# What the robots of a fleet share with their learner.
_SHARED = ("samples", "get_model", "wanted_version", "training_status")
_NAME = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


@dataclass(frozen=True)
class LaunchPlan:
    nodes: dict[str, dict[str, str | bool | float]]  # each one's parameters
    namespace: str
    remappings: dict[str, str]
    rviz: bool
    role: str
    use_sim_time: bool

    @property
    def rviz_arguments(self) -> list[str]:
        clock = f"use_sim_time:={str(self.use_sim_time).lower()}"
        return ["-d", str(RVIZ_CONFIG), "--ros-args", "-r", f"__ns:={self.namespace}", "-p", clock]


class Restarts:
    """Decides what follows when a node ends."""

    def __init__(self, plan: LaunchPlan) -> None:
        self._plan = plan
        self._started = dict.fromkeys(plan.nodes, time.monotonic())
        self._failures: dict[str, list[int]] = {name: [] for name in plan.nodes}

    def after_exit(self, node: str, status: int) -> tuple[Literal["restart", "leave", "stop"], str]:
        """What to do, and what to tell the user."""
        if status == 0:
            return "leave", ""
        failures, now = self._failures[node], time.monotonic()
        may_pass = status in (SHORTAGE, -signal.SIGKILL, -signal.SIGTERM)
        if may_pass or now - self._started[node] > SETTLED_SECONDS or status not in failures:
            failures.clear()
        failures.append(status)
        self._started[node] = now
        how = f"status {status}" if status > 0 else f"the signal '{signal.strsignal(-status)}'"
        if status != CANNOT_START and len(failures) < TRIES:
            return "restart", f"The {node} ended with {how}. Starting it again."
        cause = "cannot start" if status == CANNOT_START else f"has ended {TRIES} times with {how}"
        if NODES[node].essential or self._plan.role == "learner":
            return "stop", f"The {node} {cause}, so the launch ends. Its message above says why."
        return "leave", f"The {node} {cause}. Its message above says why. Detection goes on."


def make_plan(given: Mapping[str, str]) -> LaunchPlan:
    values = {name: argument.default for name, argument in ARGUMENTS.items()}
    for name, value in given.items():
        if name not in ARGUMENTS:
            raise SlapError(f"Unknown argument '{name}'. There are: {', '.join(ARGUMENTS)}.")
        choices = ARGUMENTS[name].choices
        if value and choices and value.lower() not in choices:
            raise SlapError(f"Argument '{name}' is '{value}'; it must be {' or '.join(choices)}.")
        if value or name == "namespace":
            values[name] = value.lower() if choices else value
    namespace = _ros_name("namespace", "/" + values["namespace"].strip("/"))
    cameras, remappings = _cameras(values)
    if values["learner"]:
        if values["role"] != "robot":
            raise SlapError("Argument 'learner' goes with role:=robot.")
        learner = _ros_name("learner", "/" + values["learner"].strip("/")).rstrip("/")
        remappings |= {name: f"{learner}/{name}" for name in _SHARED}

    def chosen(*names: str) -> dict[str, str | bool | float]:
        return {
            name: values[name] == "true" if ARGUMENTS[name].choices == _FLAG else values[name]
            for name in names
            if values[name]
        }

    shared = chosen("workdir", "config", "model", "student", "device", "learn", "promote")
    shared |= chosen("use_sim_time") | ({"cameras": ",".join(cameras)} if cameras else {})
    if values["conditions"]:
        shared["conditions.examples"] = values["conditions"]
    if len(topics := values["condition_images"].split(",")) > 2:
        raise SlapError("Argument 'condition_images' takes one topic or two.")
    for topic in filter(None, map(str.strip, topics)):
        _ros_name("condition_images", topic)
    shared |= chosen("condition_images", "role", "rotate")
    nodes = {
        name: shared | (chosen("source", "topic", "frames", "loop") if name == "player" else {})
        for name, kind in NODES.items()
        if values["role"] in ("all", kind.side)
        and (name != "player" or values["source"])
        and (name != "localizer" or values["depth"])
        and (name != "condition_monitor" or values["conditions"] or values["config"])
        and (kind.side != "learner" or values["learn"] != "false")
    }
    if not nodes:
        raise SlapError("With role:=learner and learn:=false there is nothing to start.")
    rviz, use_sim_time = (values[name] == "true" for name in ("rviz", "use_sim_time"))
    return LaunchPlan(nodes, namespace, remappings, rviz, values["role"], use_sim_time)


def _ros_name(argument: str, name: str) -> str:
    if name != "/" and not _NAME.fullmatch(name):
        raise SlapError(f"Argument '{argument}' has '{name}', which is not a ROS name.")
    return name


def _cameras(values: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The cameras' names, of which a single one needs none, and their topics' remappings."""

    def listed(argument: str) -> list[str]:
        return [part.strip().rstrip("/") for part in values[argument].split(",") if part.strip()]

    entries = [entry.rpartition("=") for entry in listed("image")]
    names = [
        name.strip() or _folder(topic).strip("/") * (len(entries) > 1) for name, _, topic in entries
    ]
    topics = {"image": [topic.strip() for _, _, topic in entries], "depth": listed("depth")}
    if len(set(names)) < len(names) or (len(names) > 1 and not all(names)):
        raise SlapError("Give each camera a name, as in image:=front=/one/image,rear=/two/image.")
    if values["source"] and len(names) > 1:
        raise SlapError("A source stands in for one camera, and 'image' lists several.")
    beside = [f"{_folder(topic)}camera_info" for topic in topics["image"]]
    topics["camera_info"] = listed("camera_info") or beside * bool(topics["depth"])

    remappings = {}
    for argument, given in topics.items():
        if given and len(given) != len(names):
            raise SlapError(f"Argument '{argument}' must list one topic for each camera, in order.")
        for name, topic in zip(names, given, strict=False):
            prefix = _ros_name("image", name) + "/" if name else ""
            remappings[prefix + argument] = _ros_name(argument, topic)
    return [name for name in names if name], remappings


def _folder(topic: str) -> str:
    """Where a camera's other topics are, with its closing slash."""
    return "".join(topic.strip().removesuffix("/compressed").rpartition("/")[:2])
