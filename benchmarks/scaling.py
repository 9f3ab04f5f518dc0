"""Each command, node and page, on a small input and on one ten times as large."""

import sys

from support import scaling_trials
from support.runner import arguments, conclude, open_bench

from slap_ros.core.text import table

SCALES = (1, 10)
UNITS = {"commands": ("s", 1), "stages": ("ms", 1000)}
HELP_SECONDS = 0.5


def main() -> int:
    args = arguments("scaling", __doc__, UNITS).parse_args()
    bench, missed = open_bench(args), []
    bench.run(
        scaling_trials, [(part, scale) for part in ("commands", *args.parts) for scale in SCALES]
    )
    for part in args.parts:
        (small, large), (unit, factor) = (bench.result(part, s) for s in SCALES), UNITS[part]
        rows = [[name, *(f"{one[name] * factor:.2f}" for one in (small, large))] for name in small]
        print(table(["", f"Small, {unit}", f"Ten times, {unit}"], rows), end="\n\n")
        missed += ["slap --help"] * (small.get("slap --help", 0) > HELP_SECONDS)
    return conclude(missed, args.check)


if __name__ == "__main__":
    sys.exit(main())
