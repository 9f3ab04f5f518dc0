"""The camera frames in a report, which must be able to leave it again."""

import math
import os
import re
from pathlib import Path

from slap_ros.core.messages import Times
from slap_ros.storage.retention import Predicate

_PHOTO = re.compile(rb'<img src="data:image/jpeg[^>]*>')  # its charts are PNGs


def erase_photos(report: Path, predicate: Predicate, frames_erased: int) -> None:
    """Which frames it shows is not known, so all go when any stored frame does."""
    # A replay's report also shows frames that were never stored, which only `slap forget` covers.
    if not report.is_file() or not (frames_erased or predicate(Times(stored=math.inf))):
        return
    # In place, which needs no room on the disk. What a power cut could leave is a broken page.
    with report.open("r+b") as file:
        page = file.read()
        if (bare := _PHOTO.sub(b"", page)) != page:
            file.seek(0)
            file.write(bare)
            file.truncate()
            os.fsync(file.fileno())
