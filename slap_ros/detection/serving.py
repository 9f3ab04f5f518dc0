"""Which version serves: the hot swap, pins, and the fall-back after a power cut."""

import logging
import shlex
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slap_ros import SlapError
from slap_ros.core.settings.schema import Settings
from slap_ros.detection.history import History, if_the_disk_allows
from slap_ros.models.loading import fetch_zero, load_predictor, version_zero, wanted_of
from slap_ros.models.predictor import Predictor
from slap_ros.models.settings import build_settings, non_default_values
from slap_ros.storage.detector_state import PinRequest, ServingState, pin_request
from slap_ros.storage.inbox import Inbox
from slap_ros.storage.versions import Manifest, ModelStore, ReadChunk, Version, VersionError
from slap_ros.storage.workdir import Workdir

log = logging.getLogger(__name__)
RECENT = 2  # versions that are spared for having served last, besides the serving one


@dataclass(frozen=True)
class Serving:
    manifest: Manifest
    predictor: Predictor


class ModelServer:
    """`current` is replaced in one assignment, so a frame that has read it is never disturbed.

    One thread changes versions and calls `poll`. Any other may call `change` and `allow_learning`.
    """

    current: Serving

    def __init__(
        self,
        settings: Settings,
        workdir: Workdir,
        read_chunk: ReadChunk,
        ros_time: Callable[[], float | None] = lambda: None,
    ) -> None:
        self.settings, self._workdir, self._read_chunk = settings, workdir, read_chunk
        self._claim = workdir.claim(workdir.detector)
        self._assigning, self._saving = threading.Lock(), threading.Lock()
        self._store = ModelStore(workdir.detector)
        self.history = History(workdir, ros_time)
        self.warm_up_shape: tuple[int, ...] = (480, 640, 3)
        self.trouble = ""  # with the last change of version
        self.zero = version_zero(self._store, settings)
        self._pins = Inbox(workdir, pin_request(workdir).name, PinRequest)
        self.state = ServingState.read(workdir)
        self._serve(self._last_good(), "start")

    def update(self, number: int, cause: str = "update_model") -> tuple[bool, str]:
        """Serve a version on request. Returns once it serves or has been refused."""
        if self.state.pinned not in (None, number):
            return self._refuse(number, f"Version {self.state.pinned} is pinned.")
        if self.state.pinned != self.current.manifest.version:
            success, message = self._swap(number, cause)
            if not success:
                return success, message
        self.state.wanted = number
        self._save()
        return True, f"Version {number} serves."

    def want(self, number: int) -> tuple[bool, str]:
        """Serve the trainer's choice, or keep it for when the pin is lifted."""
        if self.settings.promote == "manual":
            hint = self.promotion_hint(number)
            return not hint, hint or f"Version {number} serves."
        if number != self.state.wanted:
            self.state.wanted = number
            self._save()
        if number == self.current.manifest.version != 0:  # version 0 may have gained INT8
            return True, f"Version {number} serves."
        is_return = number == 0 < self.current.manifest.version
        return self.update(number, "promoted" if number else "returned" if is_return else "INT8")

    def promotion_hint(self, best: int) -> str:
        """How to serve the trainer's choice by hand, or "" if it serves already."""
        if best == (serving := self.current.manifest.version):
            return ""
        command = shlex.join(
            ["slap", "models", "--workdir", str(self._workdir.root), "--use", str(best)]
        )
        return (
            f"The gate chose version {best}. Promotion is manual, so version {serving} serves. "
            f"To switch, run: {command}"
        )

    def change(self, values: Mapping[str, Any]) -> None:
        """Change settings from the next frame on. Raises SlapError, and then changes nothing."""
        with self._assigning:
            settings = build_settings(self.settings.flat() | dict(values))
            wanted = wanted_of(self.current.manifest, settings)
            self.settings = settings
            predictor = replace(self.current.predictor, wanted=wanted)
            self.current = Serving(self.current.manifest, predictor)
            self.history.note(
                "change", changed=sorted(values), settings=non_default_values(settings)
            )

    def allow_learning(self, allowed: bool) -> None:
        """Raises OSError if that cannot be made to last, though it holds for this run."""
        self.state.learning = allowed
        self.history.note("learning", allowed=allowed)
        with self._saving:
            self.state.write(self._workdir)

    def poll(self) -> None:
        """Carry out a waiting `slap models --use`, and write down what has happened."""
        for request in self._pins.take():
            self._pin(request)
        self.history.flush()

    def close(self) -> None:
        self.history.flush()
        self._claim.release()

    def _pin(self, request: PinRequest) -> None:
        pin = request.version
        cause = "pin lifted" if pin is None else "pinned"
        success, message = self._swap(self.state.wanted if pin is None else pin, cause)
        if success or pin is None:
            self.state.pinned = pin
            if self.settings.promote == "manual":  # then lifting a pin changes nothing
                self.state.wanted = self.current.manifest.version
            self._save()
        self.history.note(
            "answer", request=request.id, success=success, cause=message, pinned=self.state.pinned
        )

    def _swap(self, number: int, cause: str) -> tuple[bool, str]:
        try:
            if number:
                version = self._store.fetch(number, self._read_chunk)
            else:
                version = self.zero = fetch_zero(self._store, self.settings, self._read_chunk)
            if version.manifest != self.current.manifest:
                self._serve(self._load(version), cause)
                log.info("Version %d serves (%s).", number, cause)
                spared = {*self.state.served[: RECENT + 1], self.state.wanted, self.state.pinned}
                self._store.prune(self.settings.keep_versions, spared)
        except (SlapError, OSError) as error:
            return self._refuse(number, str(error))
        self.trouble = ""
        return True, f"Version {number} serves."

    def _refuse(self, number: int, cause: str) -> tuple[bool, str]:
        message = f"{cause} Version {self.current.manifest.version} goes on serving."
        if (trouble := f"Version {number} was refused. {message}") != self.trouble:
            self.trouble = trouble
            log.warning("%s", trouble)
            self.history.note("refused", version=number, cause=cause)
            self.history.flush()
        return False, message

    def _load(self, version: Version) -> Serving:
        predictor = load_predictor(version, self.settings, self._workdir.detector / "compiled")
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
                self.history.note("refused", version=number, cause=str(error))
        return self._load(self.zero)

    def _serve(self, loaded: Serving, cause: str) -> None:
        manifest = loaded.manifest
        with self._assigning:  # the classes may have been changed while it loaded
            wanted = wanted_of(manifest, self.settings)
            self.history.note(
                "serves",
                version=manifest.version,
                cause=cause,
                sha256={name: record.sha256 for name, record in manifest.files.items()},
                settings=non_default_values(self.settings),
                pinned=self.state.pinned,
                record=manifest.record,
            )
            self.current = Serving(manifest, replace(loaded.predictor, wanted=wanted))
        self.history.flush()
        kept = {*self._store.numbers()} - {manifest.version}
        self.state.served = [manifest.version, *(n for n in self.state.served if n in kept)]
        self._save()

    def _save(self) -> None:
        with if_the_disk_allows(), self._saving:
            self.state.write(self._workdir)
