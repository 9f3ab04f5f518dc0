"""Plain-text tables."""

from collections.abc import Sequence

from tabulate import tabulate


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Markdown, which reads well in a terminal too."""
    return tabulate(rows, header, tablefmt="github", disable_numparse=True, missingval="-")
