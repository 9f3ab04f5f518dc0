import shutil

import hypothesis
import pytest
import toy

from slap_ros.cli import main
from slap_ros.models.settings import build_settings
from slap_ros.replay.run import ReplayRequest, run_replay
from slap_ros.storage.workdir import Workdir

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Learner nodes run at idle priority, so tests with nodes need the processor to themselves."""
    for item in items:
        if "rig" in item.fixturenames:
            item.add_marker("nodes")


@pytest.fixture(scope="session")
def toy_values(tmp_path_factory):
    weights = tmp_path_factory.mktemp("toy") / "toy.pt"
    toy.pretrain(weights)
    return toy.settings(weights)


@pytest.fixture
def settings_with(toy_values):
    return lambda changes=(): build_settings(toy_values | dict(changes))


@pytest.fixture
def workdir(tmp_path):
    return Workdir(tmp_path / "work")


@pytest.fixture
def rig(tmp_path, toy_values):
    from ros import Rig

    rig = Rig(tmp_path, toy_values)
    yield rig
    rig.close()


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return toy.write_frames(tmp_path_factory.mktemp("clip"), range(130))


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, toy_values, clip):
    """A work folder in which the toy has learnt from the first 100 frames. Do not change it."""
    folder = tmp_path_factory.mktemp("finished") / "work"
    run_replay(ReplayRequest([clip], frames=slice(0, 100)), folder, toy_values)
    return Workdir(folder)


@pytest.fixture
def learnt(finished_run, tmp_path):
    """A test's own copy of the finished run."""
    return Workdir(shutil.copytree(finished_run.root, tmp_path / "learnt"))


@pytest.fixture
def slap(capsys):
    def run(command, workdir, *words, status=0):
        capsys.readouterr()
        assert main([command, "--workdir", str(workdir.root), *map(str, words)]) == status
        return "".join(capsys.readouterr())

    return run
