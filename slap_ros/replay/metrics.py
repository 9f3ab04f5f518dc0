"""The numbers of a finished replay. Nothing here feeds back into learning."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from slap_ros import journal
from slap_ros.augmentation.effects import CONDITIONS
from slap_ros.frames import FrameStore
from slap_ros.labeling.box_voter import BoxVoter
from slap_ros.labeling.domain import Domain
from slap_ros.labeling.scene import Scene
from slap_ros.messages import REPLAY, Labels, SampleId
from slap_ros.replay.loop import Replay
from slap_ros.replay.progress import Progress
from slap_ros.replay.truth import Truth, unlearnt
from slap_ros.sources.source import Source
from slap_ros.spread import spread
from slap_ros.training.agreement import agreement
from slap_ros.training.exam import Examinee, ask, latest_blocks
from slap_ros.training.records import decision_log
from slap_ros.training.stage import TrainerStage
from slap_ros.workdir import Workdir

FRAMES = 8  # for the agreement per condition; each is run in 8 conditions by 2 models
DECISIONS = 500
Shown = list[tuple[np.ndarray, Labels]]


def latest_frames(store: FrameStore, count: int) -> Shown:
    chosen = [one for block in latest_blocks(store.labels.values(), count) for one in block]
    return [(image, one) for one in chosen if (image := store.image(one.id.key)) is not None]


def decisions(workdir: Workdir) -> list[dict[str, Any]]:
    """The gate's latest, less what would differ between two replays with one seed."""
    latest = deque(journal.entries(decision_log(workdir)), DECISIONS)
    left_out = ("time", "trained_on", "settings")
    return [{key: one[key] for key in one if key not in left_out} for one in latest]


def report_frames(replay: Replay, unseen: Source | None, learnt: list[range]) -> Shown:
    """A few frames with the teachers' labels: of the evaluation source, or else held-out ones."""
    if unseen is None:
        return latest_frames(replay.trainer.held_out, FRAMES)
    every = list(range(1, unseen.total + 1))
    pool = unlearnt(learnt, every) or every
    positions = set(spread(pool, FRAMES))
    shown, domain = [], Domain()
    for frame in unseen:
        if frame.position in positions and (image := frame.image()) is not None:
            image = replay.mounting.upright(image)
            identity = SampleId(REPLAY, frame.frame_id, unseen.path.name, frame.position)
            boxes = replay.labeler.committee.label(Scene(image, domain=domain))
            shown.append((image, Labels(identity, "held_out", "", boxes)))
    return shown


def gather_metrics(
    replay: Replay, workdir: Workdir, shown: Shown, truth: Truth | None
) -> dict[str, Any]:
    zero, version = replay.trainer.zero, replay.server.state.version
    serving = Examinee(version, replay.server.current.predictor) if version else zero
    conditions = ("clean", *CONDITIONS)
    size = replay.settings.input_size
    questions = [q for image, labels in shown for q in ask(image.copy, labels, conditions, size)]
    progress = Progress.read(workdir)
    metrics = {
        "serving_version": version,
        "steps": replay.trainer.state.steps,
        "frames": progress.counts,
        "decisions": decisions(workdir),
        "agreement_frames": len(shown),
        "agreement": {
            condition: {
                name: round(
                    agreement(model.marks(q for q in questions if q.condition == condition)), 2
                )
                for name, model in (("version_0", zero), ("serving", serving))
            }
            for condition in (conditions if shown else ())
        },
        "conditions": by_condition(
            replay.trainer.held_out, size, zero, serving, replay.augmenter.memory.conditions
        ),
        "rounds": _rounds(replay),
        "losses": progress.losses,
        "settings": replay.settings.flat(),
    }
    if truth:
        models = {"version_0": zero.predictor, "serving": serving.predictor}
        if isinstance(first := replay.labeler.committee.voters[0], BoxVoter):
            models["teacher"] = replace(first.predictor, wanted=zero.predictor.wanted)
        metrics["true_ap"] = truth.score(models, replay.mounting)
    return {"summary": _summary(metrics, replay.trainer), **metrics}


def by_condition(
    held_out: FrameStore, size: int, zero: Examinee, serving: Examinee, trained: Mapping[str, int]
) -> dict[str, dict[str, float | None]]:
    """Agreement on the held-out frames of each condition that the monitor has named."""
    table: dict[str, dict[str, float | None]] = {}
    for name in sorted({*trained, *(one.condition for one in held_out.labels.values())} - {""}):
        frames = [one for one in held_out.labels.values() if one.condition == name]
        questions = [
            question
            for one in spread(frames, 2 * FRAMES)
            for question in ask(partial(held_out.image, one.id.key), one, ["clean"], size)
        ]
        table[name] = {"training_frames": trained.get(name), "held_out_frames": len(frames)}
        for title, model in (("version_0", zero), ("serving", serving)):
            table[name][title] = round(agreement(model.marks(questions)), 2) if frames else None
    return table


def _rounds(replay: Replay) -> dict[str, int]:
    rounds, keys = replay.augmenter.rounds, replay.augmenter.memory.store.labels
    mines = replay.settings.training.hard_negatives > 0
    return {
        "filtered": sum(len(rounds.rejected(key)) for key in keys),
        "hard_negatives": len(rounds.hard_negatives()) * mines,
    }


def _summary(metrics: dict[str, Any], trainer: TrainerStage) -> str:
    counts = metrics["frames"]
    trained, held_out = counts.get("train", 0), counts.get("held_out", 0)
    lines = [
        f"Version {metrics['serving_version']} serves, after {metrics['steps']} steps on "
        f"{trained} training frames, with {held_out} held out."
    ]
    if blind := counts.get("blind", 0):
        lines.append(f"The teachers were sure of nothing in {blind} frames, which taught nothing.")
    if blank := counts.get("blank", 0):
        lines.append(f"{blank} frames were blank, and taught nothing.")
    if advice := str(trainer.advice):
        lines.append(advice)
    if (last := trainer.store.numbers()[-1]) == trainer.state.candidates > trainer.best.version:
        lines.append(
            f"The student's last state, version {last}, is not the gate's choice. "
            f"To use it all the same: slap models --workdir DIR --use {last}"
        )
    if metrics["serving_version"] and (clean := metrics["agreement"].get("clean")):
        before, after = clean["version_0"], clean["serving"]
        lines.append(f"Agreement with the teachers went from {before:.1f} to {after:.1f}.")
    if truth := metrics.get("true_ap"):
        scores = ", ".join(f"{n.replace('_', ' ')} {s['ap']}" for n, s in truth["models"].items())
        lines.append(f"True AP on {truth['frames']} frames: {scores}.")
    return "\n".join(lines)
