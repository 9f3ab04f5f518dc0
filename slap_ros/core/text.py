"""Phrases and tables for people to read."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tabulate import tabulate


def list_values(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())


def did_you_mean(word: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Markdown, which reads well in a terminal too."""
    return tabulate(rows, header, tablefmt="github", disable_numparse=True, missingval="-")


def first_few(items: Sequence[str], count: int) -> str:
    """As in "a, b and 7 more"."""
    return ", ".join(items[:count]) + f" and {len(items) - count} more" * (len(items) > count)
