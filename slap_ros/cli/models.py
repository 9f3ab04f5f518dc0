"""`slap models`: list, pin, explain or export versions."""

import argparse
import re
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

from slap_ros import SlapError
from slap_ros.cli.options import ONNX, prepare_output
from slap_ros.core.decoding import read_image
from slap_ros.core.images import fitted, input_shape
from slap_ros.core.text import table
from slap_ros.detection.stored_settings import stored_settings
from slap_ros.detection.stored_versions import stored_version
from slap_ros.reporting.serving_record import explain
from slap_ros.storage import journal
from slap_ros.storage.detector_state import (
    PinRequest,
    ServingState,
    pin_request,
    serving_log,
)
from slap_ros.storage.files import write_atomically
from slap_ros.storage.frames import stored_frames
from slap_ros.storage.inbox import post
from slap_ros.storage.trainer_state import decision_log
from slap_ros.storage.versions import ModelStore
from slap_ros.storage.workdir import BusyError, Workdir

ANSWER_SECONDS = 120


def run(args: argparse.Namespace) -> None:
    workdir = Workdir(args.workdir).require()
    if args.onnx:
        print(export_onnx(workdir, args.version, args.camera, args.onnx))
    elif args.at is not None:
        print(explain(workdir, args.at))
    elif args.version is not None or args.camera:
        raise SlapError("--version and --camera go with --onnx. To serve a version, give --use.")
    else:
        print(list_versions(workdir) if args.use is None else use_version(workdir, args.use))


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


def export_onnx(workdir: Workdir, number: int | None, shape: str, output: Path) -> str:
    from slap_ros.models.onnx_export import to_onnx

    if not re.fullmatch(r"([1-9]\d{0,4}[xX][1-9]\d{0,4})?", shape):
        raise SlapError(f"--camera takes a size such as 640x480, not '{shape}'.")
    width, height = map(int, shape.lower().split("x")) if shape else _camera_size(workdir)
    prepare_output(output, ONNX)
    with stored_version(workdir, number) as version:
        manifest = version.manifest
        size = fitted(width, height, manifest.input_size)
        write_atomically(output, to_onnx(version, size))
    width, height = input_shape(size, vars(manifest))
    return (
        f"Wrote version {manifest.version} to {output}, for inputs of {width}x{height}. "
        "ONNX Runtime gives the same results as torch."
    )


def _camera_size(workdir: Workdir) -> tuple[int, int]:
    latest = next(reversed(stored_frames(workdir)), None)
    height, width = read_image(latest).shape[:2] if latest else (480, 640)
    return width, height
