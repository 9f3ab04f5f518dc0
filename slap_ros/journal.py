"""An append-only log of changes, one JSON object a line, so that each can be explained later."""

import json
import os
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

MAX_BYTES = 16_000_000  # then it becomes the `.old` file, in place of the one before


def append(path: Path, entry: dict[str, Any]) -> None:
    if path.exists() and path.stat().st_size > MAX_BYTES:
        path.replace(path.with_suffix(".old"))
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    with path.open("a", encoding="utf-8") as file:
        # The newline comes first, to close off a line that a power cut tore.
        file.write("\n" + json.dumps({"time": now, **entry}))
        file.flush()
        os.fsync(file.fileno())


def read(path: Path) -> list[dict[str, Any]]:
    entries = []
    for part in filter(Path.exists, (path.with_suffix(".old"), path)):
        for line in part.read_bytes().splitlines():
            with suppress(ValueError):
                entries.append(json.loads(line))
    return entries
