"""Sizes and times from EXIF, makers' notes and file names."""

import struct

import pytest
from helpers import noise
from PIL import Image

from crossview import InputError, collect_images
from crossview.data.named_times import date_in_file_name
from crossview.data.pictures.images import decode, image_size, read_image
from crossview.data.times import standard_time


def save(file, tags=None, orientation=1):
    exif = Image.Exif()
    exif[274] = orientation
    exif.get_ifd(0x8769).update(tags or {})
    Image.fromarray(noise(0, 32, 48)).save(file, exif=exif)
    return str(file)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
def test_the_size_in_the_header_is_that_of_the_upright_picture(tmp_path, suffix):
    for orientation in range(1, 9):
        file = save(tmp_path / f"{orientation}.{suffix}", orientation=orientation)
        assert image_size(file) == read_image(file).shape[:2] == ((48, 32) if orientation > 4 else (32, 48))


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({0x9003: "2025:06:09 22:15:30", 0x9011: "+02:00", 0x9010: "+01:00"}, "2025-06-09 22:15:30+02:00"),
        ({0x9003: "2025:06:09 22:15:30", 0x9011: "   :  ", 0x9010: "+01:00"}, "2025-06-09 22:15:30"),
        ({0x927C: b"\x01\xf1".ljust(22) + struct.pack("<6H", 30, 15, 22, 6, 9, 2025)}, "2025-06-09 22:15:30"),
        ({0x927C: b"\x01\xf1".ljust(22) + struct.pack(">6H", 30, 15, 22, 6, 9, 2025)}, "2025-06-09 22:15:30"),
        ({0x927C: b"RECONYXUF".ljust(59) + struct.pack("<5BH", 30, 15, 22, 9, 6, 2025)}, "2025-06-09 22:15:30"),
        ({0x927C: b"RECONYXH2".ljust(62) + struct.pack("<6H", 30, 15, 22, 9, 6, 2025)}, "2025-06-09 22:15:30"),
        ({0x927C: b"RECONYXH2 cut short"}, "2020-01-31 08:05"),
    ],
)
def test_a_photo_has_the_time_of_its_exif_or_else_of_its_name(tmp_path, tags, expected):
    assert decode(save(tmp_path / "ridge 7_20200131_0805.jpg", tags)).time == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("PXL_20250401_211005123.jpg", "2025-04-01 21:10:05"),
        ("StationA__2025-04-01__21-10-05(1).JPG", "2025-04-01 21:10:05"),
        ("Photo 2025-04-01 at 09.10.05 PM.png", "2025-04-01 21:10:05"),
        ("20250401211005.jpg", "2025-04-01 21:10:05"),
        ("IMG-20250401-WA0007.jpg", "2025-04-01"),
        ("2025-04-01_7351.jpg", "2025-04-01"),
        *((name, "") for name in ("0005_c001_00000400_0.jpg", "20251399.jpg", "20990101.jpg", "a~20010203ab.png")),
        ("2025-04-01/IMG_0001.jpg", ""),
    ],
)
def test_dates_in_file_names(name, expected):
    assert date_in_file_name(name) == expected


def test_a_year_of_two_digits_is_never_in_the_future():
    assert (standard_time("01-Mar-72"), standard_time("1 March 05 9:30")) == ("1972-03-01", "2005-03-01 09:30")
    with pytest.raises(InputError, match="Cannot read"):
        standard_time("01-Mar-68")


def test_the_photos_of_one_trigger_are_a_track(tmp_path):
    for number, (trigger, minute, second) in enumerate([(7, 0, 1), (7, 0, 2), (8, 0, 4), (8, 0, 5), (7, 30, 0)]):
        note = b"\x01\xf1".ljust(18) + struct.pack("<8H", 0, trigger, second, minute, 22, 6, 9, 2025)
        save(tmp_path / f"{number}.jpg", {0x927C: note})
    first, again, second, second_again, other_card = collect_images(tmp_path, labels=False).tracks
    assert first == again != second == second_again != other_card == ""
