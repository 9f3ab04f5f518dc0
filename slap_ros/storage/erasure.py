"""Deleting the frames of a stage that does not run, on its behalf."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from slap_ros import SlapError
from slap_ros.core.settings.sections import PrivacySettings
from slap_ros.storage.embeddings import erase_stored_pairs
from slap_ros.storage.frames import FrameStore
from slap_ros.storage.ownership import explain_os_error
from slap_ros.storage.report_images import erase_photos
from slap_ros.storage.retention import Predicate, RetentionPolicy
from slap_ros.storage.thumbnails import ThumbnailStore
from slap_ros.storage.workdir import BusyError, Workdir

log = logging.getLogger(__name__)


def expire(workdir: Workdir, privacy: PrivacySettings) -> None:
    faults: list[str] = []
    for stage in filter(Path.exists, stages_with_frames(workdir)):
        with (
            noting_faults(faults, f"the {stage.name}'s expired frames"),
            suppress(BusyError),
            standing_in(workdir, stage, privacy) as retention,
        ):
            retention.poll()
    for fault in faults:
        log.error("%s", fault)


@contextmanager
def noting_faults(faults: list[str], place: str) -> Iterator[None]:
    """A fault in one place must not leave the frames in the others."""
    try:
        yield
    except (SlapError, OSError) as error:
        cause = explain_os_error(error) if isinstance(error, OSError) else error
        faults.append(f"Could not clear {place}. {cause}")


def stages_with_frames(workdir: Workdir) -> list[Path]:
    return [workdir.pseudo_labeler, workdir.augmenter, workdir.trainer, workdir.condition_monitor]


@contextmanager
def standing_in(
    workdir: Workdir, stage: Path, privacy: PrivacySettings
) -> Iterator[RetentionPolicy]:
    def erase(predicate: Predicate) -> int:
        if stage == workdir.pseudo_labeler:
            return ThumbnailStore(stage).erase(predicate)
        if stage == workdir.condition_monitor:
            return erase_stored_pairs(stage, predicate)
        folders = workdir.training_frames, workdir.held_out_frames, workdir.calibration_frames
        stores = [FrameStore(one, math.inf, math.inf) for one in folders if one.parent == stage]
        count = sum(store.erase(predicate) for store in stores)
        if stage == workdir.trainer:
            erase_photos(workdir.report, predicate, count)
        return count

    claim = workdir.claim(stage, patience=0)
    try:
        yield RetentionPolicy(workdir, stage, privacy, erase)
    finally:
        claim.release()
