import pytest

from crossview import InputError
from crossview.data.times import moment, seconds_text


@pytest.mark.parametrize(
    "text", ["2026-03-01 14:05:00", "2026-03-01T15:05+01:00", "2026/3/1 14:05", "2026:03:01 14:05:00", "1772373900"]
)
def test_spellings_of_one_moment(text):
    assert moment(text) == 1772373900


@pytest.mark.parametrize("text", ["46082.5868", "20260301", "01/03/2026 14:05", "nan"])
def test_an_ambiguous_time_is_refused(text):
    with pytest.raises(InputError, match=text):
        moment(text)


@pytest.mark.parametrize("seconds", [0, 12.5, 29_999.9999, 46_082.5])
def test_written_seconds_read_back(seconds):
    assert moment(seconds_text(seconds)) == round(seconds, 3)
