"""From a network to a stored version, by way of the robot's artefact and the gate."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import nn

from slap_ros.config import Settings
from slap_ros.models.conversion import (
    ConversionError,
    Converter,
    read_openvino,
    save_openvino,
    to_int8,
)
from slap_ros.models.devices import pick_device, uses_openvino
from slap_ros.models.making import weights_of, write_artefact
from slap_ros.models.predictor import Predictor
from slap_ros.models.store import FLOAT, INT8, WEIGHTS, Manifest, ModelStore, Version, VersionError
from slap_ros.models.torch_engine import torch_engine
from slap_ros.models.versions import artefact, load_predictor, wanted_of
from slap_ros.spread import spread
from slap_ros.training.exam import Examinee
from slap_ros.training.gate import Gate, Verdict

log = logging.getLogger(__name__)

CALIBRATION_FRAMES = 8
REFUSED = "refused: "


def _inputs(frames: Sequence[np.ndarray], predictor: Predictor) -> list[np.ndarray]:
    return [predictor.prepare(frame) for frame in spread(frames, CALIBRATION_FRAMES)]


class Candidates:
    def __init__(
        self, settings: Settings, store: ModelStore, gate: Gate, zero: Version, best: int
    ) -> None:
        self._settings, self._store, self._gate, self._zero = settings, store, gate, zero
        self._converter = Converter()
        self._wants_int8 = settings.int8 and uses_openvino(settings)
        self.zero = self._examinee(zero)
        self.best = self._last_good(best)
        self.last_made = zero.manifest  # whether it was kept or not
        self._weights_size = zero.manifest.files[WEIGHTS].size

    @property
    def can_quantize_zero(self) -> bool:
        files = self._zero.manifest.files
        return self._wants_int8 and FLOAT in files and INT8 not in files

    @property
    def cost(self) -> int:
        """The most bytes that one more version is likely to need written, the detector's copy and
        compiled model included."""
        others = [file.size for name, file in self.last_made.files.items() if name != WEIGHTS]
        return 2 * self._weights_size + 3 * sum(others)

    def cost_of(self, verdict: Verdict) -> int:
        if verdict.outcome in ("accepted", "quantized"):
            return self.cost
        return sum(file.size for file in self.last_made.files.values())

    def quantize_zero(self, frames: Sequence[np.ndarray]) -> Verdict:
        floats = read_openvino(self._zero.folder / FLOAT)
        try:
            model = to_int8(floats, _inputs(frames, self.zero.predictor))
        except ConversionError as error:
            return Verdict("kept in floats", 0, str(error))
        with self._store.draft() as folder:
            self._zero.link_into(folder)
            save_openvino(model, folder / INT8)
            draft = Version.listing(folder, self._zero.manifest)
            quantized = self._examinee(draft)
            verdict = self._gate.judge_int8(quantized, self.zero)
            self.last_made = draft.manifest
            if verdict.outcome == "quantized":
                self._zero = self._store.commit(draft)
                self.best = quantized if self.best is self.zero else self.best
                self.zero = quantized
        return verdict

    def offer(
        self,
        network: nn.Module,
        manifest: Manifest,
        frames: Sequence[np.ndarray],
        keep: bool = False,
    ) -> Verdict:
        """Store the network as a version, and make it the best, if the gate accepts it.

        With `keep`, it is stored even if it is refused.
        """
        self._weights_size = sum(tensor.nbytes for tensor in network.state_dict().values())
        fewer = len(manifest.classes) < len(self._zero.manifest.classes)
        manifest = manifest.model_copy(update={"fewer_classes": fewer})
        # A copy of the model is treated as version 0 was, so that its gain is its own.
        is_copy = manifest.spec == self._settings.model
        int8 = self._wants_int8 and (INT8 in self._zero.manifest.files or not is_copy)
        sized = replace(self.zero.predictor, stretch_to=manifest.stretch_to)
        with self._store.draft() as folder:
            images = _inputs(frames, sized) if int8 else []
            write_artefact(folder, network, self._settings, images, self._converter)
            draft = Version.listing(folder, manifest)
            candidate = self._examinee(draft, network)
            if shifts := self._gate.score_shifts(candidate, [self.best, self.zero]):
                draft = Version(folder, draft.manifest.model_copy(update={"score_shifts": shifts}))
                candidate = candidate.shifted(shifts)
            verdict = self._gate.judge(candidate, self.best, self.zero)
            accepted = verdict.outcome == "accepted"
            if accepted or (keep and not verdict.diverged):
                (folder / WEIGHTS).write_bytes(weights_of(network))  # large, so only now
                reason = verdict.reason if accepted else f"{REFUSED}{verdict.reason}"
                record = manifest.record | {"reason": reason, "classes": verdict.classes}
                draft = Version.listing(
                    folder, draft.manifest.model_copy(update={"record": record})
                )
                self._store.commit(draft)
            if accepted:
                self.best = candidate
            self.last_made = draft.manifest
        return verdict

    def _examinee(self, version: Version, network: nn.Module | None = None) -> Examinee:
        manifest, settings = version.manifest, self._settings
        if network is None or artefact(version, settings):
            return Examinee(manifest.version, load_predictor(version, settings))
        engine = torch_engine(network, pick_device(settings), settings.cuda_graphs)
        predictor = Predictor.of(manifest, engine, wanted_of(manifest, settings))
        return Examinee(manifest.version, predictor)

    def _last_good(self, best: int) -> Examinee:
        for number in reversed([n for n in self._store.numbers() if 0 < n <= best]):
            try:
                version = self._store.open(number)
                if not version.manifest.record.get("reason", "").startswith(REFUSED):
                    return self._examinee(version)
            except VersionError as error:
                log.warning("%s Falling back.", error)
        return self.zero
