"""Times as users give them, on one number line."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime

from crossview.runtime.errors import InputError

_DAY = 86_400
_YEAR_FIRST = re.compile(r"^(\d{4})[-/.:](\d\d?)[-/.:](\d\d?)")


def _could_be_a_date(number: float) -> bool:
    """A spreadsheet's count of days, or year, month and day run together."""
    return 30_000 <= number < 60_000 or 1980_00_00 <= number < 2100_00_00


def seconds_text(seconds: float) -> str:
    return f"{seconds:.3f}" + "s" * _could_be_a_date(round(seconds, 3))


def moment(text: str, end_of_day: bool = False) -> float:
    """Seconds as they are; ISO 8601 as seconds since 1970, taken as UTC if it names no zone."""
    seconds = math.nan
    with suppress(ValueError):
        seconds = float(text.removesuffix("s"))
    if _could_be_a_date(seconds) and not text.endswith("s"):
        raise InputError(f"The time {text} could be a date or seconds. Write it like 2026-03-01 14:05:00, or {text}s.")
    if math.isfinite(seconds):
        return seconds
    text = _YEAR_FIRST.sub(lambda found: f"{found[1]}-{found[2]:0>2}-{found[3]:0>2}", text)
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
