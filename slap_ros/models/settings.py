"""From the values that a user gave to checked settings, with the model family's defaults."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from slap_ros import SlapError
from slap_ros.core.settings.schema import DEFAULT_MODEL, Settings, fields
from slap_ros.core.text import did_you_mean
from slap_ros.models.adapters.family import TeacherConfig
from slap_ros.models.registry import family_of, full_spec, native_size

_IN_ORDER = (
    ("labeling.ignore_score", "labeling.positive_score"),  # unless that is left to the family
    ("gate.min_blocks", "gate.max_frames"),
    ("gate.min_blocks", "gate.frames"),
)


def build_settings(values: Mapping[str, Any]) -> Settings:
    """Settings from values by dotted key. Every fault is named."""
    known = dict(fields())
    tree: dict[str, Any] = {}
    faults = []
    for key, value in (_defaults_for(values) | _mappings_as_lists(values)).items():
        if key in known:
            section, _, name = key.rpartition(".")
            (tree.setdefault(section, {}) if section else tree)[name] = value
        else:
            faults.append(f"Unknown setting '{key}'.{did_you_mean(key, known)}")
    try:
        settings = Settings.model_validate(tree)
    except ValidationError as error:
        for fault in error.errors():
            key = ".".join(part for part in fault["loc"] if isinstance(part, str))
            faults.append(f"Setting '{key}' is {fault['input']!r}: {fault['msg']}.")
    if faults:
        raise SlapError(" ".join(faults))
    if bad := [entry for entry in settings.class_map if entry.count("=") != 1]:
        raise SlapError(
            f"Setting 'class_map' has '{bad[0]}', which is not of the form theirs=ours."
        )
    if 0 < (size := settings.labeling.teacher_size) < 32:
        raise SlapError(f"Setting 'labeling.teacher_size' is {size}: it must be 0, or 32 or more.")
    flat = settings.flat()
    for lower, upper in _IN_ORDER:
        if flat[lower] > flat[upper] > 0:
            raise SlapError(f"Setting '{lower}' may not be above '{upper}'.")
    specs = {"model": full_spec(settings.model), "student": full_spec(settings.student)}
    teachers = tuple(map(full_spec, settings.teachers))
    return settings.model_copy(update={**specs, "teachers": teachers})


def non_default_values(settings: Settings) -> dict[str, Any]:
    """The values that are not the defaults for the model's and the student's families."""
    defaults = Settings().flat() | _family_defaults(settings.model, settings.student)
    return {key: value for key, value in settings.flat().items() if value != defaults[key]}


def checked_values(settings: Settings, given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings' values for the keys that were given, in the plain form that is stored."""
    flat = settings.flat()
    return {key: flat[key] for key in _mappings_as_lists(given)}


def teacher_config(settings: Settings, spec: str) -> TeacherConfig:
    """How this teacher labels: as its family does, except where a setting says otherwise."""
    given, default = settings.labeling, family_of(spec).as_teacher
    positive_score = given.positive_score or max(default.positive_score, given.ignore_score)
    return replace(
        default,
        size=given.teacher_size or native_size(spec) or default.size,
        passes=default.passes if given.fuse else default.passes[:1],
        positive_score=positive_score,
        ignore_score=given.ignore_score or min(default.ignore_score, positive_score),
    )


def _family_defaults(model: str, student: str) -> dict[str, Any]:
    return family_of(model).as_model | family_of(student or model).as_student


def _defaults_for(values: Mapping[str, Any]) -> dict[str, Any]:
    model, student = values.get("model", DEFAULT_MODEL), values.get("student", "")
    if not (isinstance(model, str) and isinstance(student, str)):
        return {}  # validation names the fault
    size = None if "input_size" in values else native_size(model)
    return _family_defaults(model, student) | ({"input_size": size} if size else {})


def _mappings_as_lists(values: Mapping[str, Any]) -> dict[str, Any]:
    """In YAML these two may be mappings, which a ROS parameter cannot be."""
    plain = dict(values)
    for name in ("class_map", "rotate"):
        if keys := [key for key in plain if key.startswith(f"{name}.")]:
            plain[name] = [f"{key.partition('.')[2]}={plain.pop(key)}" for key in keys]
    return plain
