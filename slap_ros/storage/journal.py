"""An append-only log of changes, one JSON object a line, so that each can be explained later."""

import gzip
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from slap_ros.core.timestamps import utc
from slap_ros.storage.files import write_atomically

PART_BYTES = 8_000_000  # then it is compressed, to under a tenth, and a new part begins
PARTS = 100  # about half a million entries


def append(path: Path, entry: dict[str, Any]) -> None:
    if path.exists() and path.stat().st_size > PART_BYTES:
        _archive(path)
    with path.open("a", encoding="utf-8") as file:
        # The newline comes first, to close off a line that a power cut tore.
        file.write("\n" + json.dumps({"time": utc(time.time()), **entry}))
        file.flush()
        os.fsync(file.fileno())


def entries(path: Path) -> Iterator[dict[str, Any]]:
    """Oldest first. A folder of format 1 may have one older part that is not compressed."""
    for part in filter(Path.exists, (path.with_suffix(".old"), *_archives(path), path)):
        with gzip.open(part) if part.suffix == ".gz" else part.open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    yield json.loads(line)


def read(path: Path) -> list[dict[str, Any]]:
    return list(entries(path))


def _archives(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"{path.stem}-{'[0-9]' * 6}.gz"))


def _archive(path: Path) -> None:
    older = _archives(path)
    number = int(older[-1].stem.rpartition("-")[2]) + 1 if older else 1
    write_atomically(
        path.with_name(f"{path.stem}-{number:06d}.gz"), gzip.compress(path.read_bytes())
    )
    path.unlink()
    for part in older[: 1 - PARTS]:
        part.unlink()
