"""The committee's labels, filtering, mining and the lean sizes. See docs/benchmarks.md."""

import sys
from collections.abc import Iterator

import numpy as np
from support import students, voting
from support.runner import Bench, Results, Row, arguments, open_bench, report

from slap_ros.core.text import table

PARTS = ("vote", "heads", "mining", "filtering", "sizes")
CLIPS = ("campus", "mall")
JUDGED = "model and hog"  # the vote that did best on the learning frames
MINER, FILTERER = "fcn4", "resnet18"


def measure(bench: Bench, parts: list[str]) -> None:
    if "heads" in parts:
        bench.run(voting, [("heads",)])
    if "vote" in parts:
        bench.run(voting, [("passes", clip, "score") for clip in CLIPS])
        votes = [("labels", clip, "score", vote) for vote in voting.VOTES for clip in CLIPS]
        bench.run(voting, votes[len(CLIPS) :], at_once=2, threads=1)
        bench.run(voting, [("voters", clip, "score") for clip in CLIPS], at_once=2, threads=1)
    wanted = {
        "filtering": [("filtering", FILTERER)],
        "mining": [("student", MINER, "automatic", variant) for variant in students.VARIANTS],
        "sizes": [
            ("student", size, source, "default")
            for size in students.SIZES
            for source in ("automatic", "human")
        ],
    }
    jobs = [(j[0], clip, *j[1:]) for p in wanted if p in parts for j in wanted[p] for clip in CLIPS]
    if jobs:
        bench.run(voting, [("passes", clip, "learn") for clip in CLIPS])
        bench.run(voting, [("labels", clip, "learn", students.VOTE) for clip in CLIPS])
        bench.run(students, jobs, at_once=2, threads=1)
    if "sizes" in parts:
        bench.run(students, [("costs",)])


def vote(results: Results) -> Iterator[Row]:
    found = {clip: results("voters", clip, "score") for clip in CLIPS}

    def cell(one: dict[str, float]) -> str:
        single = f"; {one['single']:.0f}" if "single" in one else ""
        return f"{one['recovered']:.1%}; {one['false']} ({one['share']:.1%}){single}"

    title = "Recovered; false labels; the best single voter's at that recall"
    rows = [[name, *(cell(found[clip][name]) for clip in CLIPS)] for name in found[CLIPS[0]]]
    print(table([title, *CLIPS], rows), end="\n\n")
    for clip in CLIPS:
        one = found[clip][JUDGED]
        measured = f"{one['false']} against {one['single']:.0f}"
        yield (
            f"{clip}: false labels of the vote",
            measured,
            "half",
            2 * one["false"] <= one["single"],
        )
        clean = one["share"] < 0.015 and one["recovered"] >= 0.8
        measured = f"{one['share']:.1%} at {one['recovered']:.1%}"
        yield f"{clip}: false at recovered", measured, "1.5% at 80%", clean


def heads(results: Results) -> Iterator[Row]:
    for rule, overlaps in results("heads").items():
        close = np.mean(np.array(overlaps) >= 0.5)
        measured = f"mean IoU {np.mean(overlaps):.2f}; {close:.0%} of {len(overlaps)} reach 0.5"
        yield f"Head-shoulder by {rule}, against keypoints", measured, "", None


def mining(results: Results) -> Iterator[Row]:
    for clip in CLIPS:
        mined, plain = (
            np.array(results("student", clip, MINER, "automatic", variant)["rates"])
            for variant in students.VARIANTS
        )
        for false_positives, before, after in zip(
            students.FALSE_POSITIVES, plain, mined, strict=True
        ):
            yield (
                f"{clip}: found at {false_positives} false a frame",
                f"{before:.1%} to {after:.1%}",
                "",
                None,
            )
        gain = mined.mean() / plain.mean() - 1
        yield f"{clip}: mining's gain in their mean", f"{gain:+.1%}", "+10%", bool(gain >= 0.1)


def filtering(results: Results) -> Iterator[Row]:
    for clip in CLIPS:
        for kind, (removed, of) in results("filtering", clip, FILTERER).items():
            met = removed >= 0.8 * of if kind == "wrong" else removed <= 0.05 * of
            target = "80% or more" if kind == "wrong" else "5% or less"
            yield f"{clip}: {kind} labels filtered", f"{removed / of:.1%} of {of}", target, met


def sizes(results: Results) -> Iterator[Row]:
    rows = []
    for size, cost in results("costs").items():
        rows.append([size, f"{cost['parameters']:,}", f"{cost['p50']:.1f}"])
        for clip in CLIPS:
            ours, theirs = (
                results("student", clip, size, source, "default")
                for source in ("automatic", "human")
            )
            rows[-1].append(f"{ours['ap']:.1f} / {ours['ap50']:.1f} / {theirs['ap50']:.1f}")
            share = ours["ap50"] / theirs["ap50"]
            yield f"{clip}: {size}, AP50 over the reference's", f"{share:.1%}", "95%", share >= 0.95
    columns = [f"{clip}: AP / AP50 / AP50 on the data set's boxes" for clip in CLIPS]
    print(table(["lean:", "Parameters", "ms", *columns], rows), end="\n\n")


def main() -> int:
    args = arguments("labels", __doc__, PARTS).parse_args()
    bench = open_bench(args)
    measure(bench, args.parts)
    parts = [
        part for part in (vote, heads, mining, filtering, sizes) if part.__name__ in args.parts
    ]
    return report([row for part in parts for row in part(bench.result)], args.check)


if __name__ == "__main__":
    sys.exit(main())
