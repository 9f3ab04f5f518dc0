"""Our speed against the peers', in one run. See docs/benchmarks.md."""

import sys
from collections.abc import Iterator

import numpy as np
from support import speed_trials
from support.peers import NANOS
from support.runner import Results, Row, arguments, open_bench, report
from support.scoring import with_interval

from slap_ros.core.text import table

LEAN, DEFAULT = ("learn", "campus", "lean"), ("learn", "campus", "default")
TRANSPORTS = ("plain Fast DDS", "our profile")


def detectors(results: Results) -> Iterator[Row]:
    times, lean = results("detectors"), results(*LEAN)
    rows = [
        [name, *(f"{t[p]:.1f}" for p in ("p50", "p99")), t["runs"]] for name, t in times.items()
    ]
    print(
        table(["Image message to boxes, 640x480", "p50, ms", "p99, ms", "Runs"], rows), end="\n\n"
    )

    def ratio(theirs: str, ours: str) -> float:
        return float(times[theirs]["p50"] / times[ours]["p50"])

    fastest = min(ratio(f"{name}, OpenVINO INT8", "lean student") for name in NANOS)
    yield "Lean student against the fastest export", f"{fastest:.2f}x", "2x", fastest >= 2
    good = lean["ap"][0] >= 40 and lean["spec"].startswith("lean:")
    yield f"AP on campus, {lean['spec']}", with_interval(np.array(lean["ap"]), ".1f"), "40", good
    plain = ratio("plain transformers", "default model")
    yield "Default model against plain transformers", f"{plain:.2f}x", "4.5x", plain >= 4.5
    change = np.subtract(*(results("fidelity")[who] for who in ("ours", "plain")))
    yield "Its AP over plain transformers", with_interval(change), "-1", change[0] >= -1
    nano = ratio("yolo11n, as yolo_ros calls it", "default model")
    yield "Default model against YOLO11n in yolo_ros", f"{nano:.2f}x", "2x", nano >= 2


def topics(results: Results) -> Iterator[Row]:
    for transport in TRANSPORTS:
        figures = results("topics", transport)
        for size, most in (("640x480", 3), ("1080p", 8)):
            through, bare = (figures[size][way]["p50"] for way in ("topics", "bare"))
            measured = f"{through - bare:+.1f} ms ({through:.1f} against {bare:.1f})"
            title = f"Topics over the bare call, {size}, {transport}"
            yield title, measured, f"+{most} ms", through - bare <= most
    yield "Launch to first detection, lean", f"{figures['start']:.1f} s", "", None


def learning(results: Results) -> Iterator[Row]:
    on, off = (results("learning")[state] for state in ("true", "false"))
    ratio = on["p99"] / off["p99"]
    measured = f"{ratio:.2f}x ({on['p99']:.1f} ms against {off['p99']:.1f}; {on['steps']} steps)"
    yield "p99 while learning", measured, "1.25x", ratio <= 1.25 and on["steps"] > 0


def swaps(results: Results) -> Iterator[Row]:
    one = results("swaps")
    measured = f"{one['missed']} of {one['runs'] + one['missed']}, at {one['rate']:.1f} Hz"
    yield f"Frames missed over {speed_trials.SWAPS} swaps", measured, "0", not one["missed"]
    yield "One swap, default model", f"{one['swap']:.1f} s", "", None
    yield "Launch to first detection, default model", f"{one['start']:.1f} s", "", None


def batches(results: Results) -> Iterator[Row]:
    ours, theirs = (results("batches")[who]["p50"] / 20 for who in ("ours", "stock kornia"))
    measured = f"{theirs / ours:.2f}x ({ours:.0f} ms against {theirs:.0f})"
    yield "A batch of 8 against stock kornia", measured, "2x", theirs >= 2 * ours


def mall(results: Results) -> Iterator[Row]:
    one = results("learn", "mall", "lean")
    yield f"AP on mall, {one['spec']}", with_interval(np.array(one["ap"]), ".1f"), "", None


PARTS = {  # each with the jobs that it needs
    "detectors": (detectors, [LEAN, DEFAULT, ("fidelity",), ("detectors",)]),
    "topics": (topics, [LEAN, *(("topics", one) for one in TRANSPORTS)]),
    "learning": (learning, [LEAN, ("learning",)]),
    "swaps": (swaps, [DEFAULT, ("swaps",)]),
    "batches": (batches, [DEFAULT, ("batches",)]),
    "mall": (mall, [("learn", "mall", "lean")]),
}


def main() -> int:
    args = arguments("speed", __doc__, PARTS).parse_args()
    bench = open_bench(args)
    bench.run(speed_trials, [job for part in args.parts for job in PARTS[part][1]])
    rows = [row for part in args.parts for row in PARTS[part][0](bench.result)]
    return report(rows, args.check)


if __name__ == "__main__":
    sys.exit(main())
