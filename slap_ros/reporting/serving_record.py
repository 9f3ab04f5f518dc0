"""`slap models --at`: what served at a moment, and why, from the detector's record.

The record's order can be trusted, and its times cannot. So each state of the detector is given
the span of time that it lasted, and the spans of different runs may overlap.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from slap_ros.core.clocks import EARLIEST
from slap_ros.core.text import list_values
from slap_ros.core.timestamps import parse_timestamp, utc
from slap_ros.detection.history import HEARTBEAT, Entry
from slap_ros.storage import journal
from slap_ros.storage.detector_state import heartbeat, serving_log
from slap_ros.storage.trainer_state import decision_log
from slap_ros.storage.workdir import Workdir


@dataclass
class Span:
    start: float
    end: float
    state: Entry  # the latest entry of each event, the pin and the settings
    ros_time: float | None  # at its start


@dataclass
class Run:
    """From one start of the detector to its end."""

    spans: list[Span] = field(default_factory=list)
    jumps: list[tuple[int, float]] = field(default_factory=list)  # spans before it, and seconds

    def at(self, timestamp: float) -> Span | None:
        """By the clock as it read then."""
        held = [span for span in self.spans if span.start <= timestamp <= span.end]
        last = self.spans[-1]
        return held[-1] if held else last if 0 < timestamp - last.end < 2 * HEARTBEAT else None

    def at_corrected(self, timestamp: float) -> Span | None:
        """By the clock as it was set later in the run, or had been earlier."""
        offsets = [
            sum(seconds for count, seconds in self.jumps if count <= index)
            for index in range(len(self.spans))
        ]
        for chosen in dict.fromkeys(reversed(offsets)):
            for span, offset in zip(reversed(self.spans), reversed(offsets), strict=True):
                if span.start <= timestamp - chosen + offset <= span.end:
                    return span
        return None


def explain(workdir: Workdir, text: str) -> str:
    timestamp, runs = parse_timestamp(text), _runs(workdir)
    spans = [span for run in runs for span in run.spans]
    # A number from before the record began can only be a simulated time, or one in a recording.
    began = min((span.start for span in spans if span.start > EARLIEST), default=float("inf"))
    if text.strip().replace(".", "", 1).isdecimal() and timestamp < began:
        when = f"At ROS time {timestamp:.3f}"
        past = [one for one in spans if one.ros_time is not None and one.ros_time <= timestamp]
        return _describe(workdir, when, past[-1]) if past else f"{when} nothing had served yet."

    when = f"At {utc(timestamp)}"
    found = [span for run in runs if (span := run.at(timestamp))]
    # A run that has just ended gives way to one that is known to have been running.
    found = [span for span in found if timestamp <= span.end] or found[-1:]
    found = found or [span for run in runs if (span := run.at_corrected(timestamp))]
    answers = [_describe(workdir, when, span) for span in found]
    if len(answers) > 1:
        answers.insert(0, f"The clock showed this time in {len(answers)} runs, oldest first.")
    return "\n\n".join(answers) or _while_stopped(workdir, when, timestamp, spans)


def _runs(workdir: Workdir) -> list[Run]:
    runs: list[Run] = []
    state: Entry = {}
    is_running = False
    for entry in journal.entries(serving_log(workdir)):
        event, time = entry["event"], parse_timestamp(entry["time"])
        is_start = event == "serves" and (entry["cause"] == "start" or not is_running)
        if is_running and not is_start:
            last = runs[-1].spans[-1]
            last.end = max(last.start, parse_timestamp(entry.get("was", entry["time"])))
            if event == "clock_set":
                runs[-1].jumps.append((len(runs[-1].spans), time - last.end))
        if is_start:
            runs.append(Run())
        is_running = is_start or (is_running and event != "stopped")
        if not is_running:
            continue
        if event == "serves":
            state = {key: state[key] for key in ("pinned", "settings") if key in state}
            state["frames"] = []  # which all of this version's spans share
        elif event == "first_frame":
            state["frames"].append(entry)
        state = state | {event: entry} | {k: entry[k] for k in ("pinned", "settings") if k in entry}
        runs[-1].spans.append(Span(time, time, state, entry.get("ros_time")))
    if is_running and heartbeat(workdir).exists():
        last = runs[-1].spans[-1]
        last.end = max(last.start, heartbeat(workdir).stat().st_mtime)
    return runs


def _while_stopped(workdir: Workdir, when: str, timestamp: float, spans: list[Span]) -> str:
    # A run whose clock was never set says nothing of the years that seem to follow it.
    past = [s for s in spans if s.end < timestamp and (s.end > EARLIEST or timestamp < EARLIEST)]
    if last := max(reversed(past), key=lambda span: span.end, default=None):
        return _describe(workdir, when, last, has_stopped=True)
    if any(span.end < EARLIEST < timestamp for span in spans):
        return f"{when} nothing is known to have served. In some runs the clock was not set."
    return f"{when} nothing had served yet."


def _describe(workdir: Workdir, when: str, span: Span, has_stopped: bool = False) -> str:
    state, serves = span.state, span.state["serves"]
    version = serves["version"]
    lines = [
        f"{when} the detector was not running. Version {version} served until {utc(span.end)}."
        if has_stopped
        else f"{when} version {version} was serving.",
        f"Since: {serves['time']} ({serves['cause']})",
    ]
    if (pinned := state.get("pinned")) is not None:
        lines.append(f"Pinned: to version {pinned}")
    lines += _why(workdir, serves)
    lines += [f"First frame: {one['camera']}, stamp {one['stamp']:.3f}" for one in state["frames"]]
    if (settings := state.get("settings")) is not None:
        lines.append(f"Settings: {list_values(settings) or 'the defaults'}")
    lines += [f"SHA-256 of {name}: {value}" for name, value in serves["sha256"].items()]
    return "\n".join(lines)


def _why(workdir: Workdir, serves: Entry) -> Iterator[str]:
    record = serves.get("record")
    if not record:  # version 0 carries none, and neither do versions of format 1
        earlier = [
            one
            for one in journal.entries(decision_log(workdir))
            if one["version"] == serves["version"]
            and parse_timestamp(one["time"]) <= parse_timestamp(serves["time"])
        ]
        record = max(earlier, key=lambda one: parse_timestamp(one["time"]), default=None)
    if serves["version"] == 0:
        yield "Version 0 is the pretrained model."
    if not record:
        return
    yield f"Gate: {record['reason']}"
    for version, classes in record.get("classes", {}).items():
        scores = ", ".join(f"{name} {score}" for name, score in classes.items())
        yield f"Agreement of version {version}: {scores}"
    for time_range in record.get("trained_on", []):
        yield f"Trained on: {time_range['camera']}, {' to '.join(time_range['utc'])}"
