"""Thinning a sequence evenly."""

import math
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def spread(items: Sequence[T], most: int) -> Sequence[T]:
    """At most `most` of the items, evenly spaced from the first."""
    return items[:: math.ceil(len(items) / most) or 1]
