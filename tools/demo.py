"""Runs the real nodes on the sample clip until versions are promoted, then shows what changed."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from PIL import Image

from slap_ros.core.decoding import read_image
from slap_ros.detection.stored_settings import stored_settings
from slap_ros.storage import journal
from slap_ros.storage.detector_state import ServingState
from slap_ros.storage.frames import read_labels, stored_frames
from slap_ros.storage.trainer_state import decision_log
from slap_ros.storage.workdir import Workdir

ROOT = Path(__file__).parent.parent
OUTPUT = ROOT / "demo"
ENOUGH, PATIENCE = 270, 20 * 60  # seconds, with one promotion and with none


def run_nodes(workdir: Workdir) -> None:
    arguments = {
        "source": ROOT / "sample" / "vtest.mp4",
        "loop": "true",
        "config": ROOT / "config" / "demo.yaml",
        "workdir": workdir.root,
    }
    defaults = {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_DOMAIN_ID": str(1 + os.getpid() % 100),
        "RCUTILS_CONSOLE_OUTPUT_FORMAT": "{name}: {message}",
    }
    words = [f"{name}:={value}" for name, value in arguments.items()]
    command = [sys.executable, "-m", "slap_ros", "launch", *words]
    start = time.monotonic()
    with subprocess.Popen(command, env=defaults | os.environ) as nodes:
        try:
            while nodes.poll() is None and time.monotonic() < start + PATIENCE:
                # The first version comes after a few steps, so give a second one its chance.
                promotions = len(ServingState.read(workdir).served) - 1
                if promotions >= (2 if time.monotonic() < start + ENOUGH else 1):
                    break
                time.sleep(1)
        finally:
            nodes.send_signal(signal.SIGINT)


def save_picture(workdir: Workdir) -> Path:
    from slap_ros.detection.stored_versions import stored_predictor
    from slap_ros.reporting.pictures import before_and_after

    (_, zero), (version, serving) = stored_predictor(workdir, 0), stored_predictor(workdir)
    held_out = read_labels(workdir.held_out_frames)
    busiest = read_image(max(held_out, key=lambda path: len(held_out[path].boxes)))
    threshold = stored_settings(workdir).threshold
    path = OUTPUT / "before_after.jpg"
    Image.fromarray(before_and_after(busiest, zero, serving, version, threshold)).save(
        path, quality=88
    )
    return path


def main() -> int:
    if Workdir(OUTPUT / "work").exists:
        shutil.rmtree(OUTPUT / "work")
    workdir, start = Workdir(OUTPUT / "work"), time.monotonic()
    run_nodes(workdir)
    seconds, version = time.monotonic() - start, ServingState.read(workdir).version
    if not version:
        print("\nNo version was promoted. The log above says why.")
        return 1
    decision = next(d for d in journal.read(decision_log(workdir)) if d["version"] == version)
    before, after = (decision["scores"][str(number)] for number in (0, version))
    print(
        f"\nVersion {version} serves after {seconds:.0f} s, {decision['step']} steps "
        f"and {len(stored_frames(workdir))} labelled frames.\n"
        "Agreement with the teacher on validation frames, in points of 100:"
    )
    for view in before:
        print(f"  {view:9}{before[view]:5.1f} -> {after[view]:.1f}")
    print(f"Before and after, on the busiest validation frame: {save_picture(workdir)}")
    print("Next: . tools/activate && slap models --workdir demo/work")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
