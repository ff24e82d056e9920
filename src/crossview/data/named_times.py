"""Dates and times in the names of files and folders."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path

from crossview.data.times import standard_time
from crossview.runtime.errors import InputError

_IN_FILE_NAME = re.compile(
    r"(?<!\d)(?P<year>199\d|20\d\d)(?P<mark>[-_.]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)"
    r"(?:(?:[-_ T]{0,2}| at )(?P<hour>\d\d)(?P<colon>[-_.:h]?)(?P<minute>\d\d)"
    r"(?:(?:(?P=colon)|m)(?P<second>\d\d)(?:\d{3})?)?(?: ?(?P<half>[AP]M))?)?(?!\d)"
)
_SINCE_1970 = re.compile(r"(?<![^\W_])(1\d{9})(\d{3})?(?![^\W_])")
_TIME_OF_DAY = re.compile(r"(?<![^\W_])([01]\d|2[0-3])([-_.:h]?)([0-5]\d)(?:(?:\2|m)([0-5]\d))?s?(?![^\W_])")
_YEAR_LAST = re.compile(r"(?<!\d)(\d\d?[-._]\d\d?[-._]20\d\d)\D+(\d\d?)[-_.:](\d\d)[-_.:](\d\d)(?: ?([AP]M))?")
_DATE_FOLDERS = re.compile(r"/((?:19|20)\d\d)[-_./]?(\d\d)[-_./]?(\d\d)(?=/)")
#: Frigate's layout: day/hour/camera/minute.second.mp4.
_BELOW_AN_HOUR = re.compile(r"/(\d\d)/[^/]+/(\d\d)\.(\d\d)\.\w+")


def date_in_file_name(path: str) -> str:
    """The standard text of a year-first date in a name such as IMG_20260301_140500.jpg, with any time; or ""."""
    name = re.sub(r"~[0-9a-f]{10}", "", re.split(r"[/\\]", path)[-1])  # a made-up suffix may look like a date
    for found in _IN_FILE_NAME.finditer(name):
        day = "-".join(found.group("year", "month", "day"))
        time = ":".join(filter(None, found.group("hour", "minute", "second")))
        for text in (f"{day} {time} {found['half'] or ''}", day):
            with suppress(InputError):
                return standard_time(text) if int(found["year"]) <= date.today().year else ""
    return ""


def time_in_video_path(video: Path) -> str:
    """The same in the further ways of recorders: seconds since 1970, the year last, or the date in folders."""
    if ":" in (day := date_in_file_name(video.name)):
        return day
    if found := _SINCE_1970.search(video.stem):
        return str(datetime.fromtimestamp(int(found[1]), UTC).replace(tzinfo=None))
    if found := _YEAR_LAST.search(video.stem):
        return time_or_empty("{} {}:{}:{} {}".format(*found.groups("")))  # nothing, if day and month could be swapped
    if day or not (folders := list(_DATE_FOLDERS.finditer(path := video.as_posix()))):
        return day
    day = "-".join(folders[-1].groups())
    if found := _BELOW_AN_HOUR.fullmatch(path[folders[-1].end() :]):
        return time_or_empty(f"{day} {':'.join(found.groups())}")
    found = None if re.fullmatch(r"[A-Z]{3,4}_\d{4}", video.stem) else _TIME_OF_DAY.search(video.stem)  # not IMG_0012
    return time_or_empty(f"{day} {':'.join(filter(None, found.group(1, 3, 4)))}" if found else day)


def time_or_empty(text: str) -> str:
    """`standard_time`, or "" for text that is no time or an ambiguous one."""
    with suppress(InputError):
        return standard_time(text)
    return ""
