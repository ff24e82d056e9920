"""Times as users give them, on one number line."""

import math
from contextlib import suppress
from datetime import UTC, date, datetime

from crossview.runtime.errors import InputError

_DAY = 86_400


def moment(text: str, end_of_day: bool = False) -> float:
    """Seconds as they are; ISO 8601 as seconds since 1970, taken as UTC if it names no zone."""
    with suppress(ValueError):
        if math.isfinite(seconds := float(text)):
            return seconds
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError as error:
        raise InputError(
            f"Cannot read the time {text!r}. Write seconds like 12.5, or a moment like 2026-03-01 14:05:00."
        ) from error
    seconds = parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    with suppress(ValueError):
        if end_of_day and date.fromisoformat(text):
            seconds += _DAY - 1e-3
    return seconds
