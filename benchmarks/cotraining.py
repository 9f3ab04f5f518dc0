"""Road and weather conditions from few labels, by co-training. See docs/benchmarks.md."""

import sys
from collections.abc import Iterator

from matplotlib.figure import Figure
from support import cotraining_trials, weather_views
from support.cotraining_trials import SHARES
from support.runner import Bench, Row, arguments, open_bench, report

from slap_ros.core.text import table

PARTS = ("shares", "covered", "batching")
METHODS = {"supervised": "Supervised", "cotraining": "Co-training", "meta": "Meta co-training"}
CURVES = {title: ("curve", "dinov2", method, *SHARES) for method, title in METHODS.items()} | {
    "ResNet-50, supervised": ("curve", "resnet50", "supervised", 5, 20, 95)
}
EVERY_LABEL = "curve", "dinov2", "supervised", 100
VIEWS = "The two views are the left and right halves of each photo."


def plot(bench: Bench) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for title, job in CURVES.items():
        points = bench.result(*job)
        axes.plot([*map(int, points)], [p["accuracy"] for p in points.values()], "o-", label=title)
    axes.set(xlabel="Share of the labels, %", ylabel="Accuracy, %", title=VIEWS, xscale="log")
    axes.set_xticks(SHARES, map(str, SHARES))
    axes.minorticks_off()
    axes.legend()
    figure.savefig(bench.output / "cotraining.png", dpi=100)


def shares(bench: Bench) -> Iterator[Row]:
    bench.run(weather_views, [("embed", "resnet50")])
    extra = [EVERY_LABEL, ("skewed",), *(("validate", method) for method in METHODS)]
    bench.run(cotraining_trials, [*reversed(CURVES.values()), *extra], at_once=2, threads=1)
    curves = {title: bench.result(*job) for title, job in CURVES.items()}
    rows = [
        [title, *(f"{one[s]['accuracy']:.1f}" if s in one else "" for s in map(str, SHARES))]
        for title, one in curves.items()
    ]
    print(table(["Accuracy, by share of labels", *(f"{s}%" for s in SHARES)], rows))
    plot(bench)
    print(f"\n{VIEWS} The plot is {bench.output / 'cotraining.png'}.\n")

    for method, title in METHODS.items():
        yield (
            f"{title} on validation",
            f"{bench.result('validate', method)['accuracy']:.1f}",
            "",
            None,
        )
    ours, plain = curves[METHODS[bench.settings.conditions.method]], curves["Supervised"]
    low, high = plain["5"]["accuracy"], bench.result(*EVERY_LABEL)["100"]["accuracy"]
    won = (ours["5"]["accuracy"] - low) / (high - low)
    yield "Gap won back at 5%", f"{won:.0%} of {low:.1f} to {high:.1f}", "75%", won >= 0.75
    worst = min(ours[share]["accuracy"] - plain[share]["accuracy"] for share in ours)
    yield "Least lead over supervised", f"{worst:+.1f}", "-1", worst >= -1
    error = max(one["ece"] for one in ours.values())
    yield "Highest ECE", f"{error:.3f}", "0.05", error <= 0.05
    for met, one in bench.result("skewed").items():
        yield f"At 5%, pairs of only {met} of 4 conditions", f"{one['accuracy']:.1f}", "", None


def covered(bench: Bench) -> Iterator[Row]:
    bench.run(cotraining_trials, [("covered",)])
    results = bench.result("covered")
    for side in ("left", "right"):
        ours, own = (results[side][key]["accuracy"] for key in ("covered", "alone"))
        measured = f"{ours:.1f}, and {own:.1f} alone; {results[side]['noticed']:.1%} noticed"
        yield f"The {side} half covered", measured, "within 1", ours >= own - 1
    yield "Sound halves taken for covered", str(results["sound ones taken for covered"]), "", None


def batching(bench: Bench) -> Iterator[Row]:
    bench.run(cotraining_trials, [("batching",)])
    loop, batched = (one["p50"] for one in bench.result("batching").values())
    measured = f"{loop / batched:.1f}x ({batched:.0f} ms against {loop:.0f})"
    yield "Batched ensemble against a loop", measured, "5x", loop >= 5 * batched


def main() -> int:
    args = arguments("cotraining", __doc__, PARTS).parse_args()
    bench = open_bench(args)
    if {"shares", "covered"} & set(args.parts):
        bench.run(weather_views, [("embed", "dinov2")])
    parts = [part for part in (shares, covered, batching) if part.__name__ in args.parts]
    return report([row for part in parts for row in part(bench)], args.check)


if __name__ == "__main__":
    sys.exit(main())
