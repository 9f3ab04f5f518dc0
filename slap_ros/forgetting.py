"""When stored frames must go: as they expire, and on request. Each stage sees to its own."""

import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from slap_ros.messages import Times
from slap_ros.workdir import Workdir, read_json, write_atomically

log = logging.getLogger(__name__)
DAY = 86_400
REMEMBERED = 100  # requests

Doomed = Callable[[Times], bool]
Erase = Callable[[Doomed], int]
"""Removes what is doomed from every place that a stage keeps frames in. Returns how many."""


class Request(BaseModel):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    asked: float = Field(default_factory=time.time)
    between: tuple[float, float] | None = None  # None: all

    def dooms(self, times: Times) -> bool:
        """What has no time cannot be shown to lie outside the range, and so it goes too."""
        known = [one for one in (times.stamp, times.captured) if one is not None]
        if not self.between or not known:
            return True
        return any(self.between[0] <= one <= self.between[1] for one in known)

    def place(self, workdir: Workdir, stage: Path) -> Path:
        return workdir.inbox / f"forget-{stage.name}-{self.id}.json"


_REQUESTS = TypeAdapter(list[Request])


class Keeper:
    """For the holder of a stage's lock."""

    def __init__(self, workdir: Workdir, stage: Path, keep_days: float, erase: Erase) -> None:
        self._workdir, self._stage, self._erase = workdir, stage, erase
        self._keep_seconds = keep_days * DAY
        self._done = _REQUESTS.validate_python(read_json(stage / "forgotten.json", []))
        self._next_poll = 0.0

    def admits(self, times: Times) -> bool:
        """False for a forgotten frame that was still on its way, or that is sent again."""
        captured = times.captured or 0
        return not self._is_expired(times) and not any(
            captured <= request.asked and request.dooms(times) for request in self._done
        )

    def poll(self) -> bool:
        """Erase what has expired or been asked for. Says whether anything has been."""
        if time.monotonic() < self._next_poll:
            return False
        self._next_poll = time.monotonic() + 0.5
        erased = self._erase(self._is_expired) > 0
        for path in sorted(self._workdir.inbox.glob(f"forget-{self._stage.name}-*.json")):
            try:
                count = self.apply(Request.model_validate_json(path.read_bytes()))
                log.info("Forgot %d frames, as asked.", count)
                erased = True
            except ValidationError:
                log.warning("Dropping %s: `slap forget` did not write it.", path)
            path.unlink()
        return erased

    def apply(self, request: Request) -> int:
        count = self._erase(request.dooms)
        self._done = [*self._done, request][-REMEMBERED:]
        with suppress(OSError):  # on a full disk, it is remembered until the stage ends
            write_atomically(self._stage / "forgotten.json", _REQUESTS.dump_json(self._done))
        return count

    def _is_expired(self, times: Times) -> bool:
        return times.stored is not None and time.time() - times.stored > self._keep_seconds
