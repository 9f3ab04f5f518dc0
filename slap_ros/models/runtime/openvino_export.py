"""From a torch network to OpenVINO's form of it, in floats or in INT8."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from slap_ros import SlapError
from slap_ros.models.runtime.torch_engine import FromBytes

ROUNDING = 1e-6  # by which a sigmoid may be off, however near to 0 it is


class ConversionError(SlapError):
    """The network cannot be exported, or its export gives other results."""


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """The tracer warns of every shape check that it passes, and NNCF draws progress bars."""
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        yield


class Converter:
    """For the networks of one architecture. It traces only the first: a trace is never freed."""

    def __init__(self) -> None:
        self._frozen: FromBytes | None = None
        self._traced: Any = None  # which shares the frozen network's weights

    def __call__(self, network: nn.Module) -> Any:
        """OpenVINO's model of the network, which takes one image of any size."""
        import openvino

        rng = np.random.default_rng(0)
        example, other = (
            torch.from_numpy(rng.integers(256, size=(1, *shape, 3), dtype=np.uint8))
            for shape in ((250, 190), (170, 300))
        )
        self._frozen = self._frozen or FromBytes(network)
        self._frozen.network.load_state_dict(network.state_dict())
        try:
            with quietly():
                expected = [output[0].numpy() for output in self._frozen(other)]
                if self._traced is None:
                    self._traced = torch.jit.trace(self._frozen, example, check_trace=False)
                model = openvino.convert_model(
                    self._traced, example_input=example, input=([1, -1, -1, 3], openvino.Type.u8)
                )
            # A tracer may fix a size that it should have followed, and say nothing.
            exact = openvino.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
            found = [output[0] for output in exact(other.numpy()).to_tuple()]
        except (RuntimeError, openvino.frontend.OpConversionFailure) as error:
            raise ConversionError(f"OpenVINO cannot run this model: {str(error)[-300:]}") from error
        check_same(found, expected, "OpenVINO")
        return model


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
