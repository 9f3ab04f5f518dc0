"""What learning gains, what it forgets, and whether the gate holds. See docs/benchmarks.md."""

import sys
from collections.abc import Iterator

import numpy as np
import trials
from resuming import Job, Results, arguments, conclude, open_bench
from scoring import with_interval

from slap_ros.table import table

PARTS = ("gain", "effects", "parts", "fog", "damaged", "stream")
SERVING_SIZE, TEACHER_SIZE = 448, 1066  # the references, whatever the settings
CLIPS = ("campus", "mall")
TARGETS = {  # the least, for each clip
    "Gap to the teacher closed, %": (85, 60),
    "Hard AP over version 0": (12, 7),
    "Hard AP over no effects": (4, 2),
    "AP change on coco": (-1, -1),
}
MINUTES = 10


def jobs(parts: list[str], seeds: range) -> Iterator[Job]:
    """The longest first, and the ablations last."""
    if "stream" in parts:
        yield ("long_stream",)
    if "damaged" in parts:
        yield ("damaged",)
    for clip in CLIPS if {"gain", "effects", "parts"} & set(parts) else ():
        yield from (("learn", clip, "default", seed) for seed in seeds)
        if "effects" in parts:
            yield from (("learn", clip, "no effects", seed) for seed in seeds)
        yield from (("reference", clip, SERVING_SIZE, one) for one in ("clean", "hard"))
        yield ("reference", clip, TEACHER_SIZE, "clean")
    if "fog" in parts:
        yield ("learn", "fog", "default", 0)
        yield from (("reference", "fog", size, "clean") for size in (SERVING_SIZE, TEACHER_SIZE))
    yield ("reference", "coco", SERVING_SIZE, "clean")
    if "parts" in parts:
        yield from (("learn", clip, variant, 0) for variant in trials.VARIANTS for clip in CLIPS)


def zero(results: Results, name: str, condition: str = "clean") -> np.ndarray:
    return np.array(results("reference", name, SERVING_SIZE, condition))


def gain_table(results: Results, seeds: range, effects: bool, missed: list[str]) -> str:
    rows: dict[str, list[str]] = {}
    for column, clip in enumerate(CLIPS):
        runs = [results("learn", clip, "default", seed) for seed in seeds]
        clean, hard, coco = (
            np.mean([r[key] for r in runs], 0) for key in ("clean", "hard", "coco")
        )
        before, teacher = (
            zero(results, clip),
            np.array(results("reference", clip, TEACHER_SIZE, "clean")),
        )
        figures = {
            "AP over version 0": clean - before,
            "Gap to the teacher closed, %": 100 * (clean - before) / (teacher - before),
            "Hard AP over version 0": hard - zero(results, clip, "hard"),
            "AP change on coco": coco - zero(results, "coco"),
        }
        if effects:
            plain = [results("learn", clip, "no effects", seed)["hard"] for seed in seeds]
            figures["Hard AP over no effects"] = hard - np.mean(plain, 0)
        minutes = max(one["seconds"] for one in runs) / 60
        cells = {
            "AP: version 0, serving, teacher": f"{before[0]:.1f}, {clean[0]:.1f}, {teacher[0]:.1f}",
            "AP of each seed": ", ".join(f"{one['clean'][0]:.1f}" for one in runs),
            "Hard AP: version 0, serving": f"{zero(results, clip, 'hard')[0]:.1f}, {hard[0]:.1f}",
            **{name: with_interval(figure) for name, figure in figures.items()},
            "Minutes, slowest replay": f"{minutes:.1f}",
        }
        for name in [name for name in TARGETS if name in figures]:
            cells[name] += f"; target {TARGETS[name][column]:+}"
            if figures[name][0] < TARGETS[name][column]:
                missed.append(f"{clip}: {name}")
        if minutes > MINUTES:
            missed.append(f"{clip}: minutes")
        for name, cell in cells.items():
            rows.setdefault(name, []).append(cell)
    return table(["", *CLIPS], [[name, *cells] for name, cells in rows.items()])


def parts_table(results: Results) -> str:
    def cell(clip: str, variant: str) -> str:
        one = results("learn", clip, variant, 0)
        forgot = one["coco"][0] - zero(results, "coco")[0]
        return f"{one['clean'][0]:.1f} / {one['hard'][0]:.1f} / {forgot:+.1f}"

    rows = [[variant, *(cell(clip, variant) for clip in CLIPS)] for variant in trials.VARIANTS]
    return table(["AP / hard AP / change on coco", *CLIPS], rows)


def fog_line(results: Results) -> str:
    one, before = results("learn", "fog", "default", 0), zero(results, "fog")
    teacher = results("reference", "fog", TEACHER_SIZE, "clean")[0]
    gain = with_interval(one["clean"] - before)
    return (
        f"Real fog: version 0 {before[0]:.1f} AP, serving (version {one['serving_version']}) "
        f"{one['clean'][0]:.1f}, teacher {teacher:.1f}; gain {gain}."
    )


def damaged_table(results: Results, missed: list[str]) -> str:
    rows = [[name, *verdict] for name, verdict in results("damaged").items()]
    missed += [f"promoted: {row[0]}" for row in rows if row[1] != "refused"]
    return table(["Damage", "Outcome", "Why"], rows)


def stream_table(results: Results, missed: list[str]) -> str:
    rows = []
    for title, one in results("long_stream").items():
        if "serving" in one:
            gain = np.subtract(one["serving"], one["zero"])
            text, failed = with_interval(gain), np.percentile(gain[1:], 97.5) < 0
        else:
            text = f"{one['detections']} detections; {one['learnt']} frames stored or steps taken"
            failed = one["detections"] or one["learnt"]
        rows.append([title, one["version"], text])
        missed += [f"stream: {title}"] if failed else []
    rows.append(
        ["coco, at the end", one["version"], with_interval(one["coco"] - zero(results, "coco"))]
    )
    return table(["After the stretch", "Version", "AP over version 0"], rows)


def main() -> int:
    parser = arguments("accuracy", __doc__, PARTS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="trials at once; spoils the timing")
    args = parser.parse_args()
    bench, seeds = open_bench(args), range(args.seeds)
    bench.run(trials, jobs(args.parts, seeds), args.jobs)
    results = bench.result

    missed: list[str] = []
    if {"gain", "effects"} & set(args.parts):
        print(gain_table(results, seeds, "effects" in args.parts, missed), end="\n\n")
    sections = {
        "parts": lambda: parts_table(results),
        "fog": lambda: fog_line(results),
        "damaged": lambda: damaged_table(results, missed),
        "stream": lambda: stream_table(results, missed),
    }
    for part in [part for part in sections if part in args.parts]:
        print(sections[part](), end="\n\n")
    return conclude(missed, args.check)


if __name__ == "__main__":
    sys.exit(main())
