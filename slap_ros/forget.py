"""`slap forget`, and expiry where no learner runs: each stage is asked, or else stood in for."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from slap_ros import SlapError
from slap_ros.answers import Answers
from slap_ros.clocks import Instant
from slap_ros.conditions.pairs import erase_stored_pairs
from slap_ros.config import Privacy
from slap_ros.forgetting import Doomed, Keeper, Request
from slap_ros.frames import FrameStore, read_labels
from slap_ros.inbox import post
from slap_ros.labeling.splits import ViewMemory
from slap_ros.messages import SampleId
from slap_ros.moments import parse_end, parse_moment
from slap_ros.owners import explain_os_error
from slap_ros.photos import erase_photos
from slap_ros.workdir import BusyError, Workdir

log = logging.getLogger(__name__)
ANSWER_SECONDS = 300  # a trainer looks at its inbox between judgements
QUIET_SECONDS = 3  # of waiting, before that is said


def forget_frames(workdir: Workdir, between: list[str] | None) -> str:
    request = Request(instant=Instant.now())
    if between:
        request.between = start, end = parse_moment(between[0]), parse_end(between[1])
        if start > end:
            raise SlapError(f"--between takes the earlier time first, and {between[0]} is later.")
    before, faults = _stored(workdir), list[str]()
    with _noting(faults, "the answers"):
        Answers(workdir.answers).erase(request.dooms)

    # A stage that has yet to start is told too, as it will be sent the latest frames when it does.
    running = []
    for stage in _stages(workdir):
        with _noting(faults, f"the {stage.name}"):
            if not _apply_here(workdir, stage, request):
                post(workdir, request.place(workdir, stage), request)
                running.append(stage)
    _await_answers(workdir, request, running, faults)

    after = _stored(workdir)
    counts = f"Forgot {len(before - after)} frames on disk"
    if faults:
        raise SlapError("\n".join([f"{counts}, but not all that was asked for.", *faults]))
    return f"{counts}, and any in memory. {len(after)} remain."


def expire(workdir: Workdir, privacy: Privacy) -> None:
    faults: list[str] = []
    for stage in filter(Path.exists, _stages(workdir)):
        with (
            _noting(faults, f"the {stage.name}'s expired frames"),
            suppress(BusyError),
            _standing_in(workdir, stage, privacy) as keeper,
        ):
            keeper.poll()
    for fault in faults:
        log.error("%s", fault)


def _await_answers(
    workdir: Workdir, request: Request, running: list[Path], faults: list[str]
) -> None:
    """A stage answers by removing the request. One that ends meanwhile is stood in for."""
    start, has_said = time.monotonic(), False
    while running and time.monotonic() - start < ANSWER_SECONDS:
        if time.monotonic() - start > QUIET_SECONDS and not has_said:
            has_said = True
            log.warning(
                "Waiting up to %d s for the %s to answer. If it hangs, end it, and this goes on.",
                ANSWER_SECONDS,
                " and the ".join(stage.name for stage in running),
            )
        time.sleep(0.2)
        asked, running = running, []
        for stage in asked:
            with _noting(faults, f"the {stage.name}"):
                note = request.place(workdir, stage)
                if note.exists() and not _apply_here(workdir, stage, request):
                    running.append(stage)
                else:
                    note.unlink(missing_ok=True)
    faults += [
        f"The {stage.name} has not answered, so its frames are still there. "
        "The request stays in its inbox."
        for stage in running
    ]


def _apply_here(workdir: Workdir, stage: Path, request: Request) -> bool:
    """Says whether that could be done. It cannot while the stage runs."""
    with suppress(BusyError), _standing_in(workdir, stage, Privacy()) as keeper:
        keeper.apply(request)
        return True
    return False


@contextmanager
def _noting(faults: list[str], place: str) -> Iterator[None]:
    """A fault in one place must not leave the frames in the others."""
    try:
        yield
    except (SlapError, OSError) as error:
        cause = explain_os_error(error) if isinstance(error, OSError) else error
        faults.append(f"Could not clear {place}. {cause}")


def _stored(workdir: Workdir) -> set[SampleId]:
    found = set()
    for folder in (workdir.training_frames, workdir.held_out_frames):
        with suppress(OSError):  # which clearing it will report
            found |= {labels.id for labels in read_labels(folder).values()}
    return found


def _stages(workdir: Workdir) -> list[Path]:
    return [workdir.pseudo_labeler, workdir.augmenter, workdir.trainer, workdir.condition_monitor]


@contextmanager
def _standing_in(workdir: Workdir, stage: Path, privacy: Privacy) -> Iterator[Keeper]:
    def erase(doomed: Doomed) -> int:
        if stage == workdir.pseudo_labeler:
            return ViewMemory(stage).erase(doomed)
        if stage == workdir.condition_monitor:
            return erase_stored_pairs(stage, doomed)
        folders = workdir.training_frames, workdir.held_out_frames, workdir.calibration_frames
        stores = [FrameStore(one, math.inf, math.inf) for one in folders if one.parent == stage]
        count = sum(store.erase(doomed) for store in stores)
        if stage == workdir.trainer:
            erase_photos(workdir.report, doomed, count)
        return count

    claim = workdir.claim(stage, patience=0)
    try:
        yield Keeper(workdir, stage, privacy, erase)
    finally:
        claim.release()
