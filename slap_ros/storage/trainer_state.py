"""What the trainer keeps in the work folder, in a form that tools can read without a model."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from slap_ros.storage.files import read_record, write_json
from slap_ros.storage.provenance import TimeRange
from slap_ros.storage.workdir import Workdir


@dataclass
class TrainerState:
    best: int = 0  # the version that the gate wants served
    candidates: int = 0  # so far; a number is never used twice
    steps: int = 0
    int8_judged: bool = False  # whether the gate has seen version 0 in INT8
    trained_on: list[TimeRange] = field(default_factory=list)

    @classmethod
    def read(cls, workdir: Workdir) -> "TrainerState":
        return read_record(workdir.trainer / "state.json", cls)

    def write(self, workdir: Workdir) -> None:
        write_json(workdir.trainer / "state.json", asdict(self))


def decision_log(workdir: Workdir) -> Path:
    return workdir.trainer / "decisions.jsonl"
