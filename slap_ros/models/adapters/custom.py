"""The `python:` family: the user's own adapter, as `python:MODULE.CLASS[:NAME]`."""

import pkgutil
from typing import TYPE_CHECKING

from slap_ros import SlapError
from slap_ros.models.adapters.family import Family, LoadRequest

if TYPE_CHECKING:
    from slap_ros.models.protocol import Detector


def _load(request: LoadRequest) -> "Detector":
    target, _, argument = request.name.partition(":")
    try:
        adapter = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise SlapError(f"Cannot import the adapter in 'python:{request.name}': {error}") from error
    detector: Detector = adapter(argument)
    return detector


FAMILY = Family(_load, may_be_distilled=True)
