"""What the detector keeps in the work folder, in a form that tools can read without a model."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pydantic import BaseModel, Field

from slap_ros.storage.files import read_record, write_json
from slap_ros.storage.versions import Manifest, ModelStore, VersionError
from slap_ros.storage.workdir import Workdir


@dataclass
class ServingState:
    served: list[int] = field(
        default_factory=lambda: [0]
    )  # latest first: the order to fall back in
    wanted: int = 0  # what serves when nothing is pinned
    pinned: int | None = None
    learning: bool = True  # as `enable_learning` last set it

    @property
    def version(self) -> int:
        return self.served[0]

    @classmethod
    def read(cls, workdir: Workdir) -> "ServingState":
        return read_record(workdir.detector / "state.json", cls)

    def write(self, workdir: Workdir) -> None:
        write_json(workdir.detector / "state.json", asdict(self))


class PinRequest(BaseModel):
    id: str
    version: int | None = Field(ge=0, lt=2**32)  # None lifts the pin


def serving_log(workdir: Workdir) -> Path:
    return workdir.detector / "serving.jsonl"


def heartbeat(workdir: Workdir) -> Path:
    """A file whose time is the last at which the detector is known to have run."""
    return workdir.detector / "alive"


def pin_request(workdir: Workdir) -> Path:
    return workdir.inbox / "pin.json"


def zero_manifest(workdir: Workdir) -> Manifest | None:
    """Version 0's. None in a new work folder."""
    for store in map(ModelStore, (workdir.detector, workdir.trainer)):
        with suppress(VersionError):
            return store.manifest(0)
    return None
