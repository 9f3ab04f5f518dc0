"""Crash-safe writes, and JSON files."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from slap_ros import SlapError

log = logging.getLogger(__name__)

T = TypeVar("T")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def open_atomically(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """After a power cut, `path` holds either all that was written or what it held before."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.touch(mode)
        with draft.open("wb") as file:
            yield file
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    with open_atomically(path, mode) as file:
        file.write(data)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=1).encode())


def read_json(path: Path, missing: Any = None) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return missing
    except (OSError, ValueError) as error:
        raise SlapError(f"Cannot read {path}: {error}") from error


def read_record(path: Path, kind: type[T]) -> T:
    """A dataclass, with its defaults if there is no file."""
    try:
        return TypeAdapter(kind).validate_python(read_json(path, {}))
    except ValidationError as error:
        raise SlapError(f"{path} is damaged: {error.errors()[0]['msg']}.") from error


def write_state(path: Path, state: Any) -> None:
    write_atomically(path, to_json(state))


def read_state(path: Path, kind: type[T], fresh: T) -> T:
    """Bookkeeping that can start afresh, so that damage to it stops nothing."""
    try:
        return TypeAdapter(kind).validate_json(path.read_bytes())
    except FileNotFoundError:
        return fresh
    except (OSError, ValidationError):
        log.warning("%s is damaged, and starts afresh.", path)
        return fresh
