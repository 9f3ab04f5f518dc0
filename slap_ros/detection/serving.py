"""Which version serves: the hot swap, pins, and the fall-back after a power cut."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
from pydantic import ValidationError

from slap_ros import SlapError, journal
from slap_ros.config import Settings
from slap_ros.detection.records import (
    PinRequest,
    ServingState,
    pin_request,
    serving_log,
    store_settings,
)
from slap_ros.models.predictor import Predictor
from slap_ros.models.store import (
    FLOAT,
    INT8,
    MANIFEST,
    WEIGHTS,
    Manifest,
    ModelStore,
    ReadChunk,
    Version,
    VersionError,
    parse_manifest,
)
from slap_ros.models.versions import load_predictor, version_zero
from slap_ros.workdir import Workdir

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Serving:
    manifest: Manifest
    predictor: Predictor


class ModelServer:
    """`current` is replaced in one assignment, so a frame that has read it is never disturbed."""

    def __init__(self, settings: Settings, workdir: Workdir, read_chunk: ReadChunk) -> None:
        self._settings, self._workdir, self._read_chunk = settings, workdir, read_chunk
        self._claim = workdir.claim(workdir.detector)
        self._changing = threading.Lock()
        self._store = ModelStore(workdir.detector)
        self.warm_up_shape: tuple[int, ...] = (480, 640, 3)
        self.zero = version_zero(self._store, settings)
        with _if_the_disk_allows():
            store_settings(workdir, settings)
        self.state = ServingState.read(workdir)
        self.current = self._last_good()
        self._record(self.current.manifest, "start")

    def update(self, number: int) -> tuple[bool, str]:
        """Serve a version on request. Returns once it serves or has been refused."""
        with self._changing:
            if self.state.pinned not in (None, number):
                return False, f"Version {self.state.pinned} is pinned."
            success, message = self._swap(number, "update_model")
            if success:
                self.state.wanted = number
                self._save()
            return success, message

    def want(self, number: int) -> bool:
        """Serve the trainer's choice, or keep it for when the pin is lifted. False if it fails."""
        with self._changing:
            changed, self.state.wanted = number != self.state.wanted, number
            if changed:
                self._save()
        # Version 0 is asked for again when the trainer has made its INT8 artefact.
        if self.state.pinned is not None or number == self.current.manifest.version != 0:
            return True
        return self.update(number)[0]

    def poll_inbox(self) -> None:
        """Carry out a waiting `slap models --use`, and log how that went."""
        path = pin_request(self._workdir)
        try:
            text = path.read_bytes()
            request = PinRequest.model_validate_json(text)
        except FileNotFoundError:
            return
        except ValidationError:
            log.warning("Dropping %s: `slap models --use` did not write it.", path)
            path.unlink()
            return
        pin = request.version
        with self._changing:
            cause = "pin lifted" if pin is None else "pinned"
            success, message = self._swap(self.state.wanted if pin is None else pin, cause)
            if success or pin is None:
                self.state.pinned = pin
                if self._settings.promote == "manual":  # then lifting a pin changes nothing
                    self.state.wanted = self.current.manifest.version
                self._save()
            self._log(event="answer", request=request.id, success=success, cause=message)
        if path.read_bytes() == text:  # else a newer request has come
            path.unlink()

    def close(self) -> None:
        self._claim.release()

    def _swap(self, number: int, cause: str) -> tuple[bool, str]:
        before = self.current.manifest.version
        try:
            version = self._store.fetch(number, self._read_chunk) if number else self._fetch_zero()
            if version.manifest != self.current.manifest:
                loaded = self._load(version)
                self._record(version.manifest, cause)
                self.current = loaded
                self._store.prune(self._settings.keep_versions, {number, before, self.state.wanted})
                log.info("Version %d serves (%s).", number, cause)
        except (SlapError, OSError) as error:
            message = f"{error} Version {self.current.manifest.version} goes on serving."
            log.warning(message)
            self._log(event="refused", version=number, cause=str(error))
            return False, message
        return True, f"Version {number} serves."

    def _fetch_zero(self) -> Version:
        """Our own version 0, with the trainer's INT8 artefact if it has one of the same model."""
        ours = self._store.open(0).manifest
        if self._settings.int8 and FLOAT in ours.files and INT8 not in ours.files:
            with suppress(VersionError, OSError):
                theirs = parse_manifest(0, self._read_chunk(0, MANIFEST, 0))
                if INT8 in theirs.files and _identity(theirs) == _identity(ours):
                    self._store.fetch(0, self._read_chunk)
        self.zero = self._store.open(0)
        return self.zero

    def _load(self, version: Version) -> Serving:
        predictor = load_predictor(version, self._settings, self._workdir.detector / "compiled")
        # The first run at a shape is slow, and should not be a live frame's.
        outputs = predictor.run(np.full(self.warm_up_shape, 128, np.uint8))
        if not all(np.isfinite(output).all() for output in outputs):
            raise VersionError(f"Version {version.manifest.version} gives NaNs.")
        return Serving(version.manifest, predictor)

    def _last_good(self) -> Serving:
        for number in self.state.served:
            if number == 0:
                break
            try:
                return self._load(self._store.open(number))
            except VersionError as error:
                log.warning("%s Falling back.", error)
        return self._load(self.zero)

    def _record(self, manifest: Manifest, cause: str) -> None:
        number = manifest.version
        earlier = [n for n in self.state.served if n != number and n in self._store.numbers()]
        self.state.served = [number, *earlier]
        self._save()
        checksums = {name: record.sha256 for name, record in manifest.files.items()}
        self._log(event="serves", version=number, cause=cause, sha256=checksums)

    def _save(self) -> None:
        with _if_the_disk_allows():
            self.state.write(self._workdir)

    def _log(self, **entry: object) -> None:
        with _if_the_disk_allows():
            journal.append(serving_log(self._workdir), entry)


def _identity(manifest: Manifest) -> object:
    return manifest.model_dump(exclude={"files", "origin"}), manifest.files.get(WEIGHTS)


@contextmanager
def _if_the_disk_allows() -> Iterator[None]:
    """A full disk must not stop detection, so the record is kept only as far as it can be."""
    try:
        yield
    except OSError as error:
        log.error("Cannot keep the detector's record: %s", error)
