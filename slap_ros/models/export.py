"""From a detector in memory to the files of a version, and back."""

import logging
from functools import cache
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from slap_ros.core.settings.schema import Settings
from slap_ros.models.predictor import Predictor
from slap_ros.models.protocol import Detector, traits
from slap_ros.models.registry import fingerprint, load_detector
from slap_ros.models.runtime.devices import pick_device, uses_openvino
from slap_ros.models.runtime.engine import Engine
from slap_ros.models.runtime.openvino_engine import openvino_engine
from slap_ros.models.runtime.openvino_export import (
    ConversionError,
    Converter,
    between_exports,
    save_openvino,
)
from slap_ros.models.runtime.torch_engine import torch_engine
from slap_ros.storage.versions import FLOAT, WEIGHTS, Manifest, Version, VersionError

log = logging.getLogger(__name__)


def weights_of(network: nn.Module) -> bytes:
    state = network.state_dict()
    return save({name: value.cpu().contiguous().clone() for name, value in state.items()})


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise VersionError(f"{path} is damaged: {error}") from error


def load_weights(version: Version) -> Detector:
    manifest, weights = version.manifest, read_weights(version.folder / WEIGHTS)
    size = max(manifest.stretch_to or [manifest.input_size])
    return load_detector(manifest.spec, size, manifest.classes, weights)


def write_artefact(
    folder: Path, network: nn.Module, settings: Settings, converter: Converter | None = None
) -> None:
    """Write what the configured engine runs, if that is not the weights themselves."""
    if (model := _converted(network, settings, converter or Converter())) is not None:
        save_openvino(model, folder / FLOAT)


def write_pretrained(folder: Path, spec: str, size: int, settings: Settings) -> Version:
    detector = load_detector(spec, size)
    (folder / WEIGHTS).write_bytes(weights_of(detector.network))
    write_artefact(folder, detector.network, settings)
    return Version.listing(folder, _as_zero(detector, spec, size))


@cache
def converter_for(spec: str, size: int, classes: int) -> Converter:
    """One for each architecture, so that a robot that converts versions itself exports once."""
    return Converter()


def engine_for(
    network: nn.Module, settings: Settings, converter: Converter | None = None
) -> Engine:
    if (model := _converted(network, settings, converter or Converter())) is not None:
        return openvino_engine(model)
    engine = torch_engine(network, pick_device(settings), settings.cuda_graphs)
    return between_exports(engine) if uses_openvino(settings) else engine


def load_frozen(spec: str, size: int, settings: Settings) -> Predictor:
    """A pretrained model as it comes, with all of its classes."""
    detector = load_detector(spec, size)
    manifest = _as_zero(detector, spec, size)
    engine = engine_for(detector.network, settings)
    return Predictor.of(manifest, engine, frozenset(detector.classes.values()))


def _as_zero(detector: Detector, spec: str, size: int) -> Manifest:
    origin = fingerprint(spec)
    return Manifest(version=0, spec=spec, input_size=size, origin=origin, **traits(detector))


def _converted(network: nn.Module, settings: Settings, converter: Converter) -> object | None:
    try:
        return converter(network) if uses_openvino(settings) else None
    except ConversionError as error:
        if settings.engine == "openvino":
            raise
        log.warning("%s It runs in torch, which is slower.", error)
        return None
