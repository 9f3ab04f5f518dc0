"""The experiments on `slap review`. The data set's boxes answer in place of a person."""

import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any
from unittest import mock

import numpy as np
from playwright.sync_api import sync_playwright

from slap_ros.core.association import class_iou
from slap_ros.core.boxes import Box, positives
from slap_ros.core.images import to_jpeg
from slap_ros.core.messages import LabelledFrame, Labels, SampleId
from slap_ros.detection.stored_versions import stored_predictor
from slap_ros.labeling.teachers.box_voter import BoxVoter
from slap_ros.models.settings import build_settings
from slap_ros.replay.loop import Replay
from slap_ros.review.server import open_server
from slap_ros.review.session import ReviewSession
from slap_ros.sources.source import Frame, Source
from slap_ros.storage.frames import FrameStore
from slap_ros.storage.workdir import Workdir
from support.runner import Bench
from support.scoring import DATA_SETS, Curve, open_clip, scored_frames, truth
from support.timing import percentiles
from support.voting import STRIDES, known_passes

CLIP = "campus"
SIGN = Box("person", (737, 155, 764, 224), 0.97)  # a blue one, on two posts
ANSWERS = 30
LEARNER = {"student": "lean:fcn4", "classes": ["person"], "training.views_per_frame": 80}
WAITING, EACH = 10_000, 5  # boxes, and those of one frame


class _Labelled(Source):
    """Only the frames for which the teacher's passes are cached."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.path, source.total)
        self.wanted, self._source = source.wanted[:: STRIDES[CLIP][1]], source

    def _all_frames(self) -> Iterator[Frame]:
        return iter(self._source)


def fault(bench: Bench) -> dict[str, Any]:
    """A replay under a teacher that calls a sign a person; then answers, and no new frames.
    The student's latest version is scored, since version 0 never had the fault."""
    seen, true = known_passes(bench, CLIP, "learn"), truth(bench.data, CLIP)
    source = _Labelled(open_clip(bench.data, CLIP, DATA_SETS[CLIP].learn))
    positions, vote = {frame.stamp: frame.position for frame in source}, BoxVoter.vote

    def faulty(voter: BoxVoter, scene: Any, proposals: list[Box]) -> Any:
        passes = [[*boxes, SIGN] for boxes in seen[positions[scene.time]]]
        with mock.patch.object(BoxVoter, "passes", return_value=passes):
            return vote(voter, scene, proposals)

    settings, workdir = build_settings(bench.values | LEARNER), Workdir(bench.fresh("fault"))

    def replay(after: int) -> dict[str, Any]:
        with closing(Replay(settings, workdir)) as run, mock.patch.object(BoxVoter, "vote", faulty):
            run.play(source, CLIP, after)
            serving, latest = run.server.state.version, run.trainer.store.numbers()[-1]
        predictor = stored_predictor(workdir, latest, settings)[1]
        frames = scored_frames(bench, CLIP, "clean")
        found = {at: predictor.detect(i, settings.threshold) for at, i in frames}
        on_sign = [class_iou([SIGN], boxes).max(initial=0) > 0.3 for boxes in found.values()]
        people = Curve.of(found, true).above(0)["recovered"]
        return {"serves": serving == latest, "sign": np.mean(on_sign), "people": people}

    before, session, asked_at = replay(0), ReviewSession(workdir), None
    for number in range(1, ANSWERS + 1):
        question = session.question(session.state("margin")["question"]["id"])
        boxes = true[question.labels.id.sequence]
        overlap = class_iou([question.box], boxes)[0]
        if overlap.max(initial=0) < 0.3:
            session.answer(question, None)
        elif (nearest := boxes[overlap.argmax()]) in positives(boxes):
            session.answer(question, "person", nearest.xyxy if overlap.max() < 0.5 else None)
        else:
            session.skip(question)
        if not asked_at and class_iou([question.box], [SIGN])[0, 0] > 0.9:
            asked_at = number
    return {"before": before, "after": replay(source.total), "asked at": asked_at}


def page(bench: Bench) -> dict[str, float]:
    """From the key to the next frame on the screen, in Chromium."""
    workdir, rng = Workdir(bench.fresh("page")), np.random.default_rng(0)
    workdir.claim(workdir.augmenter).release()
    store = FrameStore(workdir.training_frames, np.inf, np.inf)
    jpegs = [to_jpeg(frame.decode()) for frame in open_clip(bench.data, CLIP, slice(50))]
    for index in range(WAITING // EACH):
        boxes = [
            Box("person", (x, y, x + 30, y + 80), rng.uniform(0.3, 1), index * EACH + number)
            for number, (x, y) in enumerate(rng.uniform(0, 490, (EACH, 2)).tolist(), 1)
        ]
        labels = Labels(SampleId("", "camera", "", index + 1), "train", "", boxes)
        store.add(LabelledFrame(labels, jpegs[index % len(jpegs)]))

    start = time.perf_counter()
    server, address = open_server(workdir, 0)
    opening = time.perf_counter() - start
    threading.Thread(target=server.serve_forever, daemon=True).start()
    timed = """key => new Promise(done => {
        const start = performance.now(), end = () => done(performance.now() - start);
        document.addEventListener("settled", () => requestAnimationFrame(end), {once: true});
        document.dispatchEvent(new KeyboardEvent("keydown", {key}));
    })"""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.goto(address)
        tab.get_by_text(f"{WAITING:,} left").wait_for()
        time.sleep(1)
        seconds = []
        for key in "yn" * 50:  # for long enough to meet several of the server's refreshes
            seconds.append(tab.evaluate(timed, key) / 1000)
            time.sleep(0.15)
        tab.get_by_text(f"{WAITING - len(seconds):,} left").wait_for()
    return percentiles(seconds) | {"opening": opening}
