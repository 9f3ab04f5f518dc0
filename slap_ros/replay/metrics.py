"""The numbers of a finished replay. Nothing here feeds back into learning."""

from dataclasses import replace
from typing import Any

from slap_ros.augmentation.effects import EFFECTS
from slap_ros.core.messages import REPLAY, Labels, SampleId
from slap_ros.core.subsample import subsample
from slap_ros.evaluation.average_precision import agreement
from slap_ros.evaluation.evaluator import Evaluator
from slap_ros.labeling.teachers.box_voter import BoxVoter
from slap_ros.labeling.teachers.domain import Domain
from slap_ros.labeling.teachers.scene import Scene
from slap_ros.replay.ground_truth import GroundTruth, unlearnt
from slap_ros.replay.loop import Replay
from slap_ros.replay.progress import Progress
from slap_ros.reporting.metrics import REPORT_FRAMES, Shown, by_condition, decisions, latest_frames
from slap_ros.sources.source import Source
from slap_ros.storage.workdir import Workdir
from slap_ros.training.stage import TrainerStage
from slap_ros.training.validation import validation_samples


def report_frames(replay: Replay, unseen: Source | None, learnt: list[range]) -> Shown:
    """A few frames with the teachers' labels: of the evaluation source, or else held-out ones."""
    if unseen is None:
        return latest_frames(replay.trainer.held_out, REPORT_FRAMES)
    every = list(range(1, unseen.total + 1))
    pool = unlearnt(learnt, every) or every
    positions = set(subsample(pool, REPORT_FRAMES))
    shown, domain = [], Domain()
    for frame in unseen:
        if frame.position in positions and (image := frame.image()) is not None:
            image = replay.mounting.upright(image)
            identity = SampleId(REPLAY, frame.frame_id, unseen.path.name, frame.position)
            boxes = replay.labeler.committee.label(Scene(image, domain=domain))
            shown.append((image, Labels(identity, "held_out", "", boxes)))
    return shown


def gather_metrics(
    replay: Replay, workdir: Workdir, shown: Shown, truth: GroundTruth | None
) -> dict[str, Any]:
    zero, version = replay.trainer.zero, replay.server.state.version
    serving = Evaluator(version, replay.server.current.predictor) if version else zero
    effects = ("clean", *EFFECTS)
    size = replay.settings.input_size
    samples = [
        one
        for image, labels in shown
        for one in validation_samples(image.copy, labels, effects, size)
    ]
    progress = Progress.read(workdir)
    metrics = {
        "serving_version": version,
        "steps": replay.trainer.state.steps,
        "frames": progress.counts,
        "decisions": decisions(workdir),
        "agreement_frames": len(shown),
        "agreement": {
            effect: {
                name: round(
                    agreement(model.matches(one for one in samples if one.effect == effect)), 2
                )
                for name, model in (("version_0", zero), ("serving", serving))
            }
            for effect in (effects if shown else ())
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


def _rounds(replay: Replay) -> dict[str, int]:
    rounds, keys = replay.augmenter.mining, replay.augmenter.memory.store.labels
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
        f"{trained} training frames, with {held_out} more for validation."
    ]
    if blind := counts.get("blind", 0):
        lines.append(f"The teachers were sure of nothing in {blind} frames, which taught nothing.")
    if blank := counts.get("blank", 0):
        lines.append(f"{blank} frames were blank, and taught nothing.")
    if advice := str(trainer.advice):
        lines.append(advice)
    if (last := trainer.store.numbers()[-1]) == trainer.state.candidates > trainer.best.version:
        lines.append(
            f"The student's last state, version {last}, was not chosen by the gate. "
            f"To use it anyway: slap models --workdir DIR --use {last}"
        )
    if metrics["serving_version"] and (clean := metrics["agreement"].get("clean")):
        before, after = clean["version_0"], clean["serving"]
        lines.append(
            f"Agreement with the teachers went from {before:.1f} to {after:.1f}, "
            f"on a sample of {metrics['agreement_frames']} frames."
        )
    if truth := metrics.get("true_ap"):
        scores = ", ".join(f"{n.replace('_', ' ')} {s['ap']}" for n, s in truth["models"].items())
        lines.append(f"True AP on {truth['frames']} frames: {scores}.")
    return "\n".join(lines)
