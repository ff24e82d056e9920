"""Times as users write them: dates with or without a time of day, or seconds into a video."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from crossview.data.tables.cells import plain_number
from crossview.runtime.errors import InputError

_DAY = 86_400
_LONGEST_TEXT = 100
#: No video runs for three years, so a larger number of seconds counts from 1970.
_LONGEST_VIDEO = 1e8
_YEAR_5000 = 1e11
#: The standard text of a date, which every other spelling is turned into.
_STANDARD = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?P<seconds>:\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?=$|[ T_-]|\d{4}$|\d{6})")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.:_](\d\d?)[-/.:_](\d\d?)(?!\d)")
_YEAR_UNSURE = re.compile(r"(?<![\d:./+-])(\d\d?)([-/._]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
#: A time of day without colons, such as 12.30, 12-30-05, 12h30 or 123005.
_TIME_OF_DAY = re.compile(r"^(\d\d?(?=[-._h])|\d\d)[-._h]?(\d\d)(?:[-._]?(\d\d)(?:[.,]?(\d+))?)?(?![\d:])")
_WITHOUT_COLONS = re.compile(r"([01]\d|2[0-3]|\d(?=[.h]))[-.h]?[0-5]\d([-.]?[0-5]\d)?")
_DECIMAL_COMMA = re.compile(r"\d+,(\d+)s?")


def seconds_text(seconds: float) -> str:
    """Seconds into a video, as text that `moment` reads back."""
    return f"{seconds:.3f}" + "s" * _could_be_a_date(round(seconds, 3))


def moment(text: str) -> float:
    """Seconds into a video as they are; a date as seconds since 1970, taken as UTC if it names no zone."""
    text = standard_time(text)
    if not _STANDARD.fullmatch(text):
        return float(text.removesuffix("s"))
    parsed = datetime.fromisoformat(text)
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def last_moment(text: str) -> float:
    """As `moment`, but a date stands for the end of the day, minute or second that it names."""
    found = _STANDARD.fullmatch(standard_time(text))
    if not found or "." in found[0]:
        return moment(text)
    return moment(text) + (1 if found["seconds"] else 60 if ":" in found[0] else _DAY) - 1e-6


def is_clock_time(text: str) -> bool:
    """Whether `text` is a date, with or without a time of day, rather than seconds into a video."""
    with suppress(InputError):
        return bool(_STANDARD.fullmatch(standard_time(text))) or moment(text) >= _LONGEST_VIDEO
    return False


def as_datetime(text: str) -> datetime | None:
    """A date and time as the clock showed them, with any zone. None for seconds into a video, or unreadable text."""
    if not is_clock_time(text):
        return None
    found = _STANDARD.fullmatch(standard_time(text))
    return datetime.fromisoformat(found[0]) if found else datetime.fromtimestamp(moment(text), UTC)


def is_instant(text: str) -> bool:
    """Whether `text` is precise to the second or better. 00:00:00 is not: programs pad bare dates with it."""
    with suppress(InputError):
        found = _STANDARD.fullmatch(text := standard_time(text))
        return not found or (bool(found["seconds"]) and text[11 : found.end("seconds")] != "00:00:00")
    return False


def standard_time(text: str) -> str:
    """`text` as ISO 8601, as precise as it was given, or as a number of seconds. An ambiguous one is refused."""
    readings = sorted(set(_readings(text).values()))
    if len(readings) > 1:
        raise InputError(
            f"The date {text.strip()!r} is ambiguous: it could be {' or '.join(readings)}. "
            "Write it with the year first, like 2026-03-01."
        )
    return readings[0]


def could_be_rounded(text: str, exact: str) -> bool:
    """Whether a spreadsheet could have saved the time `exact` as `text`: in another order, or less precisely."""
    with suppress(InputError):
        is_date, exact = is_clock_time(exact), standard_time(exact)
        for reading in {*_readings(text).values(), standard_times([text])[0]}:
            with suppress(InputError):
                if moment(reading) == moment(exact):
                    return True
                if is_date and len(reading) >= len("2026-03-01 14:05") and is_clock_time(reading):
                    shown = reading.replace("T", " ")
                    if exact.replace("T", " ").startswith(shown) or abs(moment(reading) - moment(exact)) < 1:
                        return True
    return False


def standard_times(column: Sequence[str], date_order: str | None = None) -> list[str]:
    """A column of times as standard text, read as a whole: 31.01.2024 settles the order of 01.02.2024.

    A value that stays ambiguous or unreadable is kept as it is, so that `moment` names the cause where it is needed.
    `date_order` is "dmy", "mdy" or "ymd", if it is known.
    """
    readings: dict[str, dict[str, str]] = {}
    values = {text for text in set(column) if text and not _STANDARD.fullmatch(text)}
    commas = [found for text in values if (found := _DECIMAL_COMMA.fullmatch(text))]
    has_decimal_commas = any(len(found[1]) != 3 or found[0].startswith("0") for found in commas)
    numbers = {text: text.replace(",", ".") if has_decimal_commas and "." not in text else text for text in values}
    numbers = {text: plain_number(text) if math.isnan(_number(number)) else number for text, number in numbers.items()}
    # A small number among them shows that those which look like a spreadsheet's dates are seconds too.
    has_seconds = any(0 < _number(text) < 30_000 for text in numbers.values())
    for text, number in numbers.items():
        if math.isnan(seconds := _number(number)):
            number = text
        elif has_seconds and _could_be_a_date(seconds):
            number = seconds_text(seconds)
        with suppress(InputError):
            readings[text] = _readings(number)
    orders = {"dmy", "mdy", "ymd"}.intersection(*(found for found in readings.values() if "" not in found))
    orders, standard = {date_order} if date_order in orders else orders, {}
    for text, choices in readings.items():
        if len(left := {value for order, value in choices.items() if order in orders or len(choices) == 1}) == 1:
            standard[text] = left.pop()
    return [standard.get(text, text) for text in column]


def combine_times(dates: Sequence[str], times: Sequence[str]) -> list[str]:
    """One column from a table's date column and its time column, which may hold times of day, seconds or dates."""
    filled = set(times) - {""}
    # 8:05 is a time of day beside a date. So are 0805 and 8.05, if the whole column is written like that.
    all_times_of_day = all(map(_WITHOUT_COLONS.fullmatch, filled))

    def combined(day: str, time: str) -> str:
        if re.fullmatch(r"\d{4}(-\d\d)?", day):  # a year or a month alone cannot be placed among other times
            day = ""
        if time and not (all_times_of_day or re.match(r"\d\d?(:\d\d|\s*[ap]m)", time, re.I)):
            return time
        day = spreadsheet_date(day)
        return f"{re.sub(r'[ T][0-9]+:[0-9][0-9].*', '', day)} {time}" if day and time else day or time

    texts = {pair: combined(*pair) for pair in set(zip(dates, times, strict=True))}
    return [texts[pair] for pair in zip(dates, times, strict=True)]


def spreadsheet_date(text: str) -> str:
    """The date that a spreadsheet's count of days stands for. Any other text is returned as it is."""
    if not 30_000 <= (days := _number(text.replace(",", "."))) < 60_000:
        return text
    parsed = datetime(1899, 12, 30) + timedelta(seconds=round(days * _DAY))
    return str(parsed.date() if days.is_integer() else parsed)


def _number(text: str) -> float:
    try:
        return math.nan if "_" in text else float(text.removesuffix("s"))
    except ValueError:
        return math.nan


def _could_be_a_date(number: float) -> bool:
    """A spreadsheet's count of days, or year, month and day run together."""
    return 30_000 <= number < 60_000 or 1900_00_00 <= number < 2100_00_00


def _readings(given: str) -> dict[str, str]:
    """The standard text under each order of day, month and year that fits, or under "" where order is no question."""
    text = " ".join(given.split())
    with suppress(ValueError):
        if _STANDARD.fullmatch(text) and datetime.fromisoformat(text):
            return {"": text}
    readings = {}
    if len(text) <= _LONGEST_TEXT:
        number = _number(text)
        for order, spelling in _spellings(text, is_number=not math.isnan(number)).items():
            with suppress(ValueError, ArithmeticError):
                readings[order] = _parse(spelling)
        if not readings and _could_be_a_date(number) and not text.endswith("s"):
            raise InputError(
                f"The time {text} could be a date or seconds. Write it like 2026-03-01 14:05:00, or {text}s."
            )
        if not readings and abs(number) < _YEAR_5000:
            return {"": text}
        if not readings and re.fullmatch(r"1\d{12}", text):  # milliseconds since 1970
            return {"": seconds_text(number / 1000)}
    if not readings:
        raise InputError(
            f"Cannot read the time {text[:_LONGEST_TEXT]!r}. Write a whole date like 2026-03-01 14:05:00, "
            "with any time zone like +01:00, or seconds like 12.5."
        )
    return readings


def _spellings(text: str, is_number: bool) -> dict[str, str]:
    """`text` with its date rewritten year first, for each order of day, month and year that it could be in."""
    if found := _COMPACT.match(text) or _YEAR_FIRST.match(text):
        return {"": _with_time(found[1], found[2], found[3], text[found.end() :])}
    if is_number:
        return {}
    if not (found := _YEAR_UNSURE.search(text)):
        return {"": text}
    first, separator, second, last = found.groups()
    rest = text[: found.start()] + text[found.end() :]
    orders = {"dmy": (last, second, first), "mdy": (last, first, second)}
    if len(last) == 2:
        if len(first) == len(second) == 2 and separator != ".":
            orders["ymd"] = (first, second, last)
        orders = {
            order: (str(full), month, day)
            for order, (year, month, day) in orders.items()
            if (full := _full_year(int(year)))
        }
    return {order: _with_time(*parts, rest) for order, parts in orders.items()}


def _full_year(two_digits: int) -> int:
    """0 if there is none: no picture comes from the future, and none from before 1970 has a two-digit year."""
    return 2000 + two_digits if two_digits <= date.today().year % 100 else 1900 + two_digits if two_digits >= 70 else 0


def _with_time(year: str, month: str, day: str, rest: str) -> str:
    def with_colons(found: re.Match[str]) -> str:
        return ":".join(filter(None, found.groups()[:3])) + (f".{found[4]}" if found[4] else "")

    return f"{year}-{month:0>2}-{day:0>2} {_TIME_OF_DAY.sub(with_colons, re.sub(r'^(T(?=[0-9])|[ _,.-]+)', '', rest))}"


def _parse(text: str) -> str:
    """Standard text for a date whose order is clear. Raises ValueError if it lacks a year, a month or a day."""
    text = text.strip()
    if _STANDARD.fullmatch(text):
        datetime.fromisoformat(text)
        return text
    if _STANDARD.fullmatch(text[:10]):
        date.fromisoformat(text[:10])  # dateutil would swap an impossible month with the day
    elif not re.search(r"[a-z]{3}", text, re.I) or re.search(r"(?<![\d:])\d\d?\.\d\d", text):
        raise ValueError("no month name, or a decimal number that dateutil would cut short")
    from dateutil.parser import parse

    text = re.sub(r"(?:GMT|UTC) ?(?=[+-]\d)", "", text)  # dateutil reads GMT+1 as POSIX does, an hour behind
    # A field that the text lacks shows as a difference between the two defaults.
    parsed, other = (
        parse(text, default=default, tzinfos=_zone) for default in (datetime(2000, 1, 1), datetime(2004, 3, 3, 1, 1, 1))
    )
    if parsed.date() != other.date():
        raise ValueError("not a whole date")
    if str(parsed.year) not in text:  # dateutil takes the nearest century, even if that lies ahead
        parsed = parsed.replace(year=_full_year(parsed.year % 100))
    if parsed.hour != other.hour:
        return parsed.date().isoformat()
    fraction = "microseconds" if parsed.microsecond % 1000 else "milliseconds" if parsed.microsecond else "seconds"
    return parsed.isoformat(" ", fraction if parsed.second == other.second else "minutes")


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError(f"{name} may stand for several time zones")
    return offset
