"""Settings as people give them: in YAML files, and in words on a command line."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from slap_ros import SlapError
from slap_ros.core.settings.schema import Settings, fields, flatten
from slap_ros.core.yaml_files import parse_yaml, read_yaml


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
            values[key.strip()] = parse_yaml(text) if text.startswith("[") else text
        except ValueError as error:
            raise SlapError(f"'{assignment}' does not hold a list such as [a, b].") from error
    return values


def parse_frames(text: str) -> slice:
    """`A:B`, a Python slice with no step. Empty means all."""
    try:
        start, stop = (int(end) if end.strip() else None for end in (text or ":").split(":"))
    except ValueError:
        raise SlapError(f"Frames '{text}' is not a range such as 0:500.") from None
    return slice(start, stop)
