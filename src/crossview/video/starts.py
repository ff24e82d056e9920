"""When a recording began, as far as its name or its metadata tell."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from crossview.data.clock import as_datetime
from crossview.data.named_times import date_in_file_name, time_in_video_path, time_or_empty

#: The first of these has the local time zone too.
_TAGS = ("com.apple.quicktime.creationdate", "creation_time", "date")
#: A clock that was never set begins in 1904, 1970 or 1980.
_FIRST_YEAR = 1990
_SECONDS_IN = {len("2026-03-01"): 86_400, len("2026-03-01 14:05"): 60}


class Start(NamedTuple):
    """`time` is ISO 8601, as precise as it is known; or "". `source` says where it comes from."""

    time: str = ""
    source: str = ""

    @property
    def precision(self) -> int:
        """In seconds."""
        return _SECONDS_IN.get(len(re.sub(r"(?<=:\d\d)(Z|[+-]\d\d:\d\d)$", "", self.time)), 1)


def start_of(video: Path, metadata: Mapping[str, str]) -> Start:
    """A time in the name comes first: it is local time, and outlasts the cutting and converting of files.

    >>> start_of(Path("ch01_20260301090000.mp4"), {}).time, start_of(Path("2026-03-01/door_0900.mp4"), {}).time
    ('2026-03-01 09:00:00', '2026-03-01 09:00')
    """
    named, tagged = time_in_video_path(video.absolute()), _in_metadata(metadata)
    # A folder's date may be that on which the files were fetched.
    is_weak = ":" not in named and not date_in_file_name(video.name)
    if tagged and (is_weak or tagged.startswith(named)):
        return Start(tagged, "metadata")
    return Start(named, "name" * bool(named))


def _in_metadata(metadata: Mapping[str, str]) -> str:
    tags = {name.lower(): value for name, value in metadata.items()}
    for text in (time_or_empty(tags.get(name, "")) for name in _TAGS):
        if ":" in text and (time := as_datetime(text)).year >= _FIRST_YEAR:
            return str(time if time.utcoffset() else time.replace(tzinfo=None))
    return ""
