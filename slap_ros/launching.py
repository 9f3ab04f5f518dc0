"""The one table of launch arguments and nodes, for `ros2 launch` and `slap launch` alike.

Standard library only: see the package's docstring.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from slap_ros import SlapError

CANNOT_START = 2  # a node's exit status when starting it again would not help
RESTART_SECONDS = 2.0
RVIZ_CONFIG = Path(__file__).with_name("slap.rviz")
_FLAG = ("true", "false")


@dataclass(frozen=True)
class Argument:
    default: str
    description: str
    choices: tuple[str, ...] = ()


# An empty default leaves the setting to the config file.
ARGUMENTS = {
    "image": Argument("image", "The camera's topic: Image or CompressedImage."),
    "source": Argument("", "A bag, video or image folder to play in place of a camera."),
    "topic": Argument("", "The image topic to read from a bag that has several."),
    "frames": Argument("", "The frames of the source to play, as a Python slice A:B."),
    "loop": Argument("false", "Play the source over and over.", _FLAG),
    "workdir": Argument("~/.ros/slap", "Where frames and versions are kept."),
    "config": Argument("", "A YAML file of settings."),
    "model": Argument("", "The pretrained detector, as FAMILY:NAME."),
    "student": Argument("", "The model to train. By default, a copy of the model."),
    "device": Argument("", "auto (the default), cpu, cuda or cuda:N."),
    "learn": Argument("", "true (the default), or false to detect only.", _FLAG),
    "promote": Argument("", "auto (the default), or manual.", ("auto", "manual")),
    "role": Argument("all", "Which nodes run on this host.", ("all", "robot", "learner")),
    "rviz": Argument("false", "Open rviz2.", _FLAG),
    "namespace": Argument("slap", "The namespace of every node and topic."),
    "use_sim_time": Argument("false", "Follow /clock.", _FLAG),
}


@dataclass(frozen=True)
class NodeKind:
    side: Literal["robot", "learner"]
    essential: bool = False  # if it cannot start, there is no point in the others


NODES = {
    "detector": NodeKind("robot", essential=True),
    "visualizer": NodeKind("robot"),
    "player": NodeKind("robot", essential=True),
    "pseudo_labeler": NodeKind("learner"),
    "augmenter": NodeKind("learner"),
    "trainer": NodeKind("learner"),
}


@dataclass(frozen=True)
class Plan:
    nodes: dict[str, dict[str, str | bool | float]]  # each one's parameters
    namespace: str
    image: str
    rviz: bool
    role: str

    @property
    def rviz_arguments(self) -> list[str]:
        return ["-d", str(RVIZ_CONFIG), "--ros-args", "-r", f"__ns:={self.namespace}"]

    def after_exit(self, node: str, status: int) -> Literal["restart", "leave", "stop"]:
        if status != CANNOT_START:
            return "restart" if status else "leave"
        return "stop" if NODES[node].essential or self.role == "learner" else "leave"


def make_plan(given: Mapping[str, str]) -> Plan:
    values = {name: argument.default for name, argument in ARGUMENTS.items()}
    for name, value in given.items():
        if name not in ARGUMENTS:
            raise SlapError(f"Unknown argument '{name}'. There are: {', '.join(ARGUMENTS)}.")
        choices = ARGUMENTS[name].choices
        if value and choices and value.lower() not in choices:
            raise SlapError(f"Argument '{name}' is '{value}'; it must be {' or '.join(choices)}.")
        if value or name == "namespace":
            values[name] = value.lower() if choices else value
    for name in ("namespace", "image"):
        if not re.fullmatch(r"/?([A-Za-z_]\w*(/[A-Za-z_]\w*)*)?/?", values[name], re.ASCII):
            raise SlapError(f"Argument '{name}' is '{values[name]}', which is not a ROS name.")

    def chosen(*names: str) -> dict[str, str | bool | float]:
        return {
            name: values[name] == "true" if ARGUMENTS[name].choices == _FLAG else values[name]
            for name in names
            if values[name]
        }

    shared = chosen("workdir", "config", "model", "student", "device", "learn", "promote")
    shared |= chosen("use_sim_time")
    if values["role"] != "all":  # then neither side has to make room for the other
        shared |= {"cpu_share": 1.0, "training.gpu_share": 1.0}
    nodes = {
        name: shared | (chosen("source", "topic", "frames", "loop") if name == "player" else {})
        for name, kind in NODES.items()
        if values["role"] in ("all", kind.side)
        and (name != "player" or values["source"])
        and (kind.side != "learner" or values["learn"] != "false")
    }
    if not nodes:
        raise SlapError("With role:=learner and learn:=false there is nothing to start.")
    namespace, image = "/" + values["namespace"].strip("/"), values["image"].rstrip("/")
    return Plan(nodes, namespace, image, values["rviz"] == "true", values["role"])
