"""From a torch network to OpenVINO's form of it, in floats or in INT8."""

import contextlib
import gc
import io
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from slap_ros import SlapError
from slap_ros.models.runtime.engine import Engine
from slap_ros.models.runtime.torch_engine import FromBytes

ROUNDING = 1e-6  # by which a sigmoid may be off, however near to 0 it is
_ANY_SIZE = dict.fromkeys((1, 2), torch.export.Dim.AUTO)  # an image's height and width
_exporting = threading.Lock()


class ConversionError(SlapError):
    """The network cannot be exported, or its export gives other results."""


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """The exporters warn of every shape check that they pass, and NNCF draws progress bars."""
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        yield


class Converter:
    """For the networks of one architecture. It exports only the first, as that takes seconds."""

    def __init__(self) -> None:
        self._program: Any = None
        self._failure = ""  # of the export, which would fail again whatever the weights

    def __call__(self, network: nn.Module) -> Any:
        """OpenVINO's model of the network, which takes one image of any size."""
        import openvino

        rng = np.random.default_rng(0)
        example, other = (
            torch.from_numpy(rng.integers(256, size=(1, *shape, 3), dtype=np.uint8))
            for shape in ((250, 190), (170, 300))
        )
        frozen = FromBytes(network)
        try:
            with quietly():
                expected = [output[0].numpy() for output in frozen(other)]
                model = self._convert(frozen, example)
            # An export may fix a size that it should have followed, and say nothing.
            exact = openvino.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
            found = [output[0] for output in exact(other.numpy()).to_tuple()]
        except (RuntimeError, openvino.frontend.OpConversionFailure) as error:
            raise ConversionError(f"OpenVINO cannot run this model: {str(error)[-300:]}") from error
        check_same(found, expected, "OpenVINO")
        return model

    def _convert(self, frozen: nn.Module, example: torch.Tensor) -> Any:
        import openvino

        if self._failure:
            raise RuntimeError(self._failure)
        with _exporting, contextlib.redirect_stderr(io.StringIO()):  # a failure prints the graph
            try:
                self._program = self._program or torch.export.export(
                    frozen, (example,), dynamic_shapes=(_ANY_SIZE,), strict=False
                )
            except RuntimeError as error:
                self._failure = str(error)
                raise
            # Replaced, not overwritten: an earlier model still shares the earlier tensors.
            self._program.state_dict.update(frozen.state_dict(keep_vars=True))
            gc.collect()  # the last conversion's graph is a cycle, and holds all of its weights
            return openvino.convert_model(self._program, input=([1, -1, -1, 3], openvino.Type.u8))


def between_exports(engine: Engine) -> Engine:
    """An export patches `nn.Module` for every thread, so a torch engine must not run during one."""

    def run(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with _exporting:
            return engine(image)

    return run


def check_same(found: list[np.ndarray], expected: list[np.ndarray], runtime: str) -> None:
    """Boxes and scores, in any order: some networks rank their proposals, and ties fall anyhow."""
    for ours, theirs in zip(found, expected, strict=True):
        allowed = ROUNDING + 0.01 * np.abs(theirs).mean()
        if ours.shape != theirs.shape or (
            np.abs(np.sort(ours, 0) - np.sort(theirs, 0)).mean() > allowed
        ):
            raise ConversionError(f"In {runtime} this model gives other results than in torch.")


def read_openvino(path: Path) -> Any:
    import openvino

    return openvino.Core().read_model(path)


def save_openvino(model: Any, path: Path) -> None:
    import openvino

    try:
        openvino.save_model(model, path, compress_to_fp16=True)
    except RuntimeError as error:
        raise OSError(f"Cannot write {path}. Is the disk full?") from error
