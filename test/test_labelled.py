"""A user's labelled folders, as their tools save them."""

import json
import unicodedata

import numpy as np
import pytest
import toy
from PIL import Image

from slap_ros import SlapError
from slap_ros.replay.ground_truth import GroundTruth
from slap_ros.sources.datasets import read_labelled, read_labelled_for
from slap_ros.sources.opening import open_source

CONE = (48, 36, 144, 108)
LINE, YAML, NAMES = "1 .5 .5 .5 .5", "names: [person, cone]", "person\ncone\n"
IMAGE, JUNK = object(), "\x00\x05\x16\x07"
DECOMPOSED = unicodedata.normalize("NFD", "café")


def coco(*images, scale=1):
    """A cone on each image, which is a file name or a whole entry."""
    entries = [{"file_name": one} if isinstance(one, str) else one for one in images]
    entries = [{"id": number} | one for number, one in enumerate(entries, 1)]
    bbox = [side * scale for side in (48, 36, 96, 72)]
    annotations = [{"image_id": one["id"], "category_id": 3, "bbox": bbox} for one in entries]
    categories = [{"id": 3, "name": "cone"}]
    return json.dumps({"images": entries, "annotations": annotations, "categories": categories})


def sized(name, scale):
    return {"file_name": name, "width": toy.WIDTH * scale, "height": toy.HEIGHT * scale}


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is IMAGE:
            Image.fromarray(toy.scene(0)[0]).save(path)
        else:
            path.write_text(content, encoding="utf-8")
    return folder


def corners(folder):
    return [[(b.name, b.xyxy) for b in one.load()[1]] for one in read_labelled(folder)]


ULTRALYTICS = {"data.yaml": YAML, "images/a.png": IMAGE, "labels/a.txt": LINE}
ONE_CONE = {
    "Ultralytics": ULTRALYTICS,
    "Windows": ULTRALYTICS | {"labels/a.txt": "\ufeff1.0\t.5 .5  .5 .5\r\n\r\n"},
    "an outline": ULTRALYTICS | {"labels/a.txt": "1 .25 .3 .5 .25 .75 .75"},
    "keypoints": ULTRALYTICS
    | {"data.yaml": f"{YAML}\nkpt_shape: [2, 2]", "labels/a.txt": f"{LINE} .9 .9 .1 .1"},
    "a bad date": ULTRALYTICS | {"data.yaml": f"{YAML}\ncreated: 2026-13-45"},
    "Jupyter": ULTRALYTICS | {"images/.ipynb_checkpoints/a-checkpoint.png": IMAGE},
    "plots": ULTRALYTICS | {"labels.jpg": IMAGE, "runs/train/results.png": IMAGE},
    "an unlabelled split": ULTRALYTICS | {"test/images/b.png": IMAGE},
    "a misnamed label": ULTRALYTICS | {"images/b.png": IMAGE, "labels/b (1).txt": LINE},
    "capitals": {"Set.YML": YAML, "Images/b.png": IMAGE, "Labels/B.TXT": LINE},
    "LabelImg": {"labels/classes.txt": NAMES, "images/a.png": IMAGE, "labels/a.txt": LINE},
    "half done": {"classes.txt": NAMES, "a.png": IMAGE, "a.txt": LINE, "b.png": IMAGE},
    "CVAT": {
        "obj.names": NAMES,
        "train.txt": "data/a.png",
        "data/a.png": IMAGE,
        "data/a.txt": LINE,
    },
    "macOS": {"data.yaml": YAML, f"images/{DECOMPOSED}.png": IMAGE, "labels/café.txt": LINE}
    | {"._data.yaml": JUNK, "labels/._café.txt": JUNK, "__MACOSX/images/café.png": JUNK},
    "COCO": {"a.png": IMAGE, "labels.json": "\ufeff" + coco("D:\\set\\a.png"), "notes.json": "{}"},
    "COCO, macOS": {f"{DECOMPOSED}.png": IMAGE, "l.json": coco("café.png"), "._l.json": JUNK},
    "COCO, quoted": {"images/a b.png": IMAGE, "annotations/l.json": coco("/up/a%20b.png")},
    "COCO, scaled since": {"a.png": IMAGE, "l.json": coco(sized("a.png", 4), scale=4)},
    "COCO with a class list": {"a.png": IMAGE, "l.json": coco("a.png"), "classes.txt": NAMES},
}


@pytest.mark.parametrize("kind", ONE_CONE)
def test_a_folder_gives_the_same_label_however_it_was_saved(tmp_path, kind):
    assert corners(write(tmp_path, ONE_CONE[kind])) == [[("cone", CONE)]]


@pytest.mark.parametrize("labels", ["{}/_annotations.coco.json", "annotations/instances_{}.json"])
def test_each_split_has_its_own_coco_file_and_may_repeat_a_name(tmp_path, labels):
    for split, scale in (("train", 1), ("valid", 0.5)):
        write(tmp_path, {f"{split}/a.png": IMAGE, labels.format(split): coco("a.png", scale=scale)})
    found = {one.path.parent.name: one.boxes[0].xyxy for one in read_labelled(tmp_path)}
    assert found == {"train": CONE, "valid": (24, 18, 72, 54)}


def test_an_image_among_labelled_ones_with_no_label_file_is_background(tmp_path):
    assert corners(write(tmp_path, ULTRALYTICS | {"images/b.png": IMAGE})) == [[("cone", CONE)], []]


def test_linked_folders_are_followed_but_not_in_a_circle(tmp_path):
    write(tmp_path, {"photos/a.png": IMAGE, "set/data.yaml": YAML, "set/labels/a.txt": LINE})
    (tmp_path / "set/images").symlink_to(tmp_path / "photos")
    (tmp_path / "set/again").symlink_to(tmp_path / "set")
    assert corners(tmp_path / "set") == [[("cone", CONE)]]


def test_a_photo_is_labelled_as_it_is_shown_when_its_header_turns_it(tmp_path):
    header = Image.Exif()
    header[0x0112] = 6
    Image.fromarray(np.rot90(toy.scene(0)[0])).save(tmp_path / "a.jpg", exif=header)
    image, boxes = read_labelled(write(tmp_path, {"l.json": coco(sized("a.jpg", 1))}))[0].load()
    assert (image.shape[:2], boxes[0].xyxy) == ((toy.HEIGHT, toy.WIDTH), CONE)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        *(
            (ULTRALYTICS | {"labels/a.txt": f"{LINE}\n{line}"}, r"a\.txt, line 2")
            for line in ("0 48 36 96 72", "0 0,5 0,5 0,5 0,5", "4 .5 .5 .5 .5", "0 .5", f"{LINE} 1")
        ),
        (ULTRALYTICS | {"other.yaml": "names: [cone, person]"}, "different classes"),
        ({"a.png": IMAGE, "l.json": coco("a.png"), "m.json": coco("a.png")}, "labelled twice"),
        ({"x/a.png": IMAGE, "y/a.png": IMAGE, "l.json": coco("a.png")}, "2 images match"),
        ({"a.png": IMAGE, "l.json": coco(sized("a.png", 1) | {"width": 99})}, "cropped or turned"),
        ({"a.png": IMAGE, "a.txt": LINE}, "no image with labels"),
    ],
)
def test_a_folder_that_is_wrong_or_ambiguous_says_why(tmp_path, files, message):
    with pytest.raises(SlapError, match=message):
        read_labelled(write(tmp_path, files))


def test_labels_of_a_class_that_is_not_detected_are_named(tmp_path, caplog):
    write(tmp_path, ULTRALYTICS | {"labels/a.txt": f"{LINE}\n{LINE}\n0 .1 .1 .1 .1"})
    read_labelled_for(str(tmp_path), ["Person", "cone"])
    assert not caplog.text
    read_labelled_for(str(tmp_path), ["person"])
    assert "count as background: 'cone' (2)." in caplog.text


@pytest.mark.parametrize(
    ("kind", "images", "positions"),
    [
        ("folder", [sized("7.png", 2), sized("shots/2.png", 2)], [8, 3]),
        ("video", [sized("", 2) | {"id": 4}], [4]),
        ("video", [sized("frame_000000.PNG", 2), sized("frame_000005.PNG", 2)], [1, 6]),
        ("video", [sized("000003.jpg", 2) | {"id": 3}], [3]),
        ("video", [sized("1700000000.jpg", 2) | {"id": 3}], [3]),
    ],
)
def test_labels_to_score_on_find_their_frames_and_size(tmp_path, kind, images, positions):
    source = open_source(
        (toy.write_frames if kind == "folder" else toy.write_video)(tmp_path / "c", range(9))
    )
    write(tmp_path, {"l.json": coco(*images, scale=2)})
    boxes = GroundTruth.read(tmp_path / "l.json", source, []).boxes
    assert {at: one[0].xyxy for at, one in boxes.items()} == dict.fromkeys(positions, CONE)


def test_frame_numbers_that_may_count_from_0_or_from_1_are_refused(tmp_path):
    write(tmp_path, {"l.json": coco("frame_3.png", "frame_6.png")})
    with pytest.raises(SlapError, match="from 0 or from 1"):
        GroundTruth.read(
            tmp_path / "l.json", open_source(toy.write_video(tmp_path / "c", range(9))), []
        )
