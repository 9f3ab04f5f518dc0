"""Points in time, as people type and read them."""

import calendar
import math
import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone

import dateutil.parser

from slap_ros import SlapError

LATEST = 1e11  # seconds: the year 5138. A stamp in milliseconds is over this from 1973 on.


def parse_timestamp(text: str) -> float:
    """Seconds, from a ROS time or from an ISO 8601 time. That is in UTC unless it names a zone."""
    with suppress(ValueError):
        if abs(seconds := float(text)) < LATEST:
            return seconds
        if math.isfinite(seconds):
            raise SlapError(f"'{text}' is too large for a time. Give seconds, not ms or ns.")
    try:
        timestamp = dateutil.parser.isoparse(_bare(text))
    except (ValueError, OverflowError):
        raise SlapError(
            f"'{text}' is not a time. Write 2027-03-01T14:30:00Z, or a ROS time in seconds."
        ) from None
    return timestamp.replace(tzinfo=timestamp.tzinfo or timezone.utc).timestamp()


def parse_end(text: str) -> float:
    """The end of a range. A day or a month with no time of day counts whole."""
    start = parse_timestamp(text)
    if not (date := re.fullmatch(r"\d{4}-\d\d(-\d\d)?", _bare(text))):
        return start
    timestamp = datetime.fromtimestamp(start, timezone.utc)
    days = 1 if date[1] else calendar.monthrange(timestamp.year, timestamp.month)[1]
    return math.nextafter(start + timedelta(days).total_seconds(), 0)


def _bare(text: str) -> str:
    return text.strip().removesuffix(" UTC")


def utc(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")
