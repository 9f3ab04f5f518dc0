"""Work folders that earlier releases wrote, from the toy world's first 45 frames.

Each has version 1 pinned, and `expected.json` holds that version's boxes on frame 100.
"""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import toy
from frames import files_with_frames

from slap_ros.augmentation.effects import to_batch
from slap_ros.core.association import class_iou
from slap_ros.core.settings.sections import PrivacySettings
from slap_ros.detection.stored_settings import stored_settings
from slap_ros.detection.stored_versions import stored_predictor
from slap_ros.storage import journal
from slap_ros.storage.detector_state import serving_log
from slap_ros.storage.erasure import expire
from slap_ros.storage.files import read_json
from slap_ros.storage.frames import stored_frames
from slap_ros.storage.trainer_state import TrainerState, decision_log
from slap_ros.storage.workdir import FORMAT, MARKER, Workdir

FRAMES = {1: 16, 2: 36, 3: 34}  # by format


@pytest.fixture(params=FRAMES)
def old(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"format_{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)  # its model is named by a relative path
    assert read_json(tmp_path / "work" / MARKER) == {"format": request.param}
    return Workdir(tmp_path / "work")


def test_an_old_work_folder_opens_whole(old, slap, tmp_path):
    count = FRAMES[read_json(old.root / MARKER)["format"]]
    frames, decisions = stored_frames(old), journal.read(decision_log(old))
    assert len(frames) == count
    assert "serving, pinned" in slap("models", old)
    answer = slap("models", old, "--at", journal.read(serving_log(old))[-1]["time"])
    assert ("version 1 was serving" in answer, "Gate: agreement +" in answer) == (True, True)
    assert f"Wrote {count} frames" in slap("export", old, "--output", "exported")
    slap("detect", old, toy.write_frames(tmp_path / "one", [100]), "--output", "found.json")
    ours, theirs = (
        sorted(one["bbox"] for one in json.loads(Path(name).read_text())[:3])
        for name in ("found.json", "expected.json")
    )
    assert np.allclose(ours, theirs, atol=2)

    # However old its frames are, their days count from the upgrade.
    expire(old, PrivacySettings(keep_days=0.01))
    assert stored_frames(old) == frames
    assert read_json(old.root / MARKER) == {"format": FORMAT}

    settings = stored_settings(old)
    assert settings.threshold == 0.5
    assert settings.privacy.expires_replays == (settings.privacy.keep_days != 7)
    slap("models", old, "--use", "auto")
    slap("replay", old, toy.write_frames(tmp_path / "more", range(45, 70)), "--resume")
    assert stored_settings(old) == settings
    assert journal.read(decision_log(old))[: len(decisions)] == decisions
    assert TrainerState.read(old).candidates > len(decisions)
    slap("forget", old)
    assert files_with_frames(old) == set()


@pytest.mark.parametrize("old", [1, 2], indirect=True)
def test_an_old_versions_box_correction_is_in_its_onnx_file(old, slap):
    slap("models", old, "--onnx", "out/model.onnx")
    predictor, image = stored_predictor(old)[1], toy.scene(300)[0]
    assert predictor.corrections
    batch = to_batch([predictor.prepare(image)], "cpu").numpy()
    (boxes,), (scores,) = onnxruntime.InferenceSession("out/model.onnx").run(
        None, {"images": batch}
    )
    found = replace(predictor, score_shifts={}).decode(image, boxes, scores, 0.3)
    assert class_iou(predictor.detect(image, 0.3), found).max(1).min() > 0.999
