"""The detector's record of what served when, and why; and reading it back."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from slap_ros import journal
from slap_ros.detection.records import serving_log
from slap_ros.moments import parse_moment, utc
from slap_ros.training.records import decision_log
from slap_ros.workdir import Workdir

log = logging.getLogger(__name__)
HEARTBEAT = 10  # seconds
Entry = dict[str, Any]


@contextmanager
def if_the_disk_allows() -> Iterator[None]:
    """A full disk must not stop detection, so the record is kept only as far as it can be."""
    try:
        yield
    except OSError as error:
        log.error("Cannot keep the detector's record: %s", error)


class History:
    """`note` may be called from any thread and never waits for the disk; `flush` from one only."""

    def __init__(self, workdir: Workdir, ros_time: Callable[[], float | None]) -> None:
        self._path, self._ros_time = serving_log(workdir), ros_time
        self._alive = workdir.detector / "alive"
        self._waiting: deque[Entry] = deque(maxlen=1000)  # for as long as the disk is full
        self._next_try = self._next_beat = 0.0
        # However the last run ended, it is known to have lasted until its last heartbeat.
        if self._alive.exists():
            self._waiting.append({"time": utc(self._alive.stat().st_mtime), "event": "stopped"})

    def note(self, event: str, **facts: Any) -> None:
        self._waiting.append(
            {"time": utc(time.time()), "ros_time": self._ros_time(), "event": event, **facts}
        )

    def flush(self) -> None:
        if (now := time.monotonic()) < self._next_try:
            return
        self._next_try = now + HEARTBEAT
        with if_the_disk_allows():
            if self._waiting or now > self._next_beat:
                while self._waiting:
                    journal.append(self._path, self._waiting[0])
                    self._waiting.popleft()
                self._alive.touch()
                self._next_beat = now + HEARTBEAT
            self._next_try = 0


def explain(workdir: Workdir, text: str) -> str:
    """What served at a moment, and why."""
    moment = parse_moment(text)
    first = next(journal.entries(serving_log(workdir)), None)
    # A number from before the record began can only be a simulated time, or one in a recording.
    is_ros_time = _is_number(text) and (not first or moment < parse_moment(first["time"]))
    past = _until(workdir, moment, is_ros_time)
    when = f"At ROS time {moment:.3f}" if is_ros_time else f"At {utc(moment)}"
    if not (serves := past.get("serves")):
        return f"{when} nothing had served yet."

    version, alive = serves["version"], workdir.detector / "alive"
    stopped = past.get("stopped", {}).get("time")
    if not stopped and not is_ros_time and alive.exists():
        beat = alive.stat().st_mtime
        stopped = moment > beat + 2 * HEARTBEAT and utc(beat)
    if stopped and (is_ros_time or moment > parse_moment(stopped) + HEARTBEAT):
        lines = [f"{when} the detector was not running. Version {version} served until {stopped}."]
    else:
        lines = [f"{when} version {version} was serving."]
    lines.append(f"Since: {serves['time']} ({serves['cause']})")
    if (pinned := past.get("pinned")) is not None:
        lines.append(f"Pinned: to version {pinned}")
    lines += _why(workdir, serves)
    if frame := past.get("first_frame"):
        lines.append(f"First frame: {frame['camera']}, stamp {frame['stamp']:.3f}")
    if (settings := past.get("settings")) is not None:
        listed = ", ".join(f"{key}={value}" for key, value in settings.items())
        lines.append(f"Settings: {listed or 'the defaults'}")
    lines += [f"SHA-256 of {name}: {value}" for name, value in serves["sha256"].items()]
    return "\n".join(lines)


def _is_number(text: str) -> bool:
    return text.strip().replace(".", "", 1).isdecimal()


def _until(workdir: Workdir, moment: float, is_ros_time: bool) -> Entry:
    """How things stood after the last entry at or before the moment. Clocks can be set back, so
    the whole record is read."""
    now: Entry = {}
    found: Entry = {}
    for entry in journal.entries(serving_log(workdir)):
        event = entry["event"]
        if event == "serves":
            now = {key: now[key] for key in ("pinned", "settings") if key in now}
        now[event] = entry
        now |= {key: entry[key] for key in ("pinned", "settings") if key in entry}
        at = entry.get("ros_time") if is_ros_time else parse_moment(entry["time"])
        if at is not None and at <= moment:
            found = dict(now)
        elif event == "first_frame" and found.get("serves") is now.get("serves"):
            found.setdefault(event, entry)
    return found


def _why(workdir: Workdir, serves: Entry) -> Iterator[str]:
    record = serves.get("record")
    if not record:  # version 0 carries none, and neither do versions of format 1
        for one in journal.entries(decision_log(workdir)):
            earlier = parse_moment(one["time"]) <= parse_moment(serves["time"])
            if earlier and one["version"] == serves["version"]:
                record = one
    if serves["version"] == 0:
        yield "Version 0 is the pretrained model."
    if not record:
        return
    yield f"Gate: {record['reason']}"
    for version, classes in record.get("classes", {}).items():
        scores = ", ".join(f"{name} {score}" for name, score in classes.items())
        yield f"Agreement of version {version}: {scores}"
    for stretch in record.get("trained_on", []):
        yield f"Trained on: {stretch['camera']}, {' to '.join(stretch['utc'])}"
