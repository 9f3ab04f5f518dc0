"""The condition monitor on recordings: `slap conditions`, and a replay's one camera."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from tqdm import tqdm

from slap_ros import SlapError
from slap_ros.conditions.stage import ConditionStage
from slap_ros.conditions.views import Shot
from slap_ros.config import Settings
from slap_ros.messages import Times, named_condition
from slap_ros.outputs import JSON_LIST, prepare_output
from slap_ros.sources.files import Stills
from slap_ros.sources.source import Source
from slap_ros.table import table
from slap_ros.workdir import Workdir, write_json

Turn = tuple[float, list[int | None]]  # its time, and the position of each source's frame


def classify(sources: list[Source], settings: Settings, workdir: Workdir, output: Path) -> str:
    """Learn from every pair, and then say what each shows."""
    turns = _turns(sources, settings)
    prepare_output(output, JSON_LIST)
    with closing(ConditionStage(settings, workdir, len(sources))) as stage:
        stage.keeper.poll()
        sights = []
        each = [_shots(source, [t[1][i] for t in turns]) for i, source in enumerate(sources)]
        for (now, _), *shots in zip(tqdm(turns, unit="pair", disable=None), *each, strict=True):
            sights.append(stage.see(shots, now))
            stage.remember(sights[-1], Times(now, time.time(), replayed=True))
        stage.train()
        readings, learnt = [stage.read(sight) for sight in sights], len(stage.pairs)

    results = [
        {"time": now, "frames": positions, "condition": next(iter(chances), None)}
        | {"probabilities": {n: round(p, 4) for n, p in chances.items()}, "faults": sight.faults}
        for (now, positions), sight, chances in zip(turns, sights, readings, strict=True)
    ]
    write_json(output, results)
    counts = Counter(next(iter(chances), "no answer") for chances in readings)
    faults = Counter((i, f) for sight in sights for i, f in enumerate(sight.faults, 1) if f)
    lines = [f"Camera {i} was {fault} in {n} of them." for (i, fault), n in sorted(faults.items())]
    wrote = f"Wrote {len(results)} answers to {output}, after learning from {learnt} pairs."
    return "\n".join([table(["Condition", "Answers"], counts.most_common()), "", wrote, *lines])


def _turns(sources: list[Source], settings: Settings) -> list[Turn]:
    if all(isinstance(source, Stills) for source in sources):
        if len({len(source) for source in sources}) > 1:
            raise SlapError(
                f"Folders pair their images in order, but {sources[0].path} has {len(sources[0])} "
                f"and {sources[1].path} has {len(sources[1])}."
            )
        together = zip(*sources, strict=True)
        return [(frames[0].stamp, [frame.position for frame in frames]) for frames in together]

    facts = [np.array([(f.position, f.stamp, f.recorded) for f in source]) for source in sources]
    clock = 1 if all((np.diff(one[:, 1]) > 0).all() for one in facts) else 2
    turns: list[Turn] = []
    for now in np.sort(np.concatenate([one[:, clock] for one in facts])).tolist():
        if not turns or now - turns[-1][0] >= 0.99 * settings.conditions.period:
            turns.append((now, _nearest(facts, clock, now, settings.conditions.max_gap)))
    return turns


def _nearest(facts: list[np.ndarray], clock: int, now: float, gap: float) -> list[int | None]:
    rows = [one[np.abs(one[:, clock] - now).argmin()] for one in facts]
    return [int(row[0]) if abs(row[clock] - now) <= gap else None for row in rows]


def _shots(source: Source, positions: list[int | None]) -> Iterator[Shot | None]:
    frames, shot, reached = iter(source), None, 0
    for position in positions:
        if position and position > reached:
            frame = next(one for one in frames if one.position == position)
            image, reached = frame.image(), position
            shot = None if image is None else Shot(image, position)
        yield shot if position else None


class ReplayMonitor:
    """Names the condition of a replay's samples, and learns as it goes, as the node would."""

    def __init__(self, settings: Settings, workdir: Workdir) -> None:
        self.stage, self._period = ConditionStage(settings, workdir, 1), settings.conditions.period
        self._count, self._at, self._name = 0, -np.inf, ""

    def name(self, image: np.ndarray, times: Times) -> str:
        now = times.stamp or 0
        if not 0 <= now - self._at < self._period:
            self._count, self._at = self._count + 1, now
            sight = self.stage.see([Shot(image, self._count)], now)
            self.stage.remember(sight, times)
            if self.stage.is_due:
                self.stage.train()
            self._name = named_condition(self.stage.read(sight))
        return self._name
