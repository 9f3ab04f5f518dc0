"""From a version on disk to a predictor. With an OpenVINO artefact, torch is never imported."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from slap_ros import SlapError
from slap_ros.core.classes import resolve_classes
from slap_ros.core.settings.schema import Settings
from slap_ros.models.predictor import Predictor
from slap_ros.models.registry import fingerprint
from slap_ros.models.runtime.devices import uses_openvino
from slap_ros.models.runtime.engine import Engine
from slap_ros.models.runtime.openvino_engine import openvino_engine
from slap_ros.storage.versions import (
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

log = logging.getLogger(__name__)


def load_predictor(
    version: Version, settings: Settings, cache_file: Path | None = None
) -> Predictor:
    """The compiled model is kept in `cache_file`, for the next time."""
    manifest = version.manifest
    # A spec names a path or code, so only the ones that this host is configured with are loaded.
    if manifest.spec not in (settings.model, settings.student_spec):
        raise VersionError(
            f"Version {manifest.version} is a '{manifest.spec}', "
            "which is neither the configured model nor the student."
        )
    wanted = wanted_of(manifest, settings)
    return Predictor.of(manifest, load_engine(version, settings, cache_file), wanted)


def wanted_of(manifest: Manifest, settings: Settings) -> frozenset[str]:
    """The classes that a version is to detect. It is unfit if it lacks one."""
    made_for = f"Version {manifest.version} was made for {', '.join(manifest.classes.values())}."
    if manifest.fewer_classes and not settings.classes:
        raise VersionError(made_for)
    try:
        return resolve_classes(settings.classes, manifest.classes.values())
    except SlapError:
        if manifest.fewer_classes:
            raise VersionError(made_for) from None
        raise


def artefact(version: Version, settings: Settings) -> Path | None:
    """The exported model that these settings run, if the version has one."""
    preference = (INT8, FLOAT) if settings.int8 else (FLOAT, INT8)
    names = [name for name in preference if name in version.manifest.files]
    return version.folder / names[0] if names and uses_openvino(settings) else None


def load_engine(version: Version, settings: Settings, cache_file: Path | None = None) -> Engine:
    try:
        if path := artefact(version, settings):
            return openvino_engine(path, cache_file, repr((path.name, version.manifest.files)))
        from slap_ros.models.export import converter_for, engine_for, load_weights

        manifest = version.manifest
        converter = converter_for(manifest.spec, manifest.input_size, len(manifest.classes))
        return engine_for(load_weights(version).network, settings, converter)
    except (RuntimeError, OSError) as error:
        raise VersionError(f"Version {version.manifest.version} does not load: {error}") from error


def version_zero(
    store: ModelStore, settings: Settings, copy_from: Version | None = None
) -> Version:
    """The pretrained model in a stage's own store, put there first if it is missing or damaged.

    `copy_from` is the same version in another store, which saves making it.
    """
    store.sweep()
    if 0 in store.numbers():
        try:
            check_same_model(store.manifest(0), settings)
            return _with_known_classes(store.open(0), settings)
        except VersionError as error:
            log.warning("%s Making it again.", error)
    check = partial(_with_known_classes, settings=settings)
    return store_pretrained(store, settings.model, settings.input_size, settings, copy_from, check)


def store_pretrained(
    store: ModelStore,
    spec: str,
    size: int,
    settings: Settings,
    copy_from: Version | None,
    check: Callable[[Version], Version] = lambda version: version,
) -> Version:
    """As version 0, unless `check` raises."""
    if copy_from:
        return store.adopt(copy_from)
    from slap_ros.models.export import write_pretrained

    with store.draft() as folder:
        return store.commit(check(write_pretrained(folder, spec, size, settings)))


def fetch_zero(store: ModelStore, settings: Settings, read: ReadChunk) -> Version:
    """Our own version 0, with the trainer's INT8 artefact if it has one of the same model."""

    def identity(manifest: Manifest) -> object:
        return manifest.model_dump(exclude={"files", "origin"}), manifest.files.get(WEIGHTS)

    ours = store.open(0)
    if settings.int8 and FLOAT in ours.manifest.files and INT8 not in ours.manifest.files:
        with suppress(VersionError, OSError):
            theirs = parse_manifest(0, read(0, MANIFEST, 0))
            if INT8 in theirs.files and identity(theirs) == identity(ours.manifest):
                return store.fetch(0, read)
    return ours


def check_same_model(made: Manifest, settings: Settings) -> None:
    if (made.spec, made.input_size) != (settings.model, settings.input_size):
        raise SlapError(
            f"This work folder was made with model={made.spec} and "
            f"input_size={made.input_size}. Use those, or another workdir."
        )
    if made.origin and fingerprint(settings.model) not in ("", made.origin):
        raise SlapError(
            f"This work folder was made with other weights than {settings.model} now holds. "
            "Put those back, or use another workdir."
        )


def _with_known_classes(version: Version, settings: Settings) -> Version:
    names = version.manifest.classes.values()
    resolve_classes(settings.classes, names)
    # The default protects people only where the model knows them.
    if settings.protected_classes != Settings().protected_classes:
        resolve_classes(settings.protected_classes, names)
    return version
