"""When stored frames must go: as they expire, and on request. Each stage sees to its own."""

import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, Field

from slap_ros.core.clocks import DAY, EARLIEST, Instant
from slap_ros.core.messages import LabelledFrame, Times
from slap_ros.core.settings.sections import PrivacySettings
from slap_ros.storage import journal
from slap_ros.storage.files import read_state, write_state
from slap_ros.storage.folder_clock import FolderClock
from slap_ros.storage.inbox import Inbox
from slap_ros.storage.workdir import Workdir

log = logging.getLogger(__name__)
MAX_REQUESTS = 100  # requests

Predicate = Callable[[Times], bool]
Erase = Callable[[Predicate], int]
"""Deletes a stage's frames whose times satisfy the predicate. Returns how many."""


def deletion_log(stage: Path) -> Path:
    return stage / "deletions.jsonl"


def record_deletion(stage: Path, count: int, cause: str, level: int = logging.INFO) -> None:
    if count:
        what = {"pseudo_labeler": "thumbnails", "condition_monitor": "embeddings"}
        what_of = what.get(stage.name, "frames")
        log.log(level, "Deleted %d of the %s's %s: %s.", count, stage.name, what_of, cause)
        with suppress(OSError):  # a full disk is no reason to keep them
            journal.append(deletion_log(stage), {"deleted": count, "of": what_of, "cause": cause})


class ForgetRequest(BaseModel):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    asked: float = Field(default_factory=lambda: time.time())
    instant: Instant | None = None  # at which it was asked
    between: tuple[float, float] | None = None  # None: all

    def covers(self, times: Times) -> bool:
        """What has no time cannot be shown to lie outside the range, and so it goes too."""
        if not self.between:
            return True
        start, end = self.between
        known = [times.captured] if times.captured else []
        if (earlier := self._seconds_after(times)) is not None:
            known.append(self.asked - earlier)  # which is right if the clock has been set since
        if times.stamp is None or start > EARLIEST > max(known, default=0):
            return True
        return any(start <= one <= end for one in (times.stamp, *known))

    def follows(self, times: Times) -> bool:
        """Whether the frame was already on its way when this was asked."""
        return (self._seconds_after(times) or 0) > 0

    def path(self, workdir: Workdir, stage: Path) -> Path:
        return workdir.inbox / f"forget-{stage.name}-{self.id}.json"

    def _seconds_after(self, times: Times) -> float | None:
        return self.instant.seconds_after(times.instant) if self.instant else None


class RetentionPolicy:
    """For the holder of a stage's lock."""

    def __init__(
        self, workdir: Workdir, stage: Path, privacy: PrivacySettings, erase: Erase
    ) -> None:
        self._stage, self._privacy, self._erase = stage, privacy, erase
        self._clock = FolderClock(workdir)
        self._inbox = Inbox(workdir, f"forget-{stage.name}-*.json", ForgetRequest)
        self._done = read_state(stage / "forgotten.json", list[ForgetRequest], [])
        self._next_request = self._next_expiry = 0.0

    def admit(self, times: Times) -> Times | None:
        """The times to store a frame with. None for a forgotten frame that was still on its way."""
        if any(request.follows(times) and request.covers(times) for request in self._done):
            return None
        return replace(times, stored=self._clock.now())

    def admit_frame(self, frame: LabelledFrame) -> LabelledFrame | None:
        times = self.admit(frame.labels.times)
        return replace(frame, labels=replace(frame.labels, times=times)) if times else None

    def poll(self) -> bool:
        """Erase what has expired or been asked for. Says whether anything has been."""
        now, erased = time.monotonic(), False
        if now >= self._next_expiry:
            self._next_expiry = now + self._privacy.expiry_period
            erased = self.expire() > 0
        if now >= self._next_request:
            self._next_request = now + 0.5
            for request in self._inbox.take():
                if request.id not in {done.id for done in self._done}:
                    self.apply(request)
                    erased = True
        return erased

    def expire(self) -> int:
        now, days = self._clock.now(), self._privacy.keep_days

        def is_expired(times: Times) -> bool:
            may_expire = self._privacy.expires_replays or not times.replayed
            return may_expire and self._clock.age(times.stored, now) > days * DAY

        count = self._erase(is_expired)
        record_deletion(self._stage, count, f"they were stored over {days:g} days ago")
        return count

    def apply(self, request: ForgetRequest) -> None:
        record_deletion(self._stage, self._erase(request.covers), "`slap forget` asked for it")
        self._done = [*self._done, request][-MAX_REQUESTS:]
        with suppress(OSError):  # on a full disk, it is remembered until the stage ends
            write_state(self._stage / "forgotten.json", self._done)
