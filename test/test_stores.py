import errno
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import toy
from frames import labelled

from slap_ros import SlapError
from slap_ros.cli import main
from slap_ros.core.messages import SampleId
from slap_ros.detection.serving import ModelServer
from slap_ros.replay.run import ReplayRequest, run_replay
from slap_ros.storage import journal
from slap_ros.storage import versions as store_module
from slap_ros.storage.detector_state import ServingState, pin_request, serving_log
from slap_ros.storage.files import write_json
from slap_ros.storage.frames import FrameStore
from slap_ros.storage.versions import ModelStore, VersionError
from slap_ros.storage.workdir import MARKER, Workdir


def spoil(stage_folder, number, name="weights.safetensors"):
    path = stage_folder / "versions" / f"{number:06d}" / name
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.fixture
def serve(settings_with):
    return lambda workdir, trainer: ModelServer(
        settings_with(), workdir, ModelStore(trainer).read_chunk
    )


def test_a_broken_transfer_goes_on_from_where_it_stopped(finished_run, tmp_path, monkeypatch):
    def read(number, name, offset):
        offsets.append(offset)
        if len(offsets) == 6:
            raise VersionError("The link is down.")
        return theirs.read_chunk(number, name, offset)

    monkeypatch.setattr(store_module, "CHUNK", 5000)
    theirs, ours, offsets = ModelStore(finished_run.trainer), ModelStore(tmp_path), []
    with pytest.raises(VersionError, match="down"):
        ours.fetch(1, read)
    assert ours.numbers() == []
    ours.sweep()  # as at a restart
    assert ours.fetch(1, read).manifest == theirs.manifest(1)
    assert offsets[5:8] == [20_000, 0, 20_000]  # the manifest is read again, and nothing else


def test_a_version_crosses_in_chunks_and_a_garbled_transfer_leaves_nothing(
    finished_run, tmp_path, monkeypatch
):
    monkeypatch.setattr(store_module, "CHUNK", 4000)
    theirs, ours = ModelStore(finished_run.trainer), ModelStore(tmp_path)
    with pytest.raises(VersionError, match="checksum"):
        ours.fetch(1, lambda n, name, at: theirs.read_chunk(n, name, at) if at < 5000 else b"")
    assert list((tmp_path / "versions").iterdir()) == []
    assert ours.fetch(1, theirs.read_chunk).manifest == theirs.manifest(1)


def test_a_file_name_from_the_wire_is_never_a_path(finished_run):
    for name in ("../../state.json", str(finished_run.root / MARKER)):
        with pytest.raises(VersionError, match="has no file"):
            ModelStore(finished_run.trainer).read_chunk(1, name, 0)


@pytest.mark.parametrize("name", ["weights.safetensors", "manifest"])
def test_a_corrupt_version_is_refused_and_the_old_one_serves(serve, workdir, learnt, name):
    spoil(learnt.trainer, 2, name)
    server = serve(workdir, learnt.trainer)
    assert server.update(1)[0]
    success, message = server.update(2)
    assert not success
    assert "corrupt" in message
    assert server.current.manifest.version == ServingState.read(workdir).version == 1
    assert server.current.predictor.detect(toy.scene(0)[0])
    assert journal.read(serving_log(workdir))[-1]["event"] == "refused"


def test_after_a_power_cut_the_last_good_version_serves(serve, learnt):
    latest, earlier, *_ = ServingState.read(learnt).served
    spoil(learnt.detector, latest)
    spoil(learnt.detector, 0)
    (learnt.detector / "versions" / ".draft1").mkdir()
    with serving_log(learnt).open("a") as log:
        log.write('\n{"torn": ')
    server = serve(learnt, learnt.trainer)
    assert server.current.manifest.version == earlier
    assert journal.read(serving_log(learnt))[-1]["version"] == earlier
    assert not (learnt.detector / "versions" / ".draft1").exists()
    assert server.update(0)[0]
    assert server.update(latest)[0]  # fetched afresh


def test_a_full_disk_does_not_keep_the_detector_from_starting(serve, learnt, monkeypatch, caplog):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert serve(learnt, learnt.trainer).current.predictor.detect(toy.scene(0)[0])
    assert "No space left" in caplog.text


def test_a_pin_outranks_the_gate_and_survives_a_restart(serve, learnt, capsys):
    models, best = ["models", "--workdir", str(learnt.root)], ServingState.read(learnt).version
    assert main([*models, "--use", "1"]) == 0
    server = serve(learnt, learnt.trainer)
    server.want(2)
    assert server.current.manifest.version == 1
    server.close()

    assert main([*models, "--use", "77"]) == 2
    assert main(models) == 0
    output = capsys.readouterr()
    assert "Version 77 is unknown" in output.err
    assert "serving, pinned" in output.out
    assert main([*models, "--use", "auto"]) == 0
    assert ServingState.read(learnt).version == 2 != best


def test_with_manual_promotion_only_a_person_changes_the_version(toy_values, workdir, clip):
    run_replay(
        ReplayRequest([clip], frames=slice(0, 45)), workdir.root, toy_values | {"promote": "manual"}
    )
    assert ServingState.read(workdir).version == 0
    passed = ModelStore(workdir.trainer).numbers()[-1]
    for choice in (str(passed), "auto"):
        assert main(["models", "--workdir", str(workdir.root), "--use", choice]) == 0
        assert ServingState.read(workdir).version == passed > 0


def test_junk_in_the_inbox_does_not_stop_the_detector(serve, learnt, caplog):
    learnt.inbox.mkdir()
    pin_request(learnt).write_text("use 3")
    serve(learnt, learnt.trainer).poll()
    assert "Dropping" in caplog.text
    assert not pin_request(learnt).exists()


def test_pruning_spares_version_0_and_those_in_use(learnt):
    store = ModelStore(learnt.trainer)
    *_, newest = store.numbers()
    store.prune(keep=1, spare={1})
    assert store.numbers() == [0, 1, newest] != ModelStore(learnt.detector).numbers()


def test_a_version_without_the_robots_artefact_is_converted(learnt, settings_with):
    image, found = toy.scene(0)[0], []
    for engine in ("torch", "openvino"):
        server = ModelServer(settings_with({"engine": engine}), learnt, None)
        found.append([box.xyxy for box in server.current.predictor.detect(image, 0.5)])
        server.close()
    assert len(found[0]) == 3
    assert np.allclose(sorted(found[0]), sorted(found[1]), atol=1)


def test_a_work_folder_is_private_locked_per_stage_and_versioned(workdir):
    held = workdir.claim(workdir.trainer)
    assert workdir.root.stat().st_mode & 0o777 == 0o700
    with pytest.raises(SlapError, match="Another trainer"):
        workdir.claim(workdir.trainer)
    workdir.claim(workdir.detector)
    held.release()
    write_json(workdir.root / MARKER, {"format": 99})
    with pytest.raises(SlapError, match="format 99"):
        Workdir(workdir.root)


def test_the_frame_store_revises_by_id_and_reopens_in_order(tmp_path):
    store = FrameStore(tmp_path, 10, 10)
    frames = [labelled(index) for index in (5, 3, 9)]
    assert [store.add(frame) for frame in frames] == [True] * 3
    frames[0] = replace(frames[0], labels=replace(frames[0].labels, boxes=[]))
    assert not store.add(frames[0])
    assert list(FrameStore(tmp_path, 10, 10).labels.values()) == [one.labels for one in frames]


def test_the_frame_store_keeps_to_its_bytes_and_drops_what_is_damaged(tmp_path):
    store = FrameStore(tmp_path, 100, 0.05)
    for index in range(20):
        store.add(labelled(index))
    images = sorted(tmp_path.glob("*.jpg"))
    assert 30_000 < sum(path.stat().st_size for path in images) <= 50_000
    images[0].write_bytes(b"")
    images[1].with_suffix(".json").write_text("{")
    shutil.copy(images[2], tmp_path / f"0000000000-{0:020d}.jpg")
    store = FrameStore(tmp_path, 100, 0.05)
    assert store.image(next(iter(store.labels))) is None
    assert sorted(tmp_path.glob("*.jpg")) == images[2:]


def test_a_sample_id_stays_text_in_a_path(tmp_path):
    frame = labelled(0)
    odd = replace(frame, labels=replace(frame.labels, id=SampleId("../..", "/x", "\0", 1)))
    FrameStore(tmp_path / "store", 10, 10).add(odd)
    assert {path.parent.name for path in tmp_path.rglob("*.*")} == {"store"}
