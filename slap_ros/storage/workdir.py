"""The work folder: its format version, one locked subfolder per stage, and crash-safe writes."""

from contextlib import AbstractContextManager
from pathlib import Path

import filelock

from slap_ros import SlapError
from slap_ros.storage.files import read_json, write_json
from slap_ros.storage.ownership import explain_os_error, handing_back

FORMAT = 4
MARKER = "slap_ros.json"


class BusyError(SlapError):
    """Another process holds the stage's folder."""


class Workdir:
    """Opening one only reads. A stage writes once it has claimed its subfolder."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self.detector = self.root / "detector"
        self.pseudo_labeler = self.root / "pseudo_labeler"
        self.augmenter = self.root / "augmenter"
        self.trainer = self.root / "trainer"
        self.condition_monitor = self.root / "condition_monitor"
        self.training_frames = self.augmenter / "frames"
        self.held_out_frames = self.trainer / "held_out"
        self.calibration_frames = self.trainer / "calibration"
        self.report = self.root / "report.html"
        self.metrics = self.root / "metrics.json"
        self.progress = self.root / "replay.json"
        self.inbox = self.root / "inbox"
        self.answers = self.inbox / "answers"
        self.clock = self.root / "slap_clock.json"
        self.marker = self.root / MARKER
        found = read_json(self.marker, {"format": FORMAT})["format"]
        # Older files read as they are, so the marker is all that a stage has to migrate.
        self._is_current = found == FORMAT
        if found not in range(1, FORMAT + 1):
            raise SlapError(
                f"{self.root} has format {found}; this release reads {FORMAT}. Upgrade slap_ros."
            )

    @property
    def exists(self) -> bool:
        return self.marker.exists()

    def require(self) -> "Workdir":
        if not self.exists:
            raise SlapError(f"{self.root} is not a work folder: nothing has run in it.")
        return self

    def claim(self, folder: Path, patience: float = 3) -> filelock.BaseFileLock:
        """Lock a stage's subfolder. The lock ends with the process, however that ends.

        A command may be standing in for the stage, so it is waited for, for `patience` seconds.
        """
        try:
            self._refuse_foreign()
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (self.exists and self._is_current):
                write_json(self.marker, {"format": FORMAT})
                self._is_current = True
            folder.mkdir(mode=0o700, exist_ok=True)
            lock = filelock.FileLock(folder / ".lock", timeout=patience, thread_local=False)
            lock.acquire()
        except filelock.Timeout as error:
            raise BusyError(
                f"Another {folder.name} is using {self.root}. Stop it, or choose another workdir."
            ) from error
        except OSError as error:
            cause = explain_os_error(error)
            raise SlapError(f"Cannot write to the work folder {self.root}. {cause}") from error
        report = self.root.glob(f".{self.report.name}.*.tmp") if folder == self.trainer else ()
        for draft in filter(Path.is_file, (*folder.rglob(".*.tmp"), *report)):
            draft.unlink()
        return lock

    def as_its_user(self, *paths: Path) -> AbstractContextManager[None]:
        """What root writes meanwhile, there or else anywhere in it, stays usable by the nodes."""
        return handing_back(self.marker, paths or [*self._written_over, self.marker, self.inbox])

    @property
    def _written_over(self) -> list[Path]:
        stages = self.detector, self.pseudo_labeler, self.augmenter, self.trainer
        files = self.report, self.metrics, self.progress, self.clock
        return [*files, *stages, self.condition_monitor]

    def _refuse_foreign(self) -> None:
        """A folder may hold the user's own files, but none that we would write over."""
        # The marker is written before any of these, and so it is looked for after them.
        taken = [path.name for path in self._written_over if path.exists()]
        if taken and not self.exists:
            raise SlapError(
                f"{self.root} is not a work folder, and its {taken[0]} would be overwritten. "
                "Choose a new folder."
            )
