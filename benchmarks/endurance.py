"""Kills, half an hour of 1080p, and a thousand promotions, with the tests' toy model."""

import sys
from collections.abc import Iterator

import numpy as np
from support import endurance_trials as parts
from support.runner import Results, Row, arguments, open_bench, report

FLAT = 1.05  # the most that a figure's last stretch may be of its first, once warmed up


def _growth(title: str, values: list[float], unit: str, most: float = FLAT) -> Row:
    _, early, _, _, late = (float(np.median(part)) for part in np.array_split(values, 5))
    measured = f"{early:.1f}, then {late:.1f} {unit}"
    return f"{title}: second fifth, last fifth", measured, f"{most}x", late <= most * early


def kills(results: Results) -> Iterator[Row]:
    one = results("kills")
    yield "Kills", ", ".join(f"{name} {count}" for name, count in one["kills"].items()), "", None
    yield (
        "Longest gap in detections at 20 Hz, other nodes killed",
        f"{one['gap']:.2f} s",
        "0.5",
        one["gap"] < 0.5,
    )
    yield "Slowest return of the detector", f"{one['return']:.1f} s", "30", one["return"] <= 30
    yield "Returns with an older version", str(one["older"]), "0", not one["older"]
    yield "Steps after the last kill", str(one["steps"]), "some", one["steps"] > 0
    opened = f"{one['versions']} and {one['frames']}"
    yield "Versions and frames, all of which opened", opened, "some", one["versions"] > 2


def soak(results: Results) -> Iterator[Row]:
    one = results("soak")
    minutes = one["minutes"]
    yield _growth("Delay at 1080p, 30 Hz", [m["p50"] for m in minutes], "ms", 1.25)
    worst = max(m["p99"] for m in minutes)
    yield "Worst minute's p99", f"{worst:.0f} ms", "200", worst <= 200
    for name in minutes[-1]["memory"]:
        yield _growth(f"Memory, {name}", [m["memory"][name] for m in minutes], "MB")
    disk = max(m["disk"] for m in minutes)
    yield "Largest work folder", f"{disk:.0f} MB", str(parts.DISK_MB), disk <= parts.DISK_MB
    yield (
        "Steps, and restarts",
        f"{one['steps']}, {one['restarts']}",
        "some, 0",
        one["steps"] > 0 == one["restarts"],
    )


def promotions(results: Results) -> Iterator[Row]:
    one = results("promotions")
    yield _growth(f"Memory over {parts.PROMOTIONS} promotions", one["memory"], "MB")
    disk = max(one["disk"])
    yield "Largest work folder", f"{disk:.1f} MB", str(parts.DISK_MB), disk <= parts.DISK_MB
    yield "Wrong answers of --at", f"{one['wrong']} of {one['asked']}", "0", not one["wrong"]
    yield "Seconds per answer", f"{one['seconds']:.2f}", "", None


PARTS = {"kills": kills, "soak": soak, "promotions": promotions}


def main() -> int:
    args = arguments("endurance", __doc__, PARTS, needs_data=False).parse_args()
    bench = open_bench(args)
    bench.run(parts, [(part,) for part in args.parts])
    return report([row for part in args.parts for row in PARTS[part](bench.result)], args.check)


if __name__ == "__main__":
    sys.exit(main())
