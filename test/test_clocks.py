"""Age and order on a robot whose wall clock is wrong."""

import logging
import math
import time
from dataclasses import replace

import pytest
import toy
from frames import files_with_frames, labelled
from hypothesis import example, given, settings
from hypothesis import strategies as st

from slap_ros.core import clocks
from slap_ros.core.clocks import DAY, Instant
from slap_ros.core.messages import Times
from slap_ros.core.settings.sections import BudgetSettings, PrivacySettings
from slap_ros.core.timestamps import utc
from slap_ros.detection.history import History
from slap_ros.storage import budgets, journal
from slap_ros.storage.budgets import WriteQuota
from slap_ros.storage.erasure import expire
from slap_ros.storage.folder_clock import SAVE_SECONDS
from slap_ros.storage.frames import FrameStore, stored_frames
from slap_ros.storage.retention import RetentionPolicy, deletion_log
from slap_ros.storage.workdir import Workdir

YEAR = 365 * DAY


class Robot:
    """`true` is the time, and the wall clock is off by `error`."""

    def __init__(self, monkeypatch):
        self.true, self.error, self.synchronised = time.time(), 0.0, False
        self._boot, self._booted = clocks.boot_id(), self.true - clocks.uptime()
        monkeypatch.setattr(time, "time", lambda: self.true + self.error)
        monkeypatch.setattr(clocks, "uptime", lambda: self.true - self._booted)
        monkeypatch.setattr(clocks, "boot_id", lambda: self._boot)
        monkeypatch.setattr(clocks, "is_synchronised", lambda: self.synchronised)

    def set_clock(self, error):
        """None: NTP sets it. -inf: to 1970."""
        self.synchronised = error is None
        self.error = max(error or 0.0, 100 - self.true)

    def reboot(self, off, error):
        self.true += off
        self._boot, self._booted = f"{self._boot}+", self.true
        self.set_clock(error)


class Stage:
    def __init__(self, workdir):
        workdir.claim(workdir.augmenter).release()
        self.store = FrameStore(workdir.training_frames, math.inf, math.inf)
        self.retention = RetentionPolicy(
            workdir, workdir.augmenter, PrivacySettings(), self.store.erase
        )

    def add(self, index):
        frame, times = labelled(index), Times(index / 5, time.time(), Instant.now())
        frame = self.retention.admit_frame(
            replace(frame, labels=replace(frame.labels, times=times))
        )
        self.store.add(frame)
        return frame.labels.id.key


@pytest.fixture
def robot(monkeypatch):
    return Robot(monkeypatch)


ERRORS = st.none() | st.sampled_from([0, -math.inf, 20 * YEAR]) | st.floats(-30 * DAY, 30 * DAY)
SET_BY_NTP = [("set", None), ("wait", 99)]
EVENTS = st.one_of(
    st.tuples(st.just("store")),
    st.tuples(st.just("wait"), st.floats(0, 3 * DAY) | st.just(99)),
    st.tuples(st.just("set"), ERRORS),
    st.tuples(st.just("reboot"), st.floats(0, 10 * DAY) | st.just(8 * DAY), ERRORS),
    st.tuples(st.just("restart")),
)


@settings(max_examples=150)
@example([("set", None), ("wait", 99), ("reboot", 9 * DAY, -math.inf), ("store",), *SET_BY_NTP])
@given(st.lists(EVENTS, min_size=10, max_size=40))
def test_whatever_the_clock_does_no_frame_goes_early_and_none_stays_for_ever(
    tmp_path_factory, events
):
    with pytest.MonkeyPatch.context() as monkeypatch:
        robot, workdir = Robot(monkeypatch), Workdir(tmp_path_factory.mktemp("work"))
        stage, stored_at, switched_on = Stage(workdir), {}, {}
        for index, (event, *values) in enumerate([*events, ("wait", 7.1 * DAY)]):
            if event == "store":
                key = stage.add(index)
                stored_at[key], switched_on[key] = robot.true, 0
            elif event == "wait":
                robot.true += values[0]
                switched_on = {key: seconds + values[0] for key, seconds in switched_on.items()}
            elif event == "set":
                robot.set_clock(*values)
            else:
                if event == "reboot":
                    robot.reboot(*values)
                    switched_on = {k: seconds - SAVE_SECONDS for k, seconds in switched_on.items()}
                stage = Stage(workdir)
            stage.retention.expire()
            kept = {labels.id.key for labels in stored_frames(workdir).values()}
            assert kept >= {key for key, at in stored_at.items() if robot.true - at < 7 * DAY - 1}
            assert kept <= {key for key, seconds in switched_on.items() if seconds < 7 * DAY + 1}
        assert not kept
        deleted = journal.read(deletion_log(workdir.augmenter))
        assert sum(entry["deleted"] for entry in deleted) == len(stored_at)


@pytest.mark.parametrize(("error", "left"), [(None, 1), (0, 2)])
def test_days_switched_off_count_if_ntp_vouches_for_them(robot, workdir, caplog, error, left):
    caplog.set_level(logging.INFO)
    robot.set_clock(None)
    Stage(workdir).add(0)
    robot.true += 1
    Stage(workdir).retention.expire()
    robot.reboot(8 * DAY, -math.inf)
    (stage := Stage(workdir)).add(1)
    assert stage.retention.expire() == 0
    robot.set_clock(error)
    robot.true += SAVE_SECONDS + 1
    stage.retention.expire()
    assert len(stored_frames(workdir)) == left
    assert ("Deleted 1 of the augmenter's frames" in caplog.text) == (left == 1)


def test_a_replays_frames_expire_only_if_keep_days_is_set(learnt, robot, slap, clip):
    frames, metrics = files_with_frames(learnt), learnt.metrics.read_text()
    robot.true += 8 * DAY
    expire(learnt, PrivacySettings())
    slap("replay", learnt, clip, "--frames", "0:100", "--resume")
    assert files_with_frames(learnt) == frames
    assert learnt.metrics.read_text().count("agreement") == metrics.count("agreement")
    expire(learnt, PrivacySettings(keep_days=8.1))
    assert files_with_frames(learnt) == frames
    expire(learnt, PrivacySettings(keep_days=7))
    assert files_with_frames(learnt) == set()


def test_a_new_report_keeps_its_pictures_in_an_old_folder(learnt, robot, slap, tmp_path):
    robot.true += 8 * DAY
    more = toy.write_frames(tmp_path / "more", range(200, 215))
    slap("replay", learnt, more, "--resume", "--set", "privacy.keep_days=7")
    expire(learnt, PrivacySettings(keep_days=7))
    assert learnt.report in files_with_frames(learnt)


@pytest.mark.parametrize("reboots", [True, False])
@pytest.mark.parametrize(("before", "after"), [(0, -math.inf), (YEAR, 0), (-math.inf, None)])
def test_after_forget_new_frames_are_stored_whatever_the_clock_shows(
    robot, workdir, slap, reboots, before, after
):
    robot.set_clock(before)
    Stage(workdir).add(0)
    on_its_way = Times(1, time.time(), Instant.now())
    robot.true += 1
    assert "Forgot 1 " in slap("forget", workdir)
    robot.set_clock(after)
    assert Stage(workdir).retention.admit(on_its_way) is None
    if reboots:
        robot.reboot(60, after)
    robot.true += 1
    Stage(workdir).add(1)
    assert len(stored_frames(workdir)) == 1


def test_a_robot_with_a_wrong_clock_is_heard_after_a_forget_on_its_learner(robot):
    assert Instant.of(100.0) == Instant.of(time.time() + YEAR) == Instant.now()
    assert Instant.now().seconds_after(Instant.of(time.time() - 20)) == pytest.approx(20)


@pytest.mark.parametrize(("reboots", "left"), [(False, [2, 3]), (True, [3])])
def test_forget_between_finds_frames_from_before_the_clock_was_set(
    robot, workdir, slap, reboots, left
):
    stage, start = Stage(workdir), robot.true
    for index, error in enumerate([-math.inf, -math.inf, None]):
        robot.set_clock(error)
        stage.add(index)
        robot.true += 600
    if reboots:
        robot.reboot(60, None)
    slap("forget", workdir, "--between", utc(start - 60), utc(start + 60))
    assert [labels.id.sequence for labels in stored_frames(workdir).values()] == left


def test_the_days_writes_outlast_a_restart_and_a_jump_of_the_clock(robot, workdir, monkeypatch):
    def quota():
        budget = BudgetSettings(gigabytes_per_day=1, free_megabytes=0)
        return WriteQuota(workdir, workdir.trainer, budget, share=0.5)

    workdir.claim(workdir.trainer).release()
    quota().spend(450_000_000)
    for error in (0, YEAR, -math.inf, None):
        robot.set_clock(error)
        assert quota().shortage(40_000_000) == ""
        assert "gigabytes_per_day" in quota().shortage(60_000_000)
    running = quota()
    robot.true += DAY + 1
    assert running.shortage(60_000_000) == ""
    monkeypatch.setattr(budgets, "free_megabytes", lambda _: 50)
    assert "nearly full" in running.shortage(60_000_000)


def serve(robot, workdir, version, then=()):
    """A run of an hour. Returns its true middle. `then` are the clock's errors after each third."""
    workdir.claim(workdir.detector).release()
    history, middle = History(workdir, lambda: None), robot.true + 1800
    history.note("serves", version=version, cause="start", sha256={})
    for third in range(3):
        history.flush()
        robot.true += 1200
        if third < len(then):
            robot.set_clock(then[third])
    history.note("learning", allowed=True)
    history.flush()
    return middle


@pytest.mark.parametrize("error", [-math.inf, 20 * YEAR, -YEAR])
@pytest.mark.parametrize("is_set_later", [True, False])
def test_a_boot_with_a_wrong_clock_changes_no_answer_for_other_times(
    robot, workdir, slap, error, is_set_later
):
    first = serve(robot, workdir, 1)
    robot.reboot(DAY, error)
    second = serve(robot, workdir, 2, then=(error, None) if is_set_later else ())
    robot.reboot(DAY, None)
    third = serve(robot, workdir, 3)

    def at(timestamp):
        return slap("models", workdir, "--at", utc(timestamp)).splitlines()[0]

    assert "version 1 was serving" in at(first)
    assert "not running. Version 1 served until" in at(first + 7200)
    assert "version 3 was serving" in at(third)
    assert ("version 2 was serving" in at(second)) == is_set_later
    assert "version 1 was serving" in slap("models", workdir, "--at", first)


def test_a_blip_of_the_clock_is_on_record_and_hides_no_time(robot, workdir, slap):
    middle = serve(robot, workdir, 1, then=(YEAR, 0))
    assert "version 1 was serving" in slap("models", workdir, "--at", utc(middle))
    assert "was not running" in slap("models", workdir, "--at", utc(middle + 30 * DAY))


def test_a_time_that_the_clock_showed_in_two_runs_gets_both_answers(robot, workdir, slap):
    middle = serve(robot, workdir, 1)
    robot.reboot(DAY, -DAY - 3600)
    serve(robot, workdir, 2)
    answer = slap("models", workdir, "--at", utc(middle))
    assert 0 < answer.index("version 1 was serving") < answer.index("version 2 was serving")
