"""`slap conditions`: the road or weather condition in recordings."""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from tqdm import tqdm

from slap_ros import SlapError
from slap_ros.cli.options import JSON_LIST, given_settings, prepare_output
from slap_ros.conditions.cameras import CameraFrame
from slap_ros.core.messages import Times
from slap_ros.core.settings.parsing import parse_frames
from slap_ros.core.settings.schema import Settings
from slap_ros.core.text import table
from slap_ros.detection.stored_settings import stored_values
from slap_ros.models.settings import build_settings
from slap_ros.sources.image_folder import ImageFolder
from slap_ros.sources.opening import open_cameras
from slap_ros.sources.source import Source
from slap_ros.storage.files import write_json
from slap_ros.storage.workdir import Workdir

Turn = tuple[float, list[int | None]]  # its time, and the position of each source's frame


def run(args: argparse.Namespace) -> None:
    workdir, values = Workdir(args.workdir), given_settings(args)
    values["conditions.examples"] = str(args.examples)
    settings = build_settings(stored_values(workdir) | {"learn": True} | values)
    sources = open_cameras(args.sources, args.topic, parse_frames(args.frames))
    print(classify(sources, settings, workdir, args.output))


def classify(sources: list[Source], settings: Settings, workdir: Workdir, output: Path) -> str:
    """Learn from every pair, and then say what each shows."""
    turns = _turns(sources, settings)
    prepare_output(output, JSON_LIST)
    from slap_ros.conditions.stage import ConditionStage  # slow, so the arguments are checked first

    with closing(ConditionStage(settings, workdir, len(sources))) as stage:
        stage.retention.poll()
        observations = []
        each = [
            _camera_frames(source, [t[1][i] for t in turns]) for i, source in enumerate(sources)
        ]
        for (now, _), *camera_frames in zip(
            tqdm(turns, unit="pair", disable=None), *each, strict=True
        ):
            observations.append(stage.see(camera_frames, now))
            stage.remember(observations[-1], Times(now, time.time(), replayed=True))
        stage.train()
        readings, learnt = (
            [stage.read(observation) for observation in observations],
            len(stage.pairs),
        )

    results = [
        {"time": now, "frames": positions, "condition": next(iter(probabilities), None)}
        | {
            "probabilities": {n: round(p, 4) for n, p in probabilities.items()},
            "faults": observation.faults,
        }
        for (now, positions), observation, probabilities in zip(
            turns, observations, readings, strict=True
        )
    ]
    write_json(output, results)
    counts = Counter(next(iter(probabilities), "no answer") for probabilities in readings)
    faults = Counter(
        (i, f) for observation in observations for i, f in enumerate(observation.faults, 1) if f
    )
    lines = [f"Camera {i} was {fault} in {n} of them." for (i, fault), n in sorted(faults.items())]
    wrote = f"Wrote {len(results)} answers to {output}, after learning from {learnt} pairs."
    return "\n".join([table(["Condition", "Answers"], counts.most_common()), "", wrote, *lines])


def _turns(sources: list[Source], settings: Settings) -> list[Turn]:
    if all(isinstance(source, ImageFolder) for source in sources):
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


def _camera_frames(source: Source, positions: list[int | None]) -> Iterator[CameraFrame | None]:
    frames, camera_frame, reached = iter(source), None, 0
    for position in positions:
        if position and position > reached:
            frame = next(one for one in frames if one.position == position)
            image, reached = frame.image(), position
            camera_frame = None if image is None else CameraFrame(image, position)
        yield camera_frame if position else None
