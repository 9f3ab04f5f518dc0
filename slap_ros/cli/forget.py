"""`slap forget`: a stage that runs is asked to delete its frames, and any other is stood in for."""

import argparse
import logging
import time
from contextlib import suppress
from pathlib import Path

from slap_ros import SlapError
from slap_ros.core.clocks import Instant
from slap_ros.core.messages import SampleId
from slap_ros.core.settings.sections import PrivacySettings
from slap_ros.core.timestamps import parse_end, parse_timestamp
from slap_ros.storage.annotations import AnswerStore
from slap_ros.storage.erasure import noting_faults, stages_with_frames, standing_in
from slap_ros.storage.frames import read_labels
from slap_ros.storage.inbox import post
from slap_ros.storage.retention import ForgetRequest
from slap_ros.storage.workdir import BusyError, Workdir

log = logging.getLogger(__name__)

ANSWER_SECONDS = 300  # a trainer looks at its inbox between gate decisions
QUIET_SECONDS = 3  # of waiting, before that is said


def run(args: argparse.Namespace) -> None:
    print(forget_frames(Workdir(args.workdir).require(), args.between))


def forget_frames(workdir: Workdir, between: list[str] | None) -> str:
    request = ForgetRequest(instant=Instant.now())
    if between:
        request.between = start, end = parse_timestamp(between[0]), parse_end(between[1])
        if start > end:
            raise SlapError(f"--between takes the earlier time first, and {between[0]} is later.")
    before, faults = _stored(workdir), list[str]()
    with noting_faults(faults, "the answers"):
        AnswerStore(workdir.answers).erase(request.covers)

    # A stage that has yet to start is told too, as it will be sent the latest frames when it does.
    running = []
    for stage in stages_with_frames(workdir):
        with noting_faults(faults, f"the {stage.name}"):
            if not _apply_here(workdir, stage, request):
                post(workdir, request.path(workdir, stage), request)
                running.append(stage)
    _await_answers(workdir, request, running, faults)

    after = _stored(workdir)
    counts = f"Forgot {len(before - after)} frames on disk"
    if faults:
        raise SlapError("\n".join([f"{counts}, but not all that was asked for.", *faults]))
    return f"{counts}, and any in memory. {len(after)} remain."


def _await_answers(
    workdir: Workdir, request: ForgetRequest, running: list[Path], faults: list[str]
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
            with noting_faults(faults, f"the {stage.name}"):
                note = request.path(workdir, stage)
                if note.exists() and not _apply_here(workdir, stage, request):
                    running.append(stage)
                else:
                    note.unlink(missing_ok=True)
    faults += [
        f"The {stage.name} has not answered, so its frames are still there. "
        "The request stays in its inbox."
        for stage in running
    ]


def _apply_here(workdir: Workdir, stage: Path, request: ForgetRequest) -> bool:
    """Says whether that could be done. It cannot while the stage runs."""
    with suppress(BusyError), standing_in(workdir, stage, PrivacySettings()) as retention:
        retention.apply(request)
        return True
    return False


def _stored(workdir: Workdir) -> set[SampleId]:
    found = set()
    for folder in (workdir.training_frames, workdir.held_out_frames):
        with suppress(OSError):  # which clearing it will report
            found |= {labels.id for labels in read_labels(folder).values()}
    return found
