"""A person's answers: what they do to the labels and the loop, and the page in a real browser."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import requests
import toy
from frames import identity, labelled
from playwright.sync_api import expect, sync_playwright

from slap_ros.augmentation.stage import AugmenterStage
from slap_ros.cli import main
from slap_ros.core.association import class_iou
from slap_ros.core.boxes import Box
from slap_ros.core.messages import Feedback
from slap_ros.detection.stored_versions import stored_predictor
from slap_ros.evaluation.evaluator import Evaluator
from slap_ros.replay.run import ReplayRequest, run_replay
from slap_ros.review.session import ReviewSession
from slap_ros.storage import annotations
from slap_ros.storage.annotations import AnswerStore
from slap_ros.storage.frames import FrameStore, stored_frames
from slap_ros.training.gate import Gate

MARKUP = "<img src=x onerror=alert(1)>"
POST = Box("person", (150, 100, 170, 120), 0.95, track=7, origin="teacher")


def frame(index, boxes, split="train"):
    one = labelled(index, split)
    return replace(one, labels=replace(one.labels, boxes=boxes))


def walker(index):
    return Box("person", (20 + 9 * index, 20, 40 + 9 * index, 40), 0.55 + index / 100, 3, True)


@pytest.fixture
def stocked(workdir):
    """Four frames with a doubtful walker and a sure post. The first has two more boxes."""
    workdir.claim(workdir.augmenter).release()
    store = FrameStore(workdir.training_frames, 100, 10)
    more = [
        Box(MARKUP, (60, 60, 90, 90), 0.99, 4),
        Box("cone", (5, 100, 25, 120), 1.0, 5, backers=("model",), doubters=("hog",)),
    ]
    for index in range(4):
        store.add(frame(index, [walker(index), POST] + more * (index == 0)))
    return workdir


def ask(session, order="margin"):
    return session.question(session.state(order)["question"]["id"])


def on_track(workdir, track):
    return [b for one in stored_frames(workdir).values() for b in one.boxes if b.track == track]


def test_each_track_is_asked_about_once_nearest_the_margin_first_or_most_disputed(stocked):
    session, tracks = ReviewSession(stocked), []
    assert ask(session, "disputed").box.name == "cone"
    while session.state("margin")["question"]:
        tracks.append((question := ask(session)).box.track)
        session.skip(question)
    assert tracks == [3, 7, 4, 5]


def test_an_answer_spreads_along_its_track_to_later_frames_too_and_can_be_undone(stocked):
    session = ReviewSession(stocked)
    session.answer(ask(session), " CONE ")
    FrameStore(stocked.training_frames, 100, 10).add(frame(9, [walker(9)]))
    told = on_track(stocked, 3)
    assert [box.origin for box in told] == ["person"] + ["person_track"] * 4
    assert {(box.name, box.ignore) for box in told} == {("cone", False)}
    assert told[-1].xyxy == walker(9).xyxy
    ReviewSession(stocked).undo()  # in a later sitting
    assert on_track(stocked, 3) == [*map(walker, (0, 1, 2, 3, 9))]


def test_an_object_with_two_classes_keeps_only_the_one_that_a_person_gives(workdir):
    workdir.claim(workdir.augmenter).release()
    store = FrameStore(workdir.training_frames, 100, 10)
    for index in range(2):
        store.add(frame(index, [POST, replace(POST, name="cone", score=0.5, track=8, ignore=True)]))
    session = ReviewSession(workdir)
    session.answer(ask(session), "cone")
    assert [[b.name for b in one.boxes] for one in stored_frames(workdir).values()] == [
        ["cone"]
    ] * 2


def test_no_to_a_fixed_object_makes_it_background_and_leaves_it_out_of_later_runs(stocked):
    session = ReviewSession(stocked)
    session.skip(ask(session))
    session.answer(ask(session), None)
    assert on_track(stocked, 7) == []
    later = replace(
        frame(0, [replace(POST, track=1), walker(0)]).labels, id=replace(identity(0), run="2")
    )
    assert AnswerStore(stocked.answers).corrected(later).boxes[0].ignore
    elsewhere = replace(later, id=replace(later.id, camera="rear"))
    assert AnswerStore(stocked.answers).corrected(elsewhere) == elsewhere


def test_answers_reach_a_running_augmenter_earn_training_once_and_are_not_evicted(
    stocked, settings_with
):
    settings = settings_with({"augmentation.max_frames": 4, "training.hard_negatives": 0.25})
    augmenter, session = AugmenterStage(settings, stocked), ReviewSession(stocked)

    def batches(stage):
        stage.take_answers()
        count = 0
        while stage.take_feedback(Feedback([], [])) or stage.next_batch():
            count += 1
        return count

    assert batches(augmenter) == 0
    session.skip(ask(session))
    session.answer(question := ask(session), None)
    assert batches(augmenter) == 4 * 12 // 4
    assert len(augmenter.mining.hard_negatives()) == 4
    augmenter.close()
    augmenter = AugmenterStage(settings, stocked)
    assert batches(augmenter) == 0
    for index in range(10, 60):
        augmenter.add(frame(index, [replace(box, track=0) for box in question.labels.boxes]))
    assert question.labels.id.key in augmenter.memory.store.labels


def test_answers_count_in_the_gate_however_old_their_frames(finished_run, workdir, settings_with):
    workdir.claim(workdir.trainer).release()
    store = FrameStore(workdir.held_out_frames, 100, 10, answers=AnswerStore(workdir.answers))
    for index in range(200, 500, 10):
        store.add(labelled(index, "held_out"))
    good = stored_predictor(finished_run)[1]

    def agreement():
        store.take_answers()
        return Gate(settings_with(), store).judge(*[Evaluator(1, good)] * 3).scores["1"]["clean"]

    session, before = ReviewSession(workdir), agreement()
    for _ in range(12):
        assert ask(session).labels.id.sequence < 240  # of the oldest, which the gate had left out
        session.answer(ask(session), None)
    assert agreement() < before - 5


def test_the_oldest_answers_go_at_the_cap_and_a_damaged_one_is_skipped(
    stocked, monkeypatch, caplog
):
    monkeypatch.setattr(annotations, "MAX_ANSWERS", 2)
    session = ReviewSession(stocked)
    for _ in range(3):
        session.answer(ask(session), None)
    (stocked.answers / f"{1:020d}.json").write_text("{")
    assert [answer.asked.track for answer in AnswerStore(stocked.answers).all] == [7, 4]
    assert "1.json: it is damaged" in caplog.text


def test_export_marks_what_a_person_gave_and_forget_removes_the_answers(stocked, tmp_path, capsys):
    session = ReviewSession(stocked)
    session.answer(ask(session), "person")
    main(["export", f"--workdir={stocked.root}", f"--output={tmp_path}/set"])
    assert "6 model-labelled boxes, and 4 from a person's" in capsys.readouterr().out
    boxes = json.loads((tmp_path / "set" / "labels.json").read_text())["annotations"]
    assert [one["origin"] for one in boxes].count("person") == 1
    main(["forget", f"--workdir={stocked.root}"])
    assert list(stocked.answers.iterdir()) == []
    assert session.state("margin")["question"] is None


def test_a_few_answers_take_a_teachers_fault_out_of_the_serving_detector(
    toy_values, workdir, tmp_path
):
    sign = Box("person", (170, 2, 190, 22))
    source = toy.write_frames(tmp_path / "clip", range(60), fixed=sign)

    def calls_it_a_person():
        image = toy.scene(300, fixed=sign)[0]
        found = stored_predictor(workdir)[1].detect(image, 0.5)
        assert class_iou(toy.lanes(300), found).max(1).min() > 0.5
        return class_iou([sign], found).max() > 0.3

    values = toy_values | {"training.views_per_frame": 24}
    run_replay(ReplayRequest([source]), workdir.root, values)
    assert calls_it_a_person()
    session = ReviewSession(workdir)
    for _ in range(8):
        question = ask(session)
        is_sign = class_iou([sign], [question.box])[0, 0] > 0.5
        session.answer(question, None) if is_sign else session.skip(question)
    run_replay(ReplayRequest([source]), workdir.root, {}, resume=True)
    assert not calls_it_a_person()


@pytest.fixture
def served(stocked):
    command = [sys.executable, "-m", "slap_ros", "review", f"--workdir={stocked.root}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process, process.stdout.readline().split()[1]
        process.kill()


def test_the_server_answers_only_to_its_own_page(served, stocked, capsys):
    address, session = served[1], requests.Session()
    session.trust_env = False
    root, port = address.rsplit("/", 2)[0], address.split(":")[2].split("/")[0]
    assert root == f"http://127.0.0.1:{port}"

    def act(kind="look", headers=None, **more):
        return session.post(f"{address}act", json={"kind": kind, **more}, headers=headers)

    name = act(headers={"Origin": root}).json()["question"]["id"]
    assert act("no", {"Origin": "http://other.example"}, id=name).status_code == 403
    assert act("no", {"Host": f"other.example:{port}"}, id=name).status_code == 400
    assert session.get(root).status_code == 403
    assert session.get(f"{root}/guess/frame/{name}").status_code == 404
    assert "Did you mean 'cone'" in act("yes", id=name, name="cnoe").json()["error"]
    assert "outside the frame" in act("add", id=name, xyxy=[900, 0, 950, 9]).json()["error"]
    assert not stocked.answers.exists()
    assert main(["review", f"--workdir={stocked.root}", f"--port={port}"]) == 2
    assert "Choose another --port" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_each_key_and_drag_is_stored_at_once(served, stocked):
    process, address = served
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        fetched, faults = [], []
        page.on("request", lambda request: fetched.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.add_init_script("window.n = 0; document.addEventListener('settled', () => window.n++)")
        page.goto(address)
        turns = iter(range(1, 99))

        def settled(counts):
            number = next(turns)
            while page.evaluate("window.n") < number:
                page.wait_for_timeout(10)
            expect(page.locator("#counts")).to_have_text(counts)

        def drag(*corners):
            script = "([x, y]) => new DOMPoint(x, y).matrixTransform(whole.getScreenCTM()).toJSON()"
            for corner, then in zip(corners, (page.mouse.down, page.mouse.up), strict=True):
                point = page.evaluate(script, corner)
                page.mouse.move(point["x"], point["y"], steps=3)
                then()

        settled("4 left, 0 answered, 0 skipped")
        assert page.locator("#histogram rect").count() == 20
        drag([40, 40], [50, 46])
        drag([100, 10], [130, 50])
        settled("4 left, 1 answered, 0 skipped")
        page.keyboard.press("y")
        settled("3 left, 2 answered, 0 skipped")
        page.keyboard.press("s")
        settled("2 left, 2 answered, 1 skipped")
        expect(page.locator("h1")).to_have_text(f"Is this: {MARKUP}?")
        assert page.locator("img").count() == 0
        page.keyboard.press("u")
        settled("3 left, 2 answered, 0 skipped")
        page.keyboard.press("n")
        settled("2 left, 3 answered, 0 skipped")
        page.keyboard.type("ccone\n")
        settled("1 left, 4 answered, 0 skipped")

        process.kill()
        page.keyboard.press("y")
        expect(page.locator("#message")).to_contain_text("not saved")
    assert all(url.startswith(address) for url in fetched)
    assert not faults
    added, fixed, refused, renamed = AnswerStore(stocked.answers).all
    assert np.allclose(
        [added.label.xyxy, fixed.label.xyxy], [(100, 10, 130, 50), (20, 20, 50, 46)], atol=0.6
    )
    assert (added.asked, refused.asked, refused.label) == (None, POST, None)
    assert (renamed.asked.name, renamed.label.name) == (MARKUP, "cone")
