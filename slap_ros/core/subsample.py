"""Taking evenly spaced items from a sequence."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def subsample(items: Sequence[T], most: int) -> list[T]:
    """`most` of the items, evenly spaced from the first, or all if there are fewer."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]
