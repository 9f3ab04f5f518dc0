"""`slap models`: what versions there are and why, and pinning one."""

import time
import uuid
from contextlib import closing, suppress

from slap_ros import SlapError, journal
from slap_ros.detection.records import (
    PinRequest,
    ServingState,
    pin_request,
    serving_log,
)
from slap_ros.detection.stored_settings import stored_settings
from slap_ros.inbox import post
from slap_ros.models.store import ModelStore
from slap_ros.table import table
from slap_ros.training.records import decision_log
from slap_ros.workdir import BusyError, Workdir

ANSWER_SECONDS = 120


def list_versions(workdir: Workdir) -> str:
    state = ServingState.read(workdir)
    kept = {*ModelStore(workdir.detector).numbers(), *ModelStore(workdir.trainer).numbers()}

    def status(number: int, outcome: str) -> str:
        if outcome not in ("", "accepted", "refused"):
            return outcome
        if number == state.version:
            return "serving, pinned" if state.pinned == number else "serving"
        if outcome == "refused":
            return "refused, but available" if number in kept else outcome
        return "available" if number in kept else "deleted"

    rows = [[0, status(0, ""), "", 0, "the pretrained model"]]
    for one in journal.entries(decision_log(workdir)):
        number = one["version"]
        rows.append(
            [number, status(number, one["outcome"]), one["time"], one["step"], one["reason"]]
        )
    listed = {row[0] for row in rows}
    rows += [
        [n, status(n, ""), "", "", "from another host's trainer"] for n in sorted(kept - listed)
    ]
    return table(["Version", "Status", "Decided (UTC)", "Step", "Why"], rows)


def use_version(workdir: Workdir, choice: str) -> str:
    if choice != "auto" and not (choice.isdecimal() and int(choice) < 2**32):
        raise SlapError(f"--use takes a version number or 'auto', not '{choice}'.")
    request = PinRequest(id=uuid.uuid4().hex, version=None if choice == "auto" else int(choice))
    post(workdir, pin_request(workdir), request)
    with suppress(BusyError):  # then the running detector will find the request
        workdir.claim(workdir.detector, patience=0).release()
        _apply_here(workdir)

    deadline = time.monotonic() + ANSWER_SECONDS
    while time.monotonic() < deadline:
        for entry in journal.entries(serving_log(workdir)):
            if entry.get("request") == request.id:
                if not entry["success"]:
                    raise SlapError(entry["cause"])
                mode = "Nothing is pinned." if choice == "auto" else "It is pinned."
                return f"{entry['cause']} {mode}"
        time.sleep(0.2)
    raise SlapError("The detector has not answered yet. The request stays in its inbox.")


def _apply_here(workdir: Workdir) -> None:
    from slap_ros.detection.serving import ModelServer

    read_chunk = ModelStore(workdir.trainer).read_chunk
    with closing(ModelServer(stored_settings(workdir), workdir, read_chunk)) as server:
        server.poll()
