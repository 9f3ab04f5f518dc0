"""A version in INT8, if the gate finds a way to quantize it that does not hurt."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from slap_ros.core.subsample import subsample
from slap_ros.evaluation.evaluator import Evaluator
from slap_ros.models.runtime.int8 import to_int8
from slap_ros.models.runtime.openvino_engine import openvino_engine
from slap_ros.models.runtime.openvino_export import ConversionError, read_openvino, save_openvino
from slap_ros.storage.versions import FLOAT, INT8
from slap_ros.training.gate import Verdict

CALIBRATION_FRAMES = 8


@dataclass(frozen=True)
class Quantized:
    verdict: Verdict
    model: Evaluator | None  # None: it stays in floats


def remove_artefact(path: Path) -> None:
    for file in (path, path.with_suffix(".bin")):
        file.unlink(missing_ok=True)


def quantize(
    folder: Path,
    floats: Evaluator,
    frames: Iterable[np.ndarray],
    judge: Callable[[Evaluator], Verdict],
) -> Quantized:
    """Add an INT8 artefact to a draft that has one in floats: the fastest that `judge` passes."""
    images = [floats.predictor.prepare(frame) for frame in subsample([*frames], CALIBRATION_FRAMES)]
    for careful, way in ((False, "in INT8"), (True, "in partial INT8")):
        try:
            save_openvino(to_int8(read_openvino(folder / FLOAT), images, careful), folder / INT8)
        except ConversionError as error:
            verdict = Verdict("kept in floats", floats.version, str(error).rstrip("."))
            break
        engine = openvino_engine(folder / INT8)
        model = Evaluator(floats.version, replace(floats.predictor, engine=engine))
        verdict = judge(model)
        verdict = replace(verdict, reason=f"{way}, {verdict.reason}")
        if verdict.outcome == "quantized":
            return Quantized(verdict, model)
    remove_artefact(folder / INT8)
    return Quantized(verdict, None)
