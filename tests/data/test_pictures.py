"""Pictures as cameras, phones and editors save them, and boxes in whole photos."""

import io
import struct

import numpy as np
import pytest
from helpers import noise
from PIL import Image, ImageCms

import crossview
from crossview import Dataset
from crossview.data.names import clean_name, identity_name, is_made_up, made_up_name
from crossview.data.pictures import images
from crossview.data.pictures.images import UnreadableImageError, image_size, read_image
from crossview.data.pictures.survey import survey

RAMP = np.tile(np.arange(20, 220), (10, 1))


def grey(values, tmp_path):
    Image.fromarray(values).save(tmp_path / "deep.tif")
    return read_image(tmp_path / "deep.tif")[..., 0].astype(int)


@pytest.mark.parametrize(
    "values",
    [RAMP.astype("f4"), (RAMP / 255).astype("f4"), RAMP.astype("i4"), RAMP.astype("u2"), (RAMP * 257).astype("u2")],
)
def test_an_ordinary_picture_in_a_deep_file_keeps_its_levels(values, tmp_path):
    np.testing.assert_array_equal(grey(values, tmp_path), RAMP)


@pytest.mark.parametrize("values", [(7500 + RAMP).astype("u2"), (RAMP * 16).astype("u2"), (RAMP / 10 - 9).astype("f4")])
def test_a_narrow_range_keeps_its_contrast_despite_a_hot_pixel(values, tmp_path):
    values[0, 0] = 65_535
    np.testing.assert_allclose(grey(values, tmp_path)[1], (RAMP[1] - 20) * 255 / 199, atol=1)


def test_a_colour_profile_is_applied_and_a_broken_one_ignored(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # A profile whose red is sRGB's green, and the other way round.
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"gXYZ", b"rXYZ").replace(b"?XYZ", b"gXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "Mine".encode("utf-16-be"))
    for profile, shown in ((swapped, (30, 200, 90)), (srgb, (200, 30, 90)), (b"junk", (200, 30, 90))):
        Image.new("RGB", (4, 4), (200, 30, 90)).save(tmp_path / "a.png", icc_profile=profile)
        np.testing.assert_allclose(read_image(tmp_path / "a.png")[0, 0], shown, atol=1)


def test_junk_exif_is_ignored_and_a_valid_orientation_beside_it_applied(tmp_path):
    Image.fromarray(noise(0)).save(tmp_path / "a.png", exif=b"Exif\0\0junkjunkjunk")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), noise(0))
    # Orientation 6, and a resolution that is text where it should be a number.
    tags = struct.pack(">HHHIHxxHHI4sI", 2, 274, 3, 1, 6, 282, 2, 1, b"", 0)
    Image.fromarray(noise(0)).save(tmp_path / "a.jpg", exif=b"Exif\0\0MM\0*\0\0\0\x08" + tags)
    assert read_image(tmp_path / "a.jpg").shape[:2] == image_size(str(tmp_path / "a.jpg")) == (24, 32)


@pytest.mark.parametrize("suffix", ["avif", "HEIC"])
def test_phone_photos_are_found_and_upright(suffix, tmp_path):
    stored, exif = Image.new("RGB", (96, 64), "red"), Image.Exif()
    stored.paste("blue", (0, 0, 48, 64))
    exif[274] = 6
    if suffix == "HEIC":
        pytest.importorskip("pillow_heif").from_pillow(stored).save(tmp_path / "a.HEIC", exif=exif.tobytes())
    else:
        stored.save(tmp_path / "a.avif", exif=exif)
    (path,) = crossview.collect_images(tmp_path).paths
    for source in (path, io.BytesIO((tmp_path / f"a.{suffix}").read_bytes())):
        np.testing.assert_allclose(read_image(source)[[8, 88], 30], [(0, 0, 255), (255, 0, 0)], atol=12)


def test_an_overlong_picture_is_refused_before_it_is_decoded(tmp_path):
    Image.new("1", (1, 70_000)).save(tmp_path / "a.png")
    with pytest.raises(UnreadableImageError, match="65,535 pixels a side"):
        read_image(tmp_path / "a.png")


def test_exif_gives_the_time_where_none_is_given(tmp_path):
    for name, taken in (("a", "2026:03:01 14:05:09"), ("b", "0000:00:00 00:00:00")):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = taken
        Image.fromarray(noise(0)).save(tmp_path / f"{name}.jpg", exif=exif)
    paths = [
        tmp_path / "a.jpg",
        f"{tmp_path}/a.jpg#xywh=0,0,9,9",
        tmp_path / "a.jpg",
        tmp_path / "b.jpg",
    ]
    found = survey(Dataset.from_columns(paths, times=["", "2026-03-01", "2020-01-01", ""]))
    assert found.dataset.times.tolist() == ["2026-03-01 14:05:09"] * 2 + ["2020-01-01", ""]


def test_boxes_embed_as_their_crops_and_each_photo_is_decoded_once(model, tmp_path, monkeypatch):
    photos = [noise(seed, 200, 300) for seed in range(2)]
    for number, photo in enumerate(photos):
        Image.fromarray(photo).save(tmp_path / f"{number}.png")
    boxes = ["10,20,50,130", "percent:50,25,25,90"]
    dataset = Dataset.from_columns([f"{tmp_path}/{n}.png#xywh={box}" for box in boxes for n in range(2)])
    expected = model.embed([photo[20:150, 10:60] for photo in photos] + [photo[50:, 150:225] for photo in photos])
    decoded, original = [], images._from_pil
    monkeypatch.setattr(images, "_from_pil", lambda image: decoded.append(image) or original(image))
    np.testing.assert_array_equal(model.embed(dataset.paths), expected)
    groups = crossview.cluster(model, dataset, tmp_path / "groups.csv", false_alarm=0.99).identities
    assert (len(decoded), groups[0] != groups[2], groups[1] != groups[3]) == (2 + 2, True, True)
    with pytest.raises(UnreadableImageError, match="covers no pixel of the 300x200"):
        read_image(f"{tmp_path}/0.png#xywh=400,0,9,9")


def test_names_lose_what_nobody_can_see():
    assert {clean_name(text) for text in ("Zoë Li", " Zoe\u0308\u00a0 Li\n", "\ufeffZo\u200bë\u202e Li\ufe0f")} == {
        "Zoë Li"
    }
    assert (identity_name(" UNKNOWN"), identity_name("unknown 2")) == ("", "unknown 2")
    with pytest.raises(crossview.InputError, match="not UTF-8"):
        clean_name("Jos\udce9")
    assert (is_made_up(made_up_name("track", b"x")), is_made_up("individual_001")) == (True, False)
