"""From a network to a stored version, by way of the robot's artefact and the gate."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from torch import nn

from slap_ros.core.settings.schema import Settings
from slap_ros.evaluation.evaluator import Evaluator
from slap_ros.models.export import weights_of, write_artefact
from slap_ros.models.loading import artefact, load_predictor, wanted_of
from slap_ros.models.predictor import Predictor
from slap_ros.models.runtime.devices import pick_device, uses_openvino
from slap_ros.models.runtime.openvino_export import Converter
from slap_ros.models.runtime.torch_engine import torch_engine
from slap_ros.storage.versions import (
    FLOAT,
    INT8,
    WEIGHTS,
    Manifest,
    ModelStore,
    Version,
    VersionError,
)
from slap_ros.training.gate import Gate, Verdict
from slap_ros.training.quantizer import quantize, remove_artefact

log = logging.getLogger(__name__)

REFUSED = "refused: "


class Candidates:
    def __init__(self, settings: Settings, store: ModelStore, zero: Version, best: int) -> None:
        self._settings, self._store, self._zero = settings, store, zero
        self._converter = Converter()
        self._wants_int8 = settings.int8 and uses_openvino(settings)
        self.baseline = self.zero = self._evaluator(zero)  # at its best, and as it is served
        if self._wants_int8 and INT8 in zero.manifest.files:
            in_floats = settings.model_copy(update={"int8": False})
            self.baseline = Evaluator(0, load_predictor(zero, in_floats))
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

    def quantize_zero(self, gate: Gate, frames: Iterable[np.ndarray]) -> Verdict:
        judge = partial(gate.judge_int8, floats=self.baseline)
        with self._store.draft() as folder:
            self._zero.link_into(folder)
            quantized = quantize(folder, self.baseline, frames, judge)
            draft = Version.listing(folder, self._zero.manifest)
            self.last_made = draft.manifest
            if quantized.model:
                self._zero = self._store.commit(draft)
                self.best = quantized.model if self.best is self.zero else self.best
                self.zero = quantized.model
        return quantized.verdict

    def offer(
        self,
        gate: Gate,
        network: nn.Module,
        manifest: Manifest,
        frames: Iterable[np.ndarray],
        keep: bool = False,
    ) -> Verdict:
        """Store the network as a version, and make it the best, if the gate accepts it.

        `frames` calibrate INT8, and are read only for that. With `keep`, the network is stored
        even if it is refused.
        """
        self._weights_size = sum(tensor.nbytes for tensor in network.state_dict().values())
        fewer = len(manifest.classes) < len(self._zero.manifest.classes)
        manifest = manifest.model_copy(update={"fewer_classes": fewer})
        with self._store.draft() as folder:
            write_artefact(folder, network, self._settings, self._converter)
            candidate = self._evaluator(Version.listing(folder, manifest), network)
            if shifts := gate.score_shifts(candidate, [self.best, self.baseline]):
                manifest = manifest.model_copy(update={"score_shifts": shifts})
                candidate = candidate.shifted(shifts)

            # It is judged in floats first, so that harm done by quantization is not laid on it.
            verdict = gate.judge(candidate, self.best, self.baseline)
            accepted = verdict.outcome == "accepted"
            is_stored = accepted or (keep and not verdict.diverged)
            if is_stored and self._wants_int8 and (folder / FLOAT).exists():
                candidate, how = self._quantized(
                    gate, folder, candidate, frames, must_pass=accepted
                )
                verdict = replace(verdict, reason=f"{verdict.reason}; {how}")
            if is_stored:
                (folder / WEIGHTS).write_bytes(weights_of(network))  # large, so only now
                reason = verdict.reason if accepted else f"{REFUSED}{verdict.reason}"
                record = manifest.record | {"reason": reason, "classes": verdict.classes}
                manifest = manifest.model_copy(update={"record": record})

            draft = Version.listing(folder, manifest)
            self.last_made = draft.manifest
            if is_stored:
                self._store.commit(draft)
        if accepted:
            self.best = candidate
        return verdict

    def _quantized(
        self,
        gate: Gate,
        folder: Path,
        floats: Evaluator,
        frames: Iterable[np.ndarray],
        must_pass: bool,
    ) -> tuple[Evaluator, str]:
        """The form of the candidate that is left in its draft, and words that say which."""

        def judge(model: Evaluator) -> Verdict:
            verdict = gate.judge_int8(model, floats)
            if verdict.outcome == "quantized" and must_pass:
                again = gate.judge(model, self.best, self.baseline)
                return verdict if again.outcome == "accepted" else again
            return verdict

        quantized = quantize(folder, floats, frames, judge)
        if not quantized.model:
            return floats, f"it runs in floats, because {quantized.verdict.reason}"
        remove_artefact(folder / FLOAT)
        return quantized.model, f"it runs {quantized.verdict.reason}"

    def _evaluator(self, version: Version, network: nn.Module | None = None) -> Evaluator:
        manifest, settings = version.manifest, self._settings
        if network is None or artefact(version, settings):
            return Evaluator(manifest.version, load_predictor(version, settings))
        engine = torch_engine(network, pick_device(settings), settings.cuda_graphs)
        predictor = Predictor.of(manifest, engine, wanted_of(manifest, settings))
        return Evaluator(manifest.version, predictor)

    def _last_good(self, best: int) -> Evaluator:
        for number in reversed([n for n in self._store.numbers() if 0 < n <= best]):
            try:
                version = self._store.open(number)
                if not version.manifest.record.get("reason", "").startswith(REFUSED):
                    return self._evaluator(version)
            except VersionError as error:
                log.warning("%s Falling back.", error)
        return self.zero
