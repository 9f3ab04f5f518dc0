"""Versions on disk: immutable, checksummed, and either whole or absent."""

import hashlib
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Final, Literal

from pydantic import BaseModel, Field, ValidationError

from slap_ros import SlapError
from slap_ros.storage.files import sync

Correction = list[list[float]]  # 3 x 4: the shift of each corner value, linear in the box's centre
Corrections = dict[str, Correction]  # by input shape

log = logging.getLogger(__name__)
MANIFEST = "manifest"
CHUNK = 4 * 2**20

# A manifest may come from another host, so it can name these files and no others.
FileName = Literal["weights.safetensors", "openvino.xml", "openvino.bin", "int8.xml", "int8.bin"]
WEIGHTS: Final = "weights.safetensors"
FLOAT: Final = "openvino.xml"
INT8: Final = "int8.xml"

Side = Annotated[int, Field(ge=1, le=4096)]

ReadChunk = Callable[[int, str, int], bytes]
"""Up to CHUNK bytes of a version's file, from an offset. Raises VersionError."""


class VersionError(SlapError):
    """A version is unknown, damaged or unfit. Whatever serves goes on serving."""


class FileRecord(BaseModel):
    size: int = Field(ge=0)
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "FileRecord":
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while chunk := file.read(CHUNK):
                digest.update(chunk)
        return cls(size=path.stat().st_size, sha256=digest.hexdigest())


class Manifest(BaseModel):
    version: int
    spec: str
    classes: dict[int, str]
    input_size: Side
    stretch_to: tuple[Side, Side] | None = None
    side_multiple: Side = 1
    side_offset: int = Field(default=0, ge=0, le=1)
    merge_from: float = 1.0
    multi_label: bool = False
    origin: str = ""  # a checksum of the local weights that version 0 was made from
    fewer_classes: bool = False  # than version 0 has
    corrections: Corrections = {}  # only in versions from formats 1 and 2
    max_overlap: float = 1.0
    score_shifts: dict[str, float] = {}
    steps: int = 0
    record: dict[str, Any] = {}  # why the gate accepted it, and what it was trained on
    files: dict[FileName, FileRecord] = {}


@dataclass(frozen=True)
class Version:
    folder: Path
    manifest: Manifest

    @classmethod
    def listing(cls, folder: Path, manifest: Manifest) -> "Version":
        """A draft, with the files that it now holds in its manifest."""
        files = {
            path.name: manifest.files.get(path.name) or FileRecord.of(path)  # type: ignore[call-overload]
            for path in sorted(folder.iterdir())
        }
        return cls(folder, manifest.model_copy(update={"files": files}))

    def link_into(self, folder: Path) -> None:
        """Put the same files in a draft. They are never changed, so they need no copy."""
        for name in self.manifest.files:
            _link(self.folder / name, folder / name)


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # as on a FAT memory card
        shutil.copyfile(source, target)


def parse_manifest(number: int, text: bytes) -> Manifest:
    """The first line is the checksum of the rest, so that damage to the manifest shows too."""
    checksum, _, body = text.partition(b"\n")
    try:
        manifest = Manifest.model_validate_json(body)
    except ValidationError as error:
        raise VersionError(f"Version {number} is corrupt: its manifest is unreadable.") from error
    if hashlib.sha256(body).hexdigest().encode() != checksum or manifest.version != number:
        raise VersionError(f"Version {number} is corrupt: its manifest fails its checksum.")
    return manifest


def _check(version: Version) -> Version:
    for name, record in version.manifest.files.items():
        path = version.folder / name
        if not path.is_file() or FileRecord.of(path) != record:
            number = version.manifest.version
            raise VersionError(f"Version {number} is corrupt: {name} fails its checksum.")
    return version


class ModelStore:
    def __init__(self, stage_folder: Path) -> None:
        self._root = stage_folder / "versions"

    def numbers(self) -> list[int]:
        names = (path.parent.name for path in self._root.glob(f"*/{MANIFEST}"))
        return sorted(int(name) for name in names if re.fullmatch(r"\d{6,}", name))

    def manifest(self, number: int) -> Manifest:
        return parse_manifest(number, self.read_chunk(number, MANIFEST, 0))

    def open(self, number: int) -> Version:
        """The version, once every file has passed its checksum."""
        return _check(Version(self._folder(number), self.manifest(number)))

    def read_chunk(self, number: int, name: str, offset: int) -> bytes:
        if number not in self.numbers():
            raise VersionError(f"Version {number} is unknown.")
        files = {path.name: path for path in self._folder(number).iterdir()}
        if name not in files:
            raise VersionError(f"Version {number} is corrupt: it has no file '{name}'.")
        with files[name].open("rb") as file:
            file.seek(min(offset, files[name].stat().st_size))
            return file.read(CHUNK)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A folder in which to make a version. It vanishes unless it is committed."""
        self._root.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft", dir=self._root) as outer:
            folder = Path(outer) / "version"
            folder.mkdir()
            yield folder

    def commit(self, draft: Version) -> Version:
        body = draft.manifest.model_dump_json(indent=1).encode()
        checksum = hashlib.sha256(body).hexdigest().encode()
        (draft.folder / MANIFEST).write_bytes(checksum + b"\n" + body)
        for path in (*draft.folder.iterdir(), draft.folder):
            sync(path)
        self._remove(draft.manifest.version)  # a damaged copy, if any
        folder = draft.folder.rename(self._folder(draft.manifest.version))
        sync(self._root)
        return Version(folder, draft.manifest)

    def adopt(self, version: Version) -> Version:
        """Copy a version from another store on this host."""
        with self.draft() as folder:
            for name in version.manifest.files:
                shutil.copyfile(version.folder / name, folder / name)
            return self.commit(Version(folder, version.manifest))

    def fetch(self, number: int, read: ReadChunk) -> Version:
        """Copy a version from another store, unless a sound copy of it is here already."""
        here = None
        with suppress(VersionError):
            here = self.open(number)
        try:
            text = read(number, MANIFEST, 0)
            manifest = parse_manifest(number, text)
        except VersionError:
            if number in self.numbers():
                return here or self.open(number)  # the fault in our own copy is the one to report
            raise
        if here and here.manifest == manifest:
            return here

        # What has arrived is kept, for the next try at the same version to go on from.
        folder = self._root / f".partial-{hashlib.sha256(text).hexdigest()[:16]}"
        for other in {*self._root.glob(".partial-*")} - {folder}:
            shutil.rmtree(other)
        folder.mkdir(parents=True, exist_ok=True)
        for name, record in manifest.files.items():
            if here and here.manifest.files.get(name) == record and not (folder / name).exists():
                _link(here.folder / name, folder / name)
            with (folder / name).open("ab") as file:
                while file.tell() < record.size and (chunk := read(number, name, file.tell())):
                    file.write(chunk)
        try:
            return self.commit(_check(Version(folder, manifest)))
        except VersionError:
            shutil.rmtree(folder)
            raise

    def prune(self, keep: int, spare: Collection[int | None]) -> None:
        """Delete all but version 0, those in `spare`, and the newest `keep` others."""
        others = [number for number in self.numbers() if number and number not in spare]
        for number in others[:-keep]:
            log.info(
                "Deleted version %d of the %s's, as 'keep_versions' is %d.",
                number,
                self._root.parent.name,
                keep,
            )
            self._remove(number)

    def sweep(self) -> None:
        """Delete the drafts that a crash left. Only for the store's owner, at its start."""
        for draft in self._root.glob(".draft*"):
            shutil.rmtree(draft)

    def _remove(self, number: int) -> None:
        if self._folder(number).exists():
            with self.draft() as bin_:
                self._folder(number).rename(bin_)

    def _folder(self, number: int) -> Path:
        return self._root / f"{number:06d}"
