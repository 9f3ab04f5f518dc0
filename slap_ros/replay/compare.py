"""`slap compare`: runs side by side."""

import hashlib
from collections import Counter
from pathlib import Path

from slap_ros import SlapError
from slap_ros.detection.offline import stored_predictor
from slap_ros.detection.stored_settings import stored_settings
from slap_ros.frames import stored_frames
from slap_ros.messages import Labels
from slap_ros.sources.decode import read_image
from slap_ros.spread import spread
from slap_ros.table import table
from slap_ros.training.agreement import Marks, agreement, average_precision, mark
from slap_ros.workdir import Workdir, read_json

FRAMES = 60  # at most


def compare_runs(folders: list[Path]) -> str:
    workdirs = [Workdir(folder).require() for folder in folders]
    names = list(map(str, folders))
    parts = [_settings(workdirs, names), _agreement(workdirs, names), _true_scores(workdirs, names)]
    return "\n\n".join(filter(None, parts))


def _settings(workdirs: list[Workdir], names: list[str]) -> str:
    values = [stored_settings(workdir).flat() for workdir in workdirs]
    rows = [[key, *(str(one[key]) for one in values)] for key in values[0]]
    differing = [row for row in rows if len(set(row[1:])) > 1]
    return table(["Setting", *names], differing) if differing else "The settings are the same."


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
        raise SlapError("These runs have no held-out frames to be compared on.")
    return dict(spread(unseen, FRAMES))


def _agreement(workdirs: list[Workdir], names: list[str]) -> str:
    frames = _shared_frames(workdirs)
    header, columns = ["Class", "Labels"], []
    for index, workdir in enumerate([workdirs[0], *workdirs]):
        number, predictor = stored_predictor(workdir, None if index else 0)
        header.append(f"{names[index - 1]} (version {number})" if index else "version 0")
        marks: list[Marks] = [
            mark(predictor.detect(read_image(path)), labels.boxes)
            for path, labels in frames.items()
        ]
        columns.append(marks)
    counts = Counter(name for marks in columns[0] for name in marks.wanted)
    rows = [["all", counts.total(), *(f"{agreement(marks):.1f}" for marks in columns)]]
    rows += [
        [name, count, *(f"{average_precision(marks, name):.1f}" for marks in columns)]
        for name, count in counts.most_common()
    ]
    title = f"Agreement with the teachers (AP) on the same {len(frames)} held-out frames:"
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
