"""Settings as people give them: in YAML files, and in words on a command line."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from slap_ros import SlapError
from slap_ros.config import Settings, fields, flatten

MAX_BYTES = 500_000  # of a YAML file
MAX_VALUES = 100_000  # in one, with its aliases written out
MAX_DEPTH = 50


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where PyYAML would drop the first one's settings in silence, and
    aliases that multiply without bound. What looks like a date stays text, as nothing takes one."""

    def construct_document(self, node: yaml.Node) -> Any:
        level, count = [node], 0
        for _ in range(MAX_DEPTH):
            below = (child for parent in level for child in _children(parent))
            level = list(itertools.islice(below, MAX_VALUES + 1))
            if (count := count + len(level)) > MAX_VALUES:
                raise yaml.YAMLError(
                    f"with its aliases written out, it has over {MAX_VALUES} values"
                )
        if level:
            raise yaml.YAMLError(
                f"it is over {MAX_DEPTH} levels deep, or an alias refers to itself"
            )
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"'{key.value}' stands twice", key.start_mark
                )
            seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_FAULTS = (yaml.YAMLError, ValueError, RecursionError)


def _children(node: yaml.Node) -> Iterable[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return itertools.chain.from_iterable(node.value)
    return node.value if isinstance(node, yaml.SequenceNode) else ()


def read_yaml(path: Path) -> dict[Any, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SlapError(f"{path} is over {MAX_BYTES // 1000} kB, too large for a YAML file.")
        tree = yaml.load(data, _Loader) or {}
    except (OSError, *_FAULTS) as error:
        raise SlapError(f"Cannot read {path}: {error}") from error
    if not isinstance(tree, dict):
        raise SlapError(f"{path} must hold 'key: value' lines.")
    return tree


def read_config(path: Path) -> dict[str, Any]:
    """The values in a YAML file, either plain or laid out as a ROS parameter file."""
    values: dict[str, Any] = {}
    for place, value in flatten(read_yaml(path.expanduser())).items():
        key = place.rpartition("ros__parameters.")[2]
        if key == "use_sim_time" or (
            value is None and key not in dict(fields()) and _is_heading(key)
        ):
            continue
        if key in values and values[key] != value:
            raise SlapError(f"{path} gives '{key}' two values; all nodes share one.")
        values[key] = value
    return values


def _is_heading(key: str) -> bool:
    """A section whose lines have all been commented out reads as a key with no value."""
    return key in Settings.model_fields or key.endswith("ros__parameters")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` words. Lists are written as in YAML."""
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise SlapError(f"'{assignment}' is not of the form KEY=VALUE.")
        try:
            values[key.strip()] = yaml.load(text, _Loader) if text.startswith("[") else text
        except _FAULTS as error:
            raise SlapError(f"'{assignment}' does not hold a list such as [a, b].") from error
    return values


def parse_frames(text: str) -> slice:
    """`A:B`, a Python slice with no step. Empty means all."""
    try:
        start, stop = (int(end) if end.strip() else None for end in (text or ":").split(":"))
    except ValueError:
        raise SlapError(f"Frames '{text}' is not a range such as 0:500.") from None
    return slice(start, stop)
