"""Between a detector in memory and a version on disk."""

import logging
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from slap_ros import SlapError
from slap_ros.config import Settings
from slap_ros.models.engines import engine_for, export_openvino, openvino_engine, uses_openvino
from slap_ros.models.predictor import Predictor
from slap_ros.models.protocol import Detector
from slap_ros.models.registry import load_detector, resolve_classes
from slap_ros.models.store import FileRecord, Manifest, ModelStore, Version, VersionError

log = logging.getLogger(__name__)
WEIGHTS, OPENVINO = "weights.safetensors", "openvino.xml"


def write_version(
    folder: Path, network: nn.Module, manifest: Manifest, settings: Settings
) -> Version:
    """Write the weights, and the artefact for the configured engine, into a draft folder."""
    weights = {
        name: value.cpu().contiguous().clone() for name, value in network.state_dict().items()
    }
    try:
        save_file(weights, folder / WEIGHTS)
    except SafetensorError as error:
        raise OSError(f"Cannot write {folder / WEIGHTS}: {error}") from error
    if uses_openvino(settings):
        export_openvino(network, folder / OPENVINO)
    files = {path.name: FileRecord.of(path) for path in sorted(folder.iterdir())}
    return Version(folder, manifest.model_copy(update={"files": files}))


def load_weights(version: Version) -> Detector:
    detector = load_detector(version.manifest.spec)
    detector.network.load_state_dict(load_file(version.folder / WEIGHTS))
    return detector


def load_predictor(version: Version, settings: Settings) -> Predictor:
    manifest = version.manifest
    # A spec names a path or code, so only the ones that this host is configured with are loaded.
    if manifest.spec not in (settings.model, settings.student_spec):
        raise VersionError(
            f"Version {manifest.version} is a '{manifest.spec}', "
            "which is neither the configured model nor the student."
        )
    try:
        if uses_openvino(settings) and OPENVINO in manifest.files:
            engine = openvino_engine(version.folder / OPENVINO)
        else:
            engine = engine_for(load_weights(version).network, settings)
    except (RuntimeError, SafetensorError, OSError) as error:
        raise VersionError(f"Version {manifest.version} does not load: {error}") from error
    wanted = resolve_classes(settings.classes, manifest.classes.values())
    return Predictor(
        engine,
        manifest.classes,
        wanted,
        manifest.input_size,
        manifest.corrections,
        manifest.max_overlap,
        manifest.score_shifts,
    )


def load_frozen(spec: str, input_size: int, settings: Settings) -> Predictor:
    """A pretrained model as it comes, with all of its classes."""
    detector = load_detector(spec)
    engine = engine_for(detector.network, settings)
    return Predictor(engine, detector.classes, frozenset(detector.classes.values()), input_size)


def version_zero(store: ModelStore, settings: Settings) -> Version:
    """The pretrained model in a stage's own store, put there first if it is missing or damaged."""
    store.sweep()
    if 0 in store.numbers():
        try:
            made = store.manifest(0)
            if (made.spec, made.input_size) != (settings.model, settings.input_size):
                raise SlapError(
                    f"This work folder was made with model={made.spec} and "
                    f"input_size={made.input_size}. Use those, or another workdir."
                )
            _check_classes(settings, made.classes)
            return store.open(0)
        except VersionError as error:
            log.warning("%s Making it again.", error)
    detector = load_detector(settings.model)
    _check_classes(settings, detector.classes)
    manifest = Manifest(
        version=0, spec=settings.model, classes=detector.classes, input_size=settings.input_size
    )
    with store.draft() as folder:
        return store.commit(write_version(folder, detector.network, manifest, settings))


def _check_classes(settings: Settings, classes: dict[int, str]) -> None:
    resolve_classes(settings.classes, classes.values())
    # The default protects people only where the model knows them.
    if settings.protected_classes != Settings().protected_classes:
        resolve_classes(settings.protected_classes, classes.values())
