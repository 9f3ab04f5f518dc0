"""The committee, its voters, and head-shoulder boxes."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
from families import SIZE, shape_model
from frames import sample
from hypothesis import given
from hypothesis import strategies as st

from slap_ros import SlapError
from slap_ros.cli import main
from slap_ros.core import head_shoulder
from slap_ros.core.association import class_iou
from slap_ros.core.boxes import Box, positives
from slap_ros.core.detections import Detections
from slap_ros.core.settings.parsing import read_config
from slap_ros.detection.stored_versions import stored_predictor
from slap_ros.labeling.linking import Linker
from slap_ros.labeling.teachers.committee import Committee
from slap_ros.labeling.teachers.factory import load_committee
from slap_ros.labeling.teachers.hog_voter import HogVoter
from slap_ros.labeling.teachers.motion_voter import MotionVoter
from slap_ros.labeling.teachers.patch_voter import PatchVoter
from slap_ros.labeling.teachers.rcnn_voter import RcnnVoter
from slap_ros.labeling.teachers.scene import GreyFrame, Scene
from slap_ros.labeling.teachers.track_voter import TrackVoter
from slap_ros.labeling.teachers.voting import Prediction, count_votes
from slap_ros.models.adapters.family import TeacherConfig
from slap_ros.models.registry import family_of
from slap_ros.models.settings import build_settings
from slap_ros.replay.run import ReplayRequest, run_replay
from slap_ros.sources.opening import open_source
from slap_ros.storage.frames import stored_frames
from slap_ros.storage.versions import ModelStore

ROOT = Path(__file__).parent.parent
WALKERS = [Box("person", (253, 218, 283, 308)), Box("person", (500, 157, 530, 233))]
GRASS = Box("person", (60, 380, 90, 470))


def at(x, score=1.0, name="person", **more):
    return Box(name, (x, 0, x + 20, 50), score, **more)


def prediction(voter, *boxes, can_see=lambda box: True, exact=True, **more):
    return Prediction(voter, list(boxes), 0.75, can_see, exact, **more)


@pytest.fixture(scope="module")
def street():
    """The first seconds of the sample clip, each frame with those around it."""
    source = open_source(ROOT / "sample" / "vtest.mp4", frames=slice(48))
    frames = [(frame.stamp, frame.decode()) for frame in source][::2]
    history = [GreyFrame.of(*frame) for frame in frames]
    return [Scene(image, time, history) for time, image in frames]


def test_all_agree_is_a_positive_some_is_ignored_and_none_is_background():
    both, one = count_votes([prediction("a", at(0), at(100)), prediction("b", at(2))], 0)
    assert (both.ignore, both.xyxy[0], both.votes, both.backers) == (False, 1, 2, ("a", "b"))
    assert (one.ignore, one.score, one.doubters) == (True, 0.5, ("b",))
    assert count_votes([prediction("a"), prediction("b", at(0, 0.2), exact=False)], 0) == []


def test_a_voter_abstains_on_what_it_cannot_see():
    blind = prediction("b", can_see=lambda box: box.name == "cone")
    person, cone = count_votes([prediction("a", at(0), at(100, name="cone")), blind], 0)
    assert (person.ignore, person.doubters, cone.ignore) == (False, (), True)


@given(st.lists(st.booleans(), min_size=1, max_size=6), st.integers(0, 6))
def test_a_box_is_a_positive_exactly_when_the_quorum_is_sure(sure, quorum):
    (label,) = count_votes(
        [prediction(str(n), at(0, 0.9 if s else 0.5)) for n, s in enumerate(sure)], quorum
    )
    assert label.ignore == (sum(sure) < min(quorum or len(sure), len(sure)))


def test_rough_voters_neither_move_a_detectors_box_nor_make_a_positive_alone():
    rough = [prediction(name, at(5), at(200), exact=False) for name in ("hog", "motion")]
    backed, alone = count_votes([prediction("model", at(0, 0.5)), *rough], 2)
    assert (backed.ignore, backed.xyxy[0], alone.ignore) == (False, 0, True)


def test_hog_backs_real_people_and_doubts_grass(street):
    voted = HogVoter("person", 1066).vote(street[0], [*WALKERS, GRASS])
    assert [box.score >= voted.sure_score for box in voted.boxes[:3]] == [True, True, False]
    assert not voted.can_see(Box("person", (300, 300, 306, 315)))
    alone = HogVoter("person", 1066).vote(street[0], [])
    assert class_iou(WALKERS[:1], alone.boxes).max() > 0.5


def test_motion_backs_what_moves_and_abstains_when_the_camera_does(street):
    voter = MotionVoter("motion", "person")
    backed = voter.vote(street[0], [*WALKERS, GRASS]).boxes
    assert list(class_iou([*WALKERS, GRASS], backed).max(1) > 0.99) == [True, True, False]
    panned = [GreyFrame(g.time, np.roll(g.grey, 9 * i, 1)) for i, g in enumerate(street[0].history)]
    assert voter.vote(replace(street[0], history=panned), WALKERS) is None


def test_tracks_carry_a_detectors_box_with_the_person_but_not_their_own(street):
    seeds = [replace(WALKERS[0], backers=("model",)), replace(GRASS, backers=("tracks",))]
    later = replace(street[3], last_labelled=(street[0].time, seeds))
    (carried,) = TrackVoter(frozenset({"model"})).vote(later, []).boxes
    moving = MotionVoter("motion", "person").vote(later, []).boxes
    assert class_iou([carried], moving).max() > 0.5 > class_iou([carried], WALKERS).max()


@pytest.mark.parametrize("fixed", [True, False])
def test_the_patch_verifier_learns_the_stream_and_then_doubts_a_box_on_nothing(fixed):
    voter, history = PatchVoter("patches", "person", 0), []
    for index in range(0, 120, 4):
        image, boxes = toy.scene(index)
        history.append(GreyFrame.of(index, image))
        scene = Scene(image, index, history[-24:] if fixed else ())
        first = voter.vote(scene, boxes)
        assert index or first is None
    empty = Box("person", (2, 40, 22, 60))
    voted = voter.vote(replace(scene, is_held_out=True), [*boxes, empty])
    assert [box.score >= voted.sure_score for box in voted.boxes] == [True, True, False]


def figure(x, y):
    """A person of 12 by 36 pixels, with a mask and keypoints."""
    mask = np.zeros((SIZE, SIZE), np.uint8)
    mask[y : y + 8, x + 3 : x + 9] = mask[y + 8 : y + 36, x : x + 12] = 1
    points = [(x + 6, y + 4, 1)] * 5 + [(x + 1, y + 9, 1), (x + 11, y + 9, 1)] + [(0, 0, 0)] * 10
    image = np.where(mask[..., None], np.uint8(toy.COLOURS["person"]), np.uint8(110))
    image[y : y + 8][mask[y : y + 8] > 0] = 250
    return image, Box("person", (x, y, x + 12, y + 36)), mask, np.float32(points)


@pytest.mark.parametrize("kind", ["mask", "keypoints"])
def test_an_r_cnn_that_has_learnt_a_toy_figure_votes_with_its_head(kind):
    torch.manual_seed(0)
    model, rng = shape_model(kind).train(), np.random.default_rng(0)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, 150)
    for _ in range(150):
        images, targets = [], []
        for image, box, mask, points in (figure(*rng.integers(0, (52, 28))) for _ in range(2)):
            images.append(torch.tensor(image).permute(2, 0, 1) / 255)
            parts = {"boxes": np.float32(box.xyxy), "labels": 1, "masks": mask, "keypoints": points}
            targets.append({name: torch.tensor(value)[None] for name, value in parts.items()})
        optimizer.zero_grad()
        sum(model(images, targets).values()).backward()
        optimizer.step()
        schedule.step()

    image, person, _, _ = figure(30, 14)
    voter = RcnnVoter(kind, model, {1: "person"}, TeacherConfig(SIZE))
    voted = voter.vote(Scene(image), [])
    body, head = Committee([voter], adds_head_shoulders=True).label(Scene(image))[:2]
    assert class_iou([body], [person])[0, 0] > 0.5
    own = head_shoulder.add_head_shoulders(voted.boxes, [voted.boxes])[1]
    assert head.xyxy == own.xyxy != head_shoulder.from_box(body).xyxy
    assert class_iou([head], [Box("head_shoulder", (30, 14, 42, 25))])[0, 0] > 0.4
    assert voted.can_see(person) == (kind == "mask")  # too small for a pose


def test_the_three_head_shoulder_rules_agree_on_an_upright_figure():
    _, person, mask, points = figure(20, 10)
    heads = [
        head_shoulder.from_keypoints(person, points[:, :2], points[:, 2] > 0),
        head_shoulder.from_mask(person, mask),
        head_shoulder.from_box(person),
    ]
    assert class_iou(heads, heads).min() > 0.45
    assert head_shoulder.from_keypoints(person, points[:, :2], np.arange(17) < 6) is None


def test_a_head_comes_from_keypoints_before_a_mask():
    _, person, mask, points = figure(20, 10)
    found = Detections.of([person])
    posed, masked = replace(found, keypoints=points[None]), replace(found, masks=mask[None])
    by_keypoints = head_shoulder.from_keypoints(person, points[:, :2], points[:, 2] > 0)
    labels = count_votes([prediction("keypoints", person), prediction("mask", person)], 0)
    for instances in ([posed, masked], [masked, posed]):
        _, head = head_shoulder.add_head_shoulders(labels, instances)
        assert (head.name, head.xyxy, head.votes) == ("head_shoulder", by_keypoints.xyxy, 2)
    assert head_shoulder.add_head_shoulders(labels, [masked])[1].xyxy != by_keypoints.xyxy


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"teachers": ["model", "motoin"]}, "Did you mean 'motion'"),
        ({"teachers": ["hog"], "classes": ["pallet"]}, "votes on 'person'"),
        ({"teachers": ["model", "tracks"], "labeling.quorum": 3}, "there are 2 voters"),
    ],
)
def test_a_committee_that_cannot_work_is_explained(settings_with, tmp_path, values, cause):
    with pytest.raises(SlapError, match=cause):
        load_committee(settings_with(values), tmp_path)


def test_labels_keep_a_track_in_place_or_with_the_detector_but_a_fixed_one_is_not_taken_over():
    linker = Linker()

    def link(index, *boxes):
        unlinked = [replace(box, track=0) for box in boxes]
        return [box.track for box in linker.link(unlinked, sample(index, detections=boxes))]

    first = link(0, at(0, track=1), at(100, track=2))
    assert link(1, at(0), at(140, track=2)) == link(2, at(0, track=1), at(180, track=2)) == first
    assert link(3, at(30, track=1))[0] not in first
    assert link(4, at(0)) == first[:1]


def test_the_preset_makes_a_tiny_head_shoulder_detector_and_reports_the_votes(
    toy_values, workdir, clip, tmp_path
):
    preset = read_config(ROOT / "config" / "head_shoulder.yaml")
    small = {"input_size": 128, "augmentation.crop": 0.5, "training.views_per_frame": 16}
    voters = {"teachers": ["model", "motion", "tracks"], "labeling.quorum": 1}
    values = preset | toy_values | small | voters | {"gate.every_steps": 1000}
    run_replay(ReplayRequest([clip], frames=slice(0, 70)), workdir.root, values)

    number = ModelStore(workdir.trainer).numbers()[-1]
    assert ModelStore(workdir.trainer).manifest(number).classes == {0: "head_shoulder"}
    image, boxes = toy.scene(300)
    heads = [head_shoulder.from_box(box) for box in boxes if box.name == "person"]
    assert (
        class_iou(heads, stored_predictor(workdir, number)[1].detect(image)[:2]).max(1).min() > 0.5
    )
    assert {b.name for b in stored_predictor(workdir, 0)[1].detect(image)} == {"head_shoulder"}

    backers = {b.backers for one in stored_frames(workdir).values() for b in positives(one.boxes)}
    assert ("model", "motion", "tracks") in backers
    assert "<th>motion</th>" in workdir.report.read_text()
    output = tmp_path / "boxes.json"
    main(["detect", str(clip), "--frames=-1:", f"--workdir={workdir.root}", f"--output={output}"])
    assert {one["category_id"] for one in json.loads(output.read_text())} == {3}


def test_the_preset_is_valid():
    assert family_of(
        build_settings(read_config(ROOT / "config" / "head_shoulder.yaml")).student
    ).from_scratch
