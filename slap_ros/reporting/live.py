"""The report of a learner that is running."""

from collections import deque

from slap_ros.core.settings.schema import Settings
from slap_ros.reporting.metrics import CURVE_POINTS, by_condition, decisions, latest_frames
from slap_ros.reporting.report import PAIRS, write_report
from slap_ros.storage.workdir import Workdir
from slap_ros.training.advice import Advice
from slap_ros.training.stage import TrainerStage


class LiveReport:
    def __init__(self, settings: Settings, workdir: Workdir, trainer: TrainerStage) -> None:
        self._settings, self._workdir, self._trainer = settings, workdir, trainer
        self._losses: deque[tuple[int, float]] = deque(maxlen=CURVE_POINTS)
        self._shown: object = None

    def note_step(self) -> None:
        steps = self._trainer.state.steps
        if not self._losses or self._losses[-1][0] != steps:
            self._losses.append((steps, self._trainer.loss))

    def update(self, doing: str, advice: Advice) -> int:
        """Write the report, if there is anything new to tell. Returns the bytes written."""
        trainer = self._trainer
        best, state = trainer.best.version, trainer.state
        summary = (
            f"The learner is {doing}.\n"
            f"Version {best} is the best after {state.steps} steps and {state.candidates} "
            f"candidates, with {len(trainer.held_out.labels)} validation frames.\n"
            f"`slap models` shows which version serves.\n{advice}"
        ).strip()
        if summary == self._shown:
            return 0
        self._shown = summary
        metrics = {
            "live": True,
            "summary": summary,
            "serving_version": best,
            "decisions": decisions(self._workdir),
            "conditions": by_condition(
                trainer.held_out, self._settings.input_size, trainer.zero, trainer.best, {}
            ),
            "losses": list(self._losses),
            "settings": self._settings.flat(),
        }
        models = trainer.zero.predictor, trainer.best.predictor
        shown = latest_frames(trainer.held_out, PAIRS)
        return write_report(self._workdir, self._settings, metrics, models, shown, [])
