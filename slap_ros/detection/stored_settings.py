"""The settings that a work folder was given. They hold until the user gives others."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from slap_ros import SlapError
from slap_ros.core.launch_plan import NODE_PARAMETERS, ROLE_SETTINGS
from slap_ros.core.settings.parsing import read_config
from slap_ros.core.settings.schema import Settings
from slap_ros.models.settings import build_settings, checked_values, non_default_values
from slap_ros.storage.detector_state import zero_manifest
from slap_ros.storage.files import read_json, write_json
from slap_ros.storage.workdir import Workdir

_FOR_ONE_LAUNCH = ("learn", "conditions.examples")  # they decide which nodes are started
_SERVING = ("detector", "trainer")  # each of which checks the model, its size and the classes
_CHECKED_BY = {
    **dict.fromkeys(("teachers", "class_map"), ("pseudo_labeler",)),
    **dict.fromkeys(("student", "training.labelled_data", "gate.guard_data"), ("trainer",)),
}


def stored_values(workdir: Workdir) -> dict[str, Any]:
    """By dotted key. A GPU is left out, as the folder may have come from another machine."""
    values = _read(workdir)
    if values.get("device", "").startswith("cuda"):
        del values["device"]
    zero = zero_manifest(workdir)
    return values | ({"model": zero.spec, "input_size": zero.input_size} if zero else {})


def stored_settings(workdir: Workdir) -> Settings:
    return build_settings(stored_values(workdir))


@dataclass(frozen=True)
class LaunchSettings:
    settings: Settings
    options: dict[str, Any]  # the parameters that say where a node works
    given: dict[str, Any]  # by this launch, to be stored
    kept: dict[str, Any]  # from earlier runs

    def store(self, workdir: Workdir, node: str) -> None:
        """Store those that a node has shown to be usable, by starting with them."""
        checked_by = {} if self.options["role"] == "robot" else _CHECKED_BY
        if values := {k: v for k, v in self.given.items() if node in checked_by.get(k, _SERVING)}:
            store_values(workdir, values)


def launch_settings(parameters: Mapping[str, Any]) -> LaunchSettings:
    """A node's parameters outrank its config file, and that outranks the work folder."""
    given = dict(parameters)
    options = {key: given.pop(key, one.default) for key, one in NODE_PARAMETERS.items()}
    if options["role"] not in ROLE_SETTINGS:
        raise SlapError(f"Parameter 'role' must be {' or '.join(ROLE_SETTINGS)}.")
    given = (read_config(Path(str(options["config"]))) if options["config"] else {}) | given
    stored = _lasting(stored_values(Workdir(Path(str(options["workdir"])))))
    given_now = checked_values(build_settings(stored | given), given)
    settings = build_settings(stored | given | ROLE_SETTINGS[options["role"]])
    kept = {
        key: stored[key] for key in non_default_values(settings) if key in stored.keys() - given_now
    }
    return LaunchSettings(settings, options, _lasting(given_now), kept)


def store_values(workdir: Workdir, values: Mapping[str, Any]) -> None:
    """Add values, in the form that `Settings.flat` gives. Call it once they have proved usable."""
    workdir.detector.mkdir(0o700, exist_ok=True)
    with filelock.FileLock(workdir.detector / ".settings.lock"):
        write_json(_path(workdir), {"given": _read(workdir) | dict(values)})


def _lasting(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in _FOR_ONE_LAUNCH}


def _path(workdir: Workdir) -> Path:
    return workdir.detector / "settings.json"


def _read(workdir: Workdir) -> dict[str, Any]:
    stored = read_json(_path(workdir), {"given": {}})
    if not isinstance(stored, dict):
        raise SlapError(f"{_path(workdir)} is damaged. Delete it, and give your settings again.")
    if "given" in stored:
        return dict(stored["given"])
    # Formats 1 to 3 held every setting, so those that are not the defaults count as given.
    stored.pop("labeling.use_tracks", None)  # they had this one too
    return non_default_values(build_settings(stored))
