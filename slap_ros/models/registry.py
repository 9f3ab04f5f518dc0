"""From a `FAMILY:NAME` spec to a detector."""

import pkgutil
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from slap_ros import SlapError
from slap_ros.config import did_you_mean

if TYPE_CHECKING:
    from slap_ros.models.protocol import Detector


def load_detector(spec: str) -> "Detector":
    family, _, name = spec.partition(":")
    if family == "hf":
        from slap_ros.models.hf import HubDetector

        return HubDetector(name)
    if family == "python":
        target, _, argument = name.partition(":")
        try:
            adapter = pkgutil.resolve_name(target)
        except (ImportError, AttributeError, ValueError) as error:
            raise SlapError(f"Cannot import the adapter in '{spec}': {error}") from error
        detector: Detector = adapter(argument)
        return detector
    raise SlapError(f"'{spec}' is not a model spec. Write hf:NAME or python:MODULE.CLASS[:NAME].")


def resolve_classes(wanted: Sequence[str], known: Iterable[str]) -> frozenset[str]:
    """The model's own spelling of each wanted class. None wanted means all."""
    spelling = {name.casefold(): name for name in known}
    for name in wanted:
        if name.casefold() not in spelling:
            hint = did_you_mean(name.casefold(), spelling)
            raise SlapError(f"The model has no class '{name}'.{hint}")
    return frozenset(spelling[name.casefold()] for name in wanted or spelling)
