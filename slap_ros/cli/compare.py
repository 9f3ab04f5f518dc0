"""`slap compare`: runs side by side."""

import argparse
import hashlib
from pathlib import Path

from slap_ros import SlapError
from slap_ros.core.decoding import read_image
from slap_ros.core.messages import Labels
from slap_ros.core.subsample import subsample
from slap_ros.core.text import table
from slap_ros.detection.stored_settings import stored_settings
from slap_ros.detection.stored_versions import stored_predictor
from slap_ros.evaluation.average_precision import (
    Matches,
    agreement,
    average_precision,
    count_labels,
    match_detections,
)
from slap_ros.storage.files import read_json
from slap_ros.storage.frames import stored_frames
from slap_ros.storage.workdir import Workdir

FRAMES = 60  # at most


def run(args: argparse.Namespace) -> None:
    workdirs = [Workdir(folder).require() for folder in args.workdirs]
    names = list(map(str, args.workdirs))
    parts = [_settings(workdirs, names), _agreement(workdirs, names), _true_scores(workdirs, names)]
    print("\n\n".join(filter(None, parts)))


def _settings(workdirs: list[Workdir], names: list[str]) -> str:
    values = [stored_settings(workdir).flat() for workdir in workdirs]
    rows = [[key, *(str(one[key]) for one in values)] for key in values[0]]
    differing = [row for row in rows if len(set(row[1:])) > 1]
    if differing:
        return table(["Setting", *names], differing)
    return "The settings are the same." if len(workdirs) > 1 else ""


def _shared_frames(workdirs: list[Workdir]) -> dict[Path, Labels]:
    """Every run's held-out frames, less any that one of the runs keeps for training."""
    held_out, trained = {}, set()
    for workdir in reversed(workdirs):
        for path, labels in stored_frames(workdir).items():
            content = hashlib.sha256(path.read_bytes()).digest()
            if labels.split == "train":
                trained.add(content)
            else:
                held_out[content] = path, labels
    unseen = [frame for content, frame in held_out.items() if content not in trained]
    if not unseen:
        raise SlapError("These runs have no validation frames to be compared on.")
    return dict(subsample(unseen, FRAMES))


def _agreement(workdirs: list[Workdir], names: list[str]) -> str:
    frames = _shared_frames(workdirs)
    header, columns = ["Class", "Labels"], []
    for index, workdir in enumerate([workdirs[0], *workdirs]):
        number, predictor = stored_predictor(workdir, None if index else 0)
        header.append(f"{names[index - 1]} (version {number})" if index else "version 0")
        matches: list[Matches] = [
            match_detections(predictor.detect(read_image(path)), labels.boxes)
            for path, labels in frames.items()
        ]
        columns.append(matches)
    counts = count_labels(columns[0])
    rows = [["all", counts.total(), *(f"{agreement(matches):.1f}" for matches in columns)]]
    rows += [
        [name, count, *(f"{average_precision(matches, name):.1f}" for matches in columns)]
        for name, count in counts.most_common()
    ]
    title = f"Agreement with the teachers (AP) on the same {len(frames)} validation frames:"
    return f"{title}\n\n{table(header, rows)}"


def _true_scores(workdirs: list[Workdir], names: list[str]) -> str:
    truths = [read_json(workdir.metrics, {}).get("true_ap") for workdir in workdirs]
    if not all(truths) or len({truth["fingerprint"] for truth in truths}) > 1:
        return ""
    served = [truth["models"]["serving"] for truth in truths]
    rows = [["all", *(one["ap"] for one in served)]]
    rows += [[name, *(one["classes"][name] for one in served)] for name in served[0]["classes"]]
    title = f"True AP at the end of each replay, on the same {truths[0]['frames']} labelled frames:"
    return f"{title}\n\n{table(['Class', *names], rows)}"
