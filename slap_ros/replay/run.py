"""`slap replay`: checks the request, drives the loop with a progress bar, and writes the report."""

from collections import Counter, deque
from contextlib import closing
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from slap_ros import SlapError
from slap_ros.core.messages import Batch
from slap_ros.detection.stored_settings import store_values, stored_values
from slap_ros.models.settings import build_settings, checked_values
from slap_ros.replay.ground_truth import GroundTruth
from slap_ros.replay.loop import Replay
from slap_ros.replay.metrics import gather_metrics, report_frames
from slap_ros.replay.progress import Progress
from slap_ros.reporting.report import write_report
from slap_ros.sources.opening import open_source
from slap_ros.sources.source import Frame, Source
from slap_ros.storage.files import write_json
from slap_ros.storage.workdir import Workdir

SHEET_BATCHES = 9
SAVE_EVERY = 10  # steps


@dataclass(frozen=True)
class ReplayRequest:
    sources: list[Path]
    topic: str = ""
    frames: slice | None = None
    eval_source: Path | None = None
    labels: Path | None = None


def run_replay(
    request: ReplayRequest, folder: Path, values: dict[str, Any], resume: bool = False
) -> str:
    # Everything that can be wrong with the request is found before any work is done.
    workdir = Workdir(folder)
    holds_run = bool(Progress.read(workdir).positions) or any(workdir.trainer.glob("*/*.jpg"))
    if holds_run and not resume:
        raise SlapError(f"{folder} already holds a run. Add --resume, or choose another workdir.")
    settings = build_settings(stored_values(workdir) | values)
    frames = request.frames or slice(None)
    sources = [
        open_source(p, request.topic, frames, settings.motion.topic) for p in request.sources
    ]
    unseen = open_source(request.eval_source, request.topic) if request.eval_source else None
    truth, earlier = None, Progress.read(workdir)

    def learnt(source: Source | None) -> list[range]:
        now = [one.wanted for one in sources if source and source.is_known_as(one.identity)]
        return now + (earlier.played(source) if source else [])

    if request.labels:
        if len(sources) > 1 and unseen is None:
            raise SlapError(
                "With several sources, name the one that --labels is for: --eval-source."
            )
        scored = unseen or copy(sources[0]).select(slice(None))
        truth = GroundTruth.read(request.labels, scored, learnt(scored))

    with closing(Replay(settings, workdir)) as replay, logging_redirect_tqdm():
        store_values(workdir, checked_values(settings, values))
        batches = _play_all(replay, workdir, sources)
        shown = report_frames(replay, unseen, learnt(unseen))
        metrics = gather_metrics(replay, workdir, shown, truth)
        write_json(workdir.metrics, metrics)
        models = replay.trainer.zero.predictor, replay.server.current.predictor
        write_report(workdir, settings, metrics, models, shown, batches)
    return f"{metrics['summary']}\nReport: {workdir.report}"


def _play_all(replay: Replay, workdir: Workdir, sources: list[Source]) -> list[Batch]:
    """Returns the last few batches."""
    progress = Progress.read(workdir)
    batches: deque[Batch] = deque(maxlen=SHEET_BATCHES)
    repeats: Counter[str] = Counter()
    bar = tqdm(total=sum(map(len, sources)), unit="frame", disable=None)

    def on_frame(frame: Frame) -> None:
        progress.positions[key] = max(frame.position, progress.positions[key])
        bar.update()

    def on_step(batch: Batch) -> None:
        batches.append(batch)
        progress.losses.append((replay.trainer.state.steps, round(replay.trainer.loss, 4)))
        if replay.trainer.state.steps % SAVE_EVERY == 0:
            progress.write(workdir, replay.labeler.counts)
        version = replay.server.state.version
        bar.set_postfix(step=replay.trainer.state.steps, to_go=batch.remaining, version=version)

    replay.on_frame, replay.on_step, replay.on_erasure = on_frame, on_step, batches.clear
    try:
        for source in sources:
            name = f"{progress.name_for(source)} from {source.wanted.start}"
            repeats[name] += 1
            key = f"{name}, play {repeats[name]}"
            after = progress.positions.setdefault(key, 0)
            replay.play(
                source, f"{list(progress.positions).index(key) + 1}-{source.path.name}", after
            )
    finally:
        progress.write(workdir, replay.labeler.counts)
        bar.close()
    return list(batches)
