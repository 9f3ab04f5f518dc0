"""What learning gains, what it forgets, and whether the gate holds. See docs/benchmarks.md."""

import sys
from collections import Counter
from collections.abc import Iterator

import numpy as np
from support import accuracy_trials
from support.accuracy_trials import NIGHT
from support.runner import Bench, Job, Results, Row, arguments, open_bench, report
from support.scoring import with_interval

from slap_ros.core.text import table

PARTS = {
    "mall": ("mall at 448", "mall at 448, no effects"),
    "small": ("mall at 320", "campus at 224"),
    "drone": ("drone",),
    "fog": ("fog",),
    "models": ("YOLO26n on mall", "DETR on mall"),
    "damaged": (),
    "stream": (),
    "live": (),
}
PLAIN = "mall at 448, no effects"
LEAST_AP = {
    "mall at 448": {"clean": 60, "hard": 55},
    "mall at 320": {"clean": 58, "hard": 51},
    "campus at 224": {"clean": 40, "hard": 32},
    "drone": {"clean": 30},
}
LEAST_GAIN = {"mall at 448": {NIGHT: 3, "fog": 0}, "fog": {"clean": 3}}
EFFECTS_GAIN, COCO_LOSS, SPREAD, MINUTES, LIVE_MINUTES = 3, 1, 1.5, 10, 3


def seeds_of(title: str, seeds: int) -> range:
    return range(1 if title in PARTS["models"] else seeds)


def jobs(parts: list[str], seeds: int) -> Iterator[Job]:
    """One seed of everything first."""
    titles = [title for part in parts for title in PARTS[part]]
    yield from (("frozen", title) for title in titles if title != PLAIN)
    for seed in range(seeds):
        yield from (("learn", title, seed) for title in titles if seed in seeds_of(title, seeds))
        if seed == 0:
            yield from [("long_stream",)] * ("stream" in parts)
            yield from [("damaged",)] * ("damaged" in parts)


def case_rows(results: Results, title: str, seeds: int) -> Iterator[Row]:
    runs = [results("learn", title, seed) for seed in seeds_of(title, seeds)]
    if title == PLAIN:
        with_effects = [results("learn", PARTS["mall"][0], seed)["hard"] for seed in range(seeds)]
        gain = np.mean(with_effects, 0) - np.mean([one["hard"] for one in runs], 0)
        met = bool(gain[0] >= EFFECTS_GAIN)
        yield "mall at 448: hard, over no effects", with_interval(gain), f"+{EFFECTS_GAIN}", met
        return
    before = results("frozen", title)
    for name in before:
        after = np.mean([one[name] for one in runs], 0)
        gain = after - before[name]
        measured = f"{before[name][0]:.1f} to {after[0]:.1f}: {with_interval(gain)}"
        yield f"{title}: {name}", measured, *_target(title, name, after[0], gain[0])

    each = [one["clean"][0] for one in runs]
    steady = min(each) >= before["clean"][0] and np.ptp(each) <= SPREAD
    listed = ", ".join(f"{ap:.1f}" for ap in each)
    yield f"{title}: clean, each seed", listed, f"no loss; within {SPREAD}", bool(steady)
    minutes = max(one["seconds"] for one in runs) / 60
    yield f"{title}: minutes, slowest", f"{minutes:.1f}", str(MINUTES), minutes <= MINUTES


def _target(title: str, name: str, ap: float, gain: float) -> tuple[str, bool | None]:
    if (least := LEAST_AP.get(title, {}).get(name)) is not None:
        return str(least), bool(ap >= least)
    least_gain = -COCO_LOSS if name == "coco" else LEAST_GAIN.get(title, {}).get(name)
    return ("", None) if least_gain is None else (f"{least_gain:+}", bool(gain >= least_gain))


def decisions_table(results: Results, titles: list[str], seeds: int) -> str:
    """How often each of the gate's mechanisms acted."""
    rows = []
    for title in titles:
        runs = [results("learn", title, seed) for seed in seeds_of(title, seeds)]
        decisions = [one for run in runs for one in run["decisions"] if one["version"]]
        refusals = Counter(
            _check(one["reason"]) for one in decisions if one["outcome"] == "refused"
        )
        served = (sum(bool(run[key]) for run in runs) for key in ("int8", "score_shifts"))
        listed = "; ".join(f"{check}: {count}" for check, count in refusals.items())
        rows.append([title, len(runs), *served, len(decisions), listed])
    return table(
        ["", "Runs", "Served in INT8", "With a score shift", "Candidates", "Refused"], rows
    )


def _check(reason: str) -> str:
    checks = (
        "collapsed",
        "lost",
        "misses",
        "false positives",
        "clean frames",
        "recent frames",
    )
    return next((check for check in checks if check in reason), "agreement")


def damaged_rows(results: Results) -> Iterator[Row]:
    for name, (outcome, reason, change) in results("damaged").items():
        true = f"; true AP {with_interval(np.array(change))}" if change else ""
        yield name, f"{outcome}: {reason}{true}", "refused", outcome == "refused"


def stream_rows(results: Results) -> Iterator[Row]:
    for title, one in results("long_stream").items():
        name = f"stream: {title}, version {one['version']}"
        if "serving" not in one:
            text = f"{one['detections']} detections; {one['learnt']} frames stored or steps taken"
            yield name, text, "none", not (one["detections"] or one["learnt"])
            continue
        gain = np.subtract(one["serving"], one["zero"])
        if "coco" in title:
            yield name, with_interval(gain), f"{-COCO_LOSS}", bool(gain[0] >= -COCO_LOSS)
        else:
            yield (
                name,
                with_interval(gain),
                "no clear loss",
                bool(np.percentile(gain[1:], 97.5) >= 0),
            )


def live_rows(bench: Bench) -> Iterator[Row]:
    from support import promotion  # which needs ROS

    bench.run(promotion, [("first_promotion",)])
    minutes = bench.result("first_promotion")["seconds"] / 60
    yield (
        "live: minutes to a promotion",
        f"{minutes:.1f}",
        str(LIVE_MINUTES),
        minutes <= LIVE_MINUTES,
    )


def main() -> int:
    parser = arguments("accuracy", __doc__, PARTS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="trials at once, on one thread each")
    args = parser.parse_args()
    bench = open_bench(args)
    bench.run(accuracy_trials, jobs(args.parts, args.seeds), args.jobs, threads=int(args.jobs > 1))

    titles = [title for part in args.parts for title in PARTS[part]]
    rows = [row for title in titles for row in case_rows(bench.result, title, args.seeds)]
    rows += damaged_rows(bench.result) if "damaged" in args.parts else ()
    rows += stream_rows(bench.result) if "stream" in args.parts else ()
    rows += live_rows(bench) if "live" in args.parts else ()
    if titles:
        print(decisions_table(bench.result, titles, args.seeds), end="\n\n")
    return report(rows, args.check)


if __name__ == "__main__":
    sys.exit(main())
