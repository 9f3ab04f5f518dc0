"""What the detector keeps in the work folder, in a form that tools can read without a model."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from slap_ros.config import Settings, build_settings
from slap_ros.models.store import Manifest, ModelStore, VersionError
from slap_ros.workdir import Workdir, read_json, write_json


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
        return cls(**read_json(workdir.detector / "state.json", {}))

    def write(self, workdir: Workdir) -> None:
        write_json(workdir.detector / "state.json", asdict(self))


class PinRequest(BaseModel):
    id: str
    version: int | None = Field(ge=0, lt=2**32)  # None lifts the pin


def serving_log(workdir: Workdir) -> Path:
    return workdir.detector / "serving.jsonl"


def pin_request(workdir: Workdir) -> Path:
    return workdir.inbox / "pin.json"


def zero_manifest(workdir: Workdir) -> Manifest | None:
    """Version 0's. None in a new work folder."""
    for store in map(ModelStore, (workdir.detector, workdir.trainer)):
        with suppress(VersionError):
            return store.manifest(0)
    return None


def fixed_settings(workdir: Workdir) -> dict[str, Any]:
    """What a work folder's versions were made with, and so is the default in that folder."""
    return {"input_size": zero.input_size} if (zero := zero_manifest(workdir)) else {}


def store_settings(workdir: Workdir, settings: Settings) -> None:
    write_json(workdir.detector / "settings.json", settings.flat())


def stored_settings(workdir: Workdir) -> Settings:
    """The settings of the last run, or the defaults. The device is this machine's own affair."""
    values = read_json(workdir.detector / "settings.json", {})
    if values.get("device", "").startswith("cuda"):
        values["device"] = "auto"
    return build_settings(values)
