"""Points in time, as people type and read them."""

import math
from contextlib import suppress
from datetime import datetime, timezone

import dateutil.parser

from slap_ros import SlapError


def parse_moment(text: str) -> float:
    """Seconds, from a ROS time or from an ISO 8601 time. That is in UTC unless it names a zone."""
    with suppress(ValueError):
        if math.isfinite(seconds := float(text)):
            return seconds
    try:
        moment = dateutil.parser.isoparse(text.strip().removesuffix(" UTC"))
    except ValueError:
        raise SlapError(
            f"'{text}' is not a time. Write 2027-03-01T14:30:00Z, or a ROS time in seconds."
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def utc(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")
