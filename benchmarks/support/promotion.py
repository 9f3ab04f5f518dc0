"""How long a new user waits for the first promotion, through `slap launch`."""

import time
from contextlib import closing

from slap_ros.storage.detector_state import ServingState
from slap_ros.storage.workdir import Workdir
from support.accuracy_trials import YOLO, weights
from support.live import PATIENCE, Rig, wait_for
from support.runner import Bench
from support.scoring import source_path


def first_promotion(bench: Bench) -> dict[str, float]:
    """With nothing set but the model, from the launch on a new work folder."""
    (folder := bench.fresh("live").absolute()).mkdir(parents=True)
    source = source_path(bench.data, "mall").absolute()
    with closing(Rig(folder, bench.values, quiet=True)) as rig:
        start = time.monotonic()
        rig.launch(f"model:={weights(bench) / YOLO}", f"source:={source}", "loop:=true")
        workdir = Workdir(folder / "work")
        wait_for(lambda: time.sleep(0.5) or ServingState.read(workdir).version, PATIENCE)
        return {"seconds": time.monotonic() - start}
