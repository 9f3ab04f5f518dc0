"""`slap forget`, and expiry where no learner runs: each stage is asked, or else stood in for."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from slap_ros import SlapError
from slap_ros.answers import Answers
from slap_ros.conditions.pairs import erase_stored_pairs
from slap_ros.forgetting import Doomed, Keeper, Request
from slap_ros.frames import FrameStore, stored_frames
from slap_ros.labeling.splits import ViewMemory
from slap_ros.moments import parse_end, parse_moment
from slap_ros.photos import erase_photos
from slap_ros.workdir import BusyError, Workdir, write_atomically

ANSWER_SECONDS = 300  # a trainer looks at its inbox between judgements


def forget_frames(workdir: Workdir, between: list[str] | None) -> str:
    request = Request()
    if between:
        request.between = start, end = parse_moment(between[0]), parse_end(between[1])
        if start > end:
            raise SlapError(f"--between takes the earlier time first, and {between[0]} is later.")
    before = {labels.id for labels in stored_frames(workdir).values()}

    # A stage that has yet to start is told too, as it will be sent the latest frames when it does.
    waiting, asked, deadline = _stages(workdir), set(), time.monotonic() + ANSWER_SECONDS
    while waiting:
        for stage in list(waiting):
            note = request.place(workdir, stage)
            with suppress(BusyError), _standing_in(workdir, stage, math.inf) as keeper:
                keeper.apply(request)
                note.unlink(missing_ok=True)
                asked.add(stage)
            if stage not in asked:
                workdir.inbox.mkdir(exist_ok=True)
                write_atomically(note, request.model_dump_json().encode())
                asked.add(stage)
            elif not note.exists():
                waiting.remove(stage)
        if waiting and time.monotonic() > deadline:
            raise SlapError(
                f"The {waiting[0].name} has not answered, so its frames are still there. "
                "The request stays in its inbox."
            )
        time.sleep(0.2 * bool(waiting))
    Answers(workdir.answers).erase(request.dooms)
    after = {labels.id for labels in stored_frames(workdir).values()}
    return f"Forgot {len(before - after)} frames on disk, and any in memory. {len(after)} remain."


def expire(workdir: Workdir, keep_days: float) -> None:
    for stage in filter(Path.exists, _stages(workdir)):
        with suppress(BusyError), _standing_in(workdir, stage, keep_days) as keeper:
            keeper.poll()


def _stages(workdir: Workdir) -> list[Path]:
    return [workdir.pseudo_labeler, workdir.augmenter, workdir.trainer, workdir.condition_monitor]


@contextmanager
def _standing_in(workdir: Workdir, stage: Path, keep_days: float) -> Iterator[Keeper]:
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
        yield Keeper(workdir, stage, keep_days, erase)
    finally:
        claim.release()
