"""Our speed against the peers', in one run. See docs/benchmarks.md."""

import sys
from collections.abc import Iterator
from itertools import product

import numpy as np
from support import peer_trials, speed_trials
from support.peer_trials import CLIPS, EXPORTS, NANOS, OURS, PREDICT, SAME_SIZE
from support.runner import Bench, Results, Row, arguments, open_bench, report
from support.scoring import with_interval

from slap_ros.core.text import table

LEAN, DEFAULT = ("learn", "campus", "lean"), ("learn", "campus", "default")
TRANSPORTS = ("plain Fast DDS", "our profile")
AS_ACCURATE = 1  # AP that a peer may be below us, clean and hard


def measure_yolo(bench: Bench) -> None:
    bench.run(peer_trials, [("export", m, bits) for m in NANOS for bits in (32, 8)], 2, threads=1)
    scored = product(["accuracy"], CLIPS, NANOS, (OURS, *EXPORTS))
    bench.run(peer_trials, scored, at_once=2, threads=1)
    bench.run(peer_trials, [("times", clip) for clip in CLIPS])


def yolo(results: Results) -> Iterator[Row]:
    for clip in CLIPS:
        ms = {name: one["p50"] for name, one in results("times", clip).items()}
        ap = {
            f"{model}, {way}": np.array(results("accuracy", clip, model, way))
            for model, way in product(NANOS, (OURS, *EXPORTS))
        }
        rows = [[n, f"{ms[n]:.1f}", *(f"{one:.1f}" for one in ap.get(n, ()))] for n in ms]
        print(table([clip, "Median, ms", "AP", "Hard AP"], rows), end="\n\n")
        for model in NANOS:
            ours = f"{model}, {OURS}"
            cost = ms[ours] / ms[f"{model}, {SAME_SIZE}"]
            yield f"{clip}: {ours}, time over its export's", f"{cost:.2f}x", "1.05x", cost <= 1.05
            speed = ms[f"{model}, {PREDICT}"] / ms[ours]
            yield f"{clip}: {ours}, speed over {PREDICT}", f"{speed:.2f}x", "", None
            rivals = [n for n in ap if OURS not in n and all(ap[n] >= ap[ours] - AS_ACCURATE)]
            peer = min(rivals, key=ms.__getitem__)
            speed = ms[peer] / ms[ours]
            yield f"{clip}: {ours}, speed over {peer}", f"{speed:.2f}x", "2x", speed >= 2


def detectors(results: Results) -> Iterator[Row]:
    times, lean = results("detectors"), results(*LEAN)
    rows = [
        [name, *(f"{t[p]:.1f}" for p in ("p50", "p99")), t["runs"]] for name, t in times.items()
    ]
    print(
        table(["Image message to boxes, 640x480", "p50, ms", "p99, ms", "Runs"], rows), end="\n\n"
    )

    good = lean["ap"][0] >= 40 and lean["spec"].startswith("lean:")
    yield f"AP on campus, {lean['spec']}", with_interval(np.array(lean["ap"]), ".1f"), "40", good
    plain = times["plain transformers"]["p50"] / times["default model"]["p50"]
    yield "Default model against plain transformers", f"{plain:.2f}x", "4.5x", plain >= 4.5
    change = np.subtract(*(results("fidelity")[who] for who in ("ours", "plain")))
    yield "Its AP over plain transformers", with_interval(change), "-1", change[0] >= -1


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
    "yolo": (yolo, []),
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
    if "yolo" in args.parts:
        measure_yolo(bench)
    bench.run(speed_trials, [job for part in args.parts for job in PARTS[part][1]])
    rows = [row for part in args.parts for row in PARTS[part][0](bench.result)]
    return report(rows, args.check)


if __name__ == "__main__":
    sys.exit(main())
