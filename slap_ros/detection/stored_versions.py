"""Loading a stored version outside the nodes. The work folder is only read."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slap_ros.core.settings.schema import Settings
from slap_ros.detection.stored_settings import stored_settings
from slap_ros.models.loading import load_predictor, version_zero
from slap_ros.models.predictor import Predictor
from slap_ros.storage.detector_state import ServingState, zero_manifest
from slap_ros.storage.versions import ModelStore, Version, VersionError
from slap_ros.storage.workdir import Workdir


@contextmanager
def stored_version(
    workdir: Workdir, number: int | None = None, settings: Settings | None = None
) -> Iterator[Version]:
    """A version, by default the serving one. For a new work folder, version 0 is made aside."""
    number = ServingState.read(workdir).version if number is None else number
    for store in (ModelStore(workdir.detector), ModelStore(workdir.trainer)):
        if number in store.numbers():
            yield store.open(number)
            return
    if number:
        raise VersionError(f"Version {number} is unknown in {workdir.root}.")
    with tempfile.TemporaryDirectory() as scratch:
        yield version_zero(ModelStore(Path(scratch)), settings or stored_settings(workdir))


def stored_predictor(
    workdir: Workdir, number: int | None = None, settings: Settings | None = None
) -> tuple[int, Predictor]:
    """By default on the engine and with the settings that served it."""
    settings = settings or stored_settings(workdir)
    with stored_version(workdir, number, settings) as version:
        return version.manifest.version, load_predictor(version, settings)


def model_classes(workdir: Workdir) -> dict[int, str]:
    """Version 0's, whose ids hold for every version. Empty in a new work folder."""
    return zero.classes if (zero := zero_manifest(workdir)) else {}
