"""The record, privacy and budgets."""

import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
import toy
from frames import files_with_frames, labelled
from hypothesis import given
from hypothesis import strategies as st

from slap_ros.core.clocks import Instant
from slap_ros.core.messages import Origin, Times
from slap_ros.core.timestamps import parse_end, parse_timestamp, utc
from slap_ros.detection.serving import ModelServer
from slap_ros.replay.run import ReplayRequest, run_replay
from slap_ros.storage import journal, provenance
from slap_ros.storage.budgets import Pacer, battery_is_low
from slap_ros.storage.detector_state import ServingState, serving_log
from slap_ros.storage.frames import read_labels, stored_frames
from slap_ros.storage.trainer_state import TrainerState, decision_log
from slap_ros.storage.versions import ModelStore
from slap_ros.training.stage import TrainerStage


def test_a_promotion_is_on_record_with_all_that_explains_it(finished_run):
    decision = [d for d in journal.read(decision_log(finished_run)) if d["outcome"] == "accepted"][
        -1
    ]
    number = decision["version"]
    promotion = next(
        e for e in journal.read(serving_log(finished_run)) if e.get("version") == number
    )
    manifest = ModelStore(finished_run.detector).manifest(number)
    checksums = {name: file.sha256 for name, file in manifest.files.items()}
    assert (promotion["cause"], promotion["sha256"], decision["sha256"]) == (
        "promoted",
        checksums,
        checksums,
    )
    assert promotion["ros_time"] == decision["ros_time"] > 0
    assert promotion["settings"]["threshold"] == decision["settings"]["threshold"] == 0.5
    assert set(promotion["record"]["classes"][str(number)]) == {"person", "pallet"}
    (time_range,) = promotion["record"]["trained_on"]
    assert 0 <= time_range["ros"][0] < 2 < 10 < time_range["ros"][1] <= promotion["ros_time"]
    assert time_range["utc"][0] < time_range["utc"][1] < promotion["time"]


def test_at_says_what_served_and_why_by_utc_or_ros_time(finished_run, slap):
    entries = journal.read(serving_log(finished_run))
    start, first, second = [entry for entry in entries if entry["event"] == "serves"][:3]
    frame = next(e for e in entries if e["event"] == "first_frame" and e["version"])
    just_before = parse_timestamp(second["time"]) - 0.002
    for timestamp in (first["time"], utc(just_before), just_before, first["ros_time"] + 0.01):
        answer = slap("models", finished_run, "--at", timestamp)
        assert f"version {first['version']} was serving" in answer
        assert "Gate: agreement +" in answer
        assert "Trained on: replay camera" in answer
        assert f"stamp {frame['stamp']:.3f}" in answer
    assert "version 0 was serving" in slap("models", finished_run, "--at", start["time"])
    assert "nothing had served" in slap("models", finished_run, "--at", "2001-01-01 12:00")
    assert "was not running" in slap("models", finished_run, "--at", time.time() + 3600)
    assert "is not a time" in slap("models", finished_run, "--at", "3/4/27", status=2)


def test_a_time_is_in_utc_unless_it_names_a_zone():
    same = ["2027-03-01T14:30:00Z", "2027-03-01 14:30", "2027-03-01T15:30+01:00", " 1803911400 "]
    assert {parse_timestamp(text) for text in same} == {1803911400}


def test_a_time_in_milliseconds_is_refused(finished_run, slap):
    assert "Give seconds" in slap("models", finished_run, "--at", 1803911400000, status=2)


@pytest.mark.parametrize(
    ("end", "after"), [("2027-02-28", "2027-03-01"), ("2028-02", "2028-03-01")]
)
def test_a_range_that_ends_on_a_date_takes_in_all_of_it(end, after):
    assert parse_timestamp(after) - 1e-3 < parse_end(end) < parse_timestamp(after)
    assert parse_end(f"{after} 10:00") == parse_timestamp(f"{after} 10:00")


def test_a_pin_blocks_promotion_and_return_is_on_record_and_spares_its_version(
    learnt, settings_with, slap
):
    slap("models", learnt, "--use", 1)
    assert "Pinned: to version 1" in slap("models", learnt, "--at", time.time())
    server = ModelServer(
        settings_with({"keep_versions": 1}), learnt, ModelStore(learnt.trainer).read_chunk
    )
    for number in (2, 0):
        assert "Version 1 is pinned" in server.want(number)[1]
        assert journal.read(serving_log(learnt))[-1]["version"] == number
    assert server.current.manifest.version == 1
    server.close()
    slap("models", learnt, "--use", "auto")
    assert ServingState.read(learnt).version == 0
    assert 1 in ModelStore(learnt.detector).numbers()


def test_a_manual_robot_refuses_an_automatic_learner(learnt, workdir, settings_with):
    read = ModelStore(learnt.trainer).read_chunk
    server = ModelServer(settings_with({"promote": "manual"}), workdir, read)
    assert "--use 1" in server.want(1)[1]
    assert server.current.manifest.version == 0
    assert server.promotion_hint(0) == ""
    assert server.update(1)[0]
    assert server.want(1) == (True, "Version 1 serves.")


def test_the_record_is_compressed_as_it_grows_and_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "PART_BYTES", 2000)
    for number in range(300):
        journal.append(tmp_path / "log.jsonl", {"number": number})
    assert [entry["number"] for entry in journal.entries(tmp_path / "log.jsonl")] == [*range(300)]
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 6000


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 10**6)), max_size=80))
def test_the_stretches_trained_on_are_few_and_cover_every_frame(frames):
    ranges = []
    for camera, at in frames:
        provenance.note(ranges, Origin(camera, at / 2, at))
    assert len(ranges) <= provenance.MAX_RANGES
    for camera, at in frames:
        assert any(s.camera == camera and s.captured[0] <= at <= s.captured[1] for s in ranges)


def test_after_forget_no_file_holds_a_frame_and_learning_goes_on(learnt, slap, tmp_path):
    (learnt.training_frames / ".0001-x.jpg.7.tmp").write_bytes(labelled(0).jpeg)  # from a crash
    shutil.copy(learnt.report, learnt.root / ".report.html.7.tmp")
    assert {learnt.report, learnt.pseudo_labeler / "views"} < files_with_frames(learnt)
    version, steps = ServingState.read(learnt).version, TrainerState.read(learnt).steps
    assert "0 remain" in slap("forget", learnt)
    assert files_with_frames(learnt) == set()
    assert "Gate decisions" in learnt.report.read_text()
    assert ServingState.read(learnt).version == version

    slap("replay", learnt, toy.write_frames(tmp_path / "more", range(200, 215)), "--resume")
    assert TrainerState.read(learnt).steps > steps


@pytest.mark.parametrize("clock", ["stamp", "captured"])
def test_forget_between_takes_those_frames_from_every_store_and_no_others(learnt, slap, clock):
    def stored():
        frames = stored_frames(learnt) | read_labels(learnt.calibration_frames)
        return {path: getattr(labels.times, clock) for path, labels in frames.items()}

    before = stored()
    start, end = np.quantile(list(before.values()), [0.5, 0.9]) + np.array([-0.0015, 0.0015])
    form = str if clock == "stamp" else utc
    assert "earlier time first" in slap("forget", learnt, "--between", end, start, status=2)
    slap("forget", learnt, "--between", form(start), form(end))
    start, end = parse_timestamp(form(start)), parse_timestamp(form(end))
    assert stored() == {path: at for path, at in before.items() if not start <= at <= end} != before
    assert files_with_frames(learnt) == set(stored())


@pytest.mark.parametrize("trainer_has_run", [True, False])
def test_a_forgotten_frame_that_arrives_late_is_not_stored(
    learnt, slap, settings_with, trainer_has_run
):
    def frame(index, captured):
        one = labelled(index, "held_out")
        return replace(one, labels=replace(one.labels, times=Times(1.0, time.time(), captured)))

    if not trainer_has_run:
        shutil.rmtree(learnt.trainer)
    before = Instant.now()
    slap("forget", learnt)
    trainer = TrainerStage(settings_with(), learnt)
    trainer.add(frame(1, before))
    trainer.add(frame(2, Instant.now()))
    assert [one.id.sequence for one in stored_frames(learnt).values()] == [3]


def test_forget_between_a_day_and_itself_takes_that_day(learnt, slap):
    days = sorted(utc(one.times.captured)[:10] for one in stored_frames(learnt).values())
    assert " 0 remain" in slap("forget", learnt, "--between", days[0], days[-1])


def test_with_storage_in_memory_it_learns_and_writes_no_frame(toy_values, workdir, clip):
    values = toy_values | {"privacy.storage": "memory"}
    run_replay(ReplayRequest([clip], frames=slice(0, 45)), workdir.root, values)
    assert ServingState.read(workdir).version > 0
    assert files_with_frames(workdir) == set()


def test_a_report_can_do_without_pictures(toy_values, workdir, clip):
    values = toy_values | {"privacy.report_pictures": False}
    run_replay(ReplayRequest([clip], frames=slice(0, 12)), workdir.root, values)
    assert stored_frames(workdir)
    assert workdir.report not in files_with_frames(workdir)


def test_a_battery_at_the_limit_does_not_flap_and_may_count_in_per_cent():
    low, states = False, []
    for charge in (0.4, 0.29, 0.31, 0.36, 20.0, 80.0, float("nan")):
        states.append(low := battery_is_low(charge, False, low, least=0.3))
    assert states == [False, True, True, False, True, False, False]


def test_pacing_keeps_to_the_share_but_lets_one_slow_frame_pass():
    pacer, now = Pacer(0.25), 0.0
    assert pacer.rest(0, 0.05) == 0
    for _ in range(200):
        now += 0.1 + pacer.rest(now, now + 0.1)
    assert 200 * 0.1 / now == pytest.approx(0.25, abs=0.005)
