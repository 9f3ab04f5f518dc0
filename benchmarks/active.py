"""Asking by margin, boosting, visual co-training and the review page. See docs/benchmarks.md."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from support import patch_trials, voting
from support.patch_trials import ASKED, DETECTED, RANDOM_ANSWERS
from support.runner import Bench, Row, arguments, open_bench, report

PARTS = ("asking", "features", "noise", "views", "fault", "page")
SEEDS = range(5)


def _seeds(bench: Bench, name: str, at_once: int = 2) -> list[Any]:
    bench.run(patch_trials, [("cache", part) for part in ("learn", "score")], 2, threads=1)
    bench.run(patch_trials, [(name, seed) for seed in SEEDS], at_once, threads=1)
    return [bench.result(name, seed) for seed in SEEDS]


def asking(bench: Bench) -> Iterator[Row]:
    runs = _seeds(bench, "asking")
    at_random, by_margin = (np.mean([run[way] for run in runs], 0) for way in ("random", "margin"))
    yield f"Error after {RANDOM_ANSWERS:,} answers at random", f"{at_random:.2%}", "", None
    needed = next((n for n, error in zip(ASKED, by_margin, strict=True) if error <= at_random), 0)
    measured = str(needed) if needed else f"over {ASKED[-1]} ({by_margin[-1]:.2%} there)"
    yield "Answers by margin that reach it", measured, str(RANDOM_ANSWERS // 4), bool(needed)


def features(bench: Bench) -> Iterator[Row]:
    runs = _seeds(bench, "features", at_once=1)
    means = {
        family: {key: np.mean([run[family][key] for run in runs]) for key in figures}
        for family, figures in runs[0].items()
    }
    for family, one in means.items():
        measured = f"{one['features']:.0f}; {one['error']:.2%}; {one['microseconds']:.1f}"
        yield f"Features, error, microseconds a patch: {family}", measured, "", None
    ours, haar = means.values()
    ratio = haar["microseconds"] / ours["microseconds"]
    yield "Control points against Haar", f"{ratio:.1f}x", "2x", bool(ratio >= 2)
    measured = f"{ours['changed']:.0f}, and {haar['changed']:.0f} of Haar's"
    yield "Scores that a change of brightness alters", measured, "0", not ours["changed"]


def noise(bench: Bench) -> Iterator[Row]:
    ada, robust = np.mean([[*run.values()] for run in _seeds(bench, "noise")], 0)
    measured = f"{robust / ada:.2f} ({robust:.1%} against {ada:.1%})"
    yield "RobustBoost's error over AdaBoost's", measured, "0.67", bool(robust <= ada * 2 / 3)


def views(bench: Bench) -> Iterator[Row]:
    before, after = np.mean([[*run.values()] for run in _seeds(bench, "views")], 0)
    for view, old, new in zip(("grey", "difference"), before, after, strict=True):
        for rate, was, now in zip(DETECTED, old, new, strict=True):
            title = f"Co-training: the {view} view's false positives, {rate:.0%} detected"
            verdict = ("half", bool(now <= was / 2)) if rate == DETECTED[0] else ("", None)
            yield title, f"{was:.1f} to {now:.1f}", *verdict


def fault(bench: Bench) -> Iterator[Row]:
    from support import review_trials

    bench.run(voting, [("passes", review_trials.CLIP, "learn")])
    bench.run(review_trials, [("fault",)])
    before, after, asked_at = bench.result("fault").values()
    yield "The sign came up as question", str(asked_at), "", None
    measured = f"{before['sign']:.0%} to {after['sign']:.0%}"
    removed = before["sign"] > 0.5 and after["sign"] == 0
    yield "Frames in which the student calls it a person", measured, "0%", removed
    yield "It serves, before; after", f"{before['serves']}; {after['serves']}", "", None
    yield "People that it finds", f"{before['people']:.1%} to {after['people']:.1%}", "", None


def page(bench: Bench) -> Iterator[Row]:
    from support import review_trials

    bench.run(review_trials, [("page",)])
    one = bench.result("page")
    measured = f"{one['p50']:.0f} ms; {one['p99']:.0f} ms"
    yield "The next box with 10,000 waiting: p50; p99", measured, "100 ms", one["p99"] <= 100
    yield "Opening that work folder", f"{one['opening']:.1f} s", "", None


def main() -> int:
    args = arguments("active", __doc__, PARTS).parse_args()
    bench, every = open_bench(args), (asking, features, noise, views, fault, page)
    rows = [row for part in every if part.__name__ in args.parts for row in part(bench)]
    print("The data set's boxes answer in place of a person.\n")
    return report(rows, args.check)


if __name__ == "__main__":
    sys.exit(main())
