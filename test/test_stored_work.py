"""A work folder that has been used: its settings, and what other hands have left in it."""

import logging
import os
import shutil
import threading
from pathlib import Path

import pytest
import toy
from frames import files_with_frames

from slap_ros.cli import forget
from slap_ros.core.settings.sections import PrivacySettings
from slap_ros.detection.serving import ModelServer
from slap_ros.detection.stored_settings import launch_settings, stored_settings
from slap_ros.storage import journal
from slap_ros.storage.detector_state import PinRequest, pin_request
from slap_ros.storage.frames import FrameStore, stored_frames
from slap_ros.storage.inbox import post
from slap_ros.storage.retention import ForgetRequest, RetentionPolicy, deletion_log


def launched(workdir, nodes=("detector", "pseudo_labeler", "augmenter", "trainer"), **parameters):
    launch = launch_settings({"workdir": str(workdir.root), **parameters})
    for node in nodes:
        launch.store(workdir, node)
    return launch.settings


def test_stored_settings_hold_in_a_launch_until_they_are_changed(learnt, slap, clip, toy_values):
    slap("replay", learnt, clip, "--frames", "0:2", "--resume", "--set", "privacy.keep_days=365")
    settings = launched(learnt)
    assert (settings.privacy.keep_days, settings.threshold) == (365, toy_values["threshold"])
    assert settings == stored_settings(learnt)
    launched(learnt, threshold=0.6, promote="manual")
    later = launched(learnt, role="learner")
    assert (later.privacy.keep_days, later.threshold, later.promote) == (365, 0.6, "manual")


def test_what_one_launch_starts_does_not_bind_the_next(learnt):
    before = launched(learnt)
    assert launched(learnt, learn=False, role="robot").cpu_share == 1 != before.cpu_share
    assert launched(learnt) == before


def test_a_setting_that_kept_its_node_from_starting_is_not_stored(learnt):
    given = {"teachers": "missing.pt", "gate.guard_data": "missing", "threshold": 0.6}
    launched(learnt, nodes=("detector", "augmenter"), **given)
    settings = launched(learnt)
    assert (settings.teachers, settings.gate.guard_data, settings.threshold) == ((), "", 0.6)


@pytest.mark.parametrize(
    "fault", ["classes=unicorn", "training.labelled_data=missing", "teachers=hf:./missing"]
)
def test_a_refused_replay_stores_no_setting(learnt, slap, clip, fault):
    before = stored_settings(learnt)
    slap("replay", learnt, clip, "--resume", "--set", "threshold=0.9", "--set", fault, status=2)
    assert stored_settings(learnt) == before


def test_stray_files_are_left_alone_and_disturb_nothing(learnt, slap, tmp_path):
    frames, strays = stored_frames(learnt), []
    learnt.answers.mkdir(parents=True)
    for path in [learnt.root, *learnt.root.rglob("*")]:
        if path.is_dir():
            strays += [path / ".DS_Store", path / "1 notes.json", path / "@eaDir" / "a.jpg"]
        elif path.suffix in (".jpg", ".json") or path.name == "manifest":
            strays += [path.with_name(f"._{path.name}"), path.with_stem(f"{path.stem} (copy)")]
    for path in strays:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"mine")
    shutil.copytree(*(learnt.detector / "versions" / name for name in ("000001", "000001 copy")))

    assert stored_frames(learnt) == frames
    assert "serving" in slap("models", learnt)
    assert "It is pinned" in slap("models", learnt, "--use", 1)
    assert f"Wrote {len(frames)} frames" in slap("export", learnt, "--output", tmp_path / "out")
    slap("replay", learnt, toy.write_frames(tmp_path / "more", range(200, 215)), "--resume")
    assert "0 remain" in slap("forget", learnt)
    assert all(path.exists() for path in strays if "versions" not in path.parts)


def test_a_damaged_state_is_named(learnt, slap):
    (learnt.detector / "state.json").write_text("[]")
    assert "state.json is damaged" in slap("models", learnt, status=2)


def test_forget_is_not_stopped_by_damaged_files(learnt, slap):
    slap("forget", learnt, "--between", 1000, 1001)
    learnt.answers.mkdir(parents=True)
    (answer := learnt.answers / f"{1:020d}.json").touch()
    for path in {*learnt.root.rglob("*.json*")} - {learnt.marker}:
        path.write_bytes(b"\0" * 9)
    assert "0 remain" in slap("forget", learnt)
    assert (files_with_frames(learnt), answer.exists()) == (set(), False)


def test_forget_clears_the_rest_if_one_stage_cannot_be_and_says_so(learnt, slap):
    shutil.rmtree(learnt.pseudo_labeler)
    learnt.pseudo_labeler.touch()
    assert "Could not clear the pseudo_labeler" in slap("forget", learnt, status=2)
    assert files_with_frames(learnt) == set()


def test_forget_says_whom_it_waits_for_and_goes_on_when_that_stage_ends(
    learnt, slap, caplog, monkeypatch
):
    monkeypatch.setattr(forget, "QUIET_SECONDS", 0)
    claim = learnt.claim(learnt.trainer)
    with monkeypatch.context() as impatient:
        impatient.setattr(forget, "ANSWER_SECONDS", 1)
        assert "The trainer has not answered" in slap("forget", learnt, status=2)
    assert "for the trainer to answer" in caplog.text
    assert {path.relative_to(learnt.root).parts[0] for path in files_with_frames(learnt)} == {
        "trainer",
        "report.html",
    }
    threading.Timer(1, claim.release).start()
    slap("forget", learnt)
    assert files_with_frames(learnt) == set()


def test_frames_that_make_room_are_on_record(learnt, caplog):
    count = len(FrameStore(learnt.training_frames, 1000, 1000).labels)
    FrameStore(learnt.training_frames, 4, 1000)
    assert journal.read(deletion_log(learnt.augmenter))[-1]["deleted"] == count - 4
    assert f"Deleted {count - 4} of the augmenter's frames" in caplog.text


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write as another user")
def test_commands_under_sudo_leave_the_folder_to_its_user(learnt, slap, tmp_path):
    (secret := tmp_path / "roots").touch()
    (learnt.trainer / "link").symlink_to(secret)
    for path in (learnt.root, *learnt.root.rglob("*")):
        os.lchown(path, 4321, 4321)
    slap("models", learnt, "--use", 1)
    slap("forget", learnt)
    assert {path.lstat().st_uid for path in learnt.root.rglob("*")} == {4321}
    assert secret.stat().st_uid == 0


def refuse(path, *_):
    raise PermissionError(13, "Permission denied", str(path))


@pytest.mark.parametrize("denied", ["iterdir", "read_bytes", "unlink"])
def test_an_inbox_of_another_users_is_reported_once_and_serving_goes_on(
    learnt, settings_with, monkeypatch, caplog, denied
):
    server = ModelServer(settings_with(), learnt, None)
    post(learnt, pin_request(learnt), PinRequest(id="a", version=None))
    usual = getattr(Path, denied)
    monkeypatch.setattr(
        Path,
        denied,
        lambda path, **more: refuse(path) if "inbox" in path.parts[-2:] else usual(path, **more),
    )
    monkeypatch.setattr(server, "_pin", (pins := []).append)
    for _ in range(3):
        server.poll()
    errors = [one.getMessage() for one in caplog.records if one.levelno == logging.ERROR]
    assert (len(errors), "sudo chown" in errors[0], len(pins)) == (1, True, denied == "unlink")


def test_a_request_to_forget_that_cannot_be_removed_is_carried_out_only_once(learnt):
    request, erasures = ForgetRequest(), []
    for _ in range(2):
        post(learnt, request.path(learnt, learnt.trainer), request)
        RetentionPolicy(
            learnt, learnt.trainer, PrivacySettings(), lambda it: erasures.append(it) or 0
        ).poll()
    assert [predicate.__name__ for predicate in erasures].count("covers") == 1
