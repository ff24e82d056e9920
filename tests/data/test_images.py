import numpy as np
import pytest
from helpers import noise, write_images
from PIL import Image

import crossview
from crossview.data.pictures.images import (
    Picture,
    UnreadableImageError,
    as_sequence,
    content_hash,
    read_image,
    shape_like,
)
from crossview.data.pictures.survey import survey

ORANGE = (200, 120, 40)


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tiff", "a.webp", "a.JPG", "a.jpg.jpg"])
def test_each_format_is_found_and_decoded(tmp_path, name):
    Image.new("RGB", (7, 300), ORANGE).save(tmp_path / name)
    (path,) = crossview.collect_images(tmp_path).paths
    assert read_image(path).shape == (300, 7, 3)
    np.testing.assert_allclose(read_image(path)[5, 5], ORANGE, atol=3)


@pytest.mark.parametrize(
    ("image", "name", "shown"),
    [
        (Image.new("L", (4, 4), 90), "a.png", (90, 90, 90)),
        (Image.new("1", (4, 4), 1), "a.png", (255, 255, 255)),
        (Image.new("RGB", (4, 4), ORANGE).quantize(), "a.png", ORANGE),
        (Image.new("RGBA", (4, 4), (*ORANGE, 255)), "a.png", ORANGE),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "a.png", (255, 255, 255)),
        (Image.new("LA", (4, 4), (0, 128)), "a.png", (127, 127, 127)),
        (Image.new("RGB", (4, 4), ORANGE).convert("CMYK"), "a.jpg", ORANGE),
        (Image.fromarray(np.full((4, 4), 257 * 90, np.uint16)), "a.png", (90, 90, 90)),
        (Image.fromarray(np.full((4, 4), 257 * 90, ">u2")), "a.tif", (90, 90, 90)),
    ],
)
def test_each_mode_gives_what_a_viewer_shows(tmp_path, image, name, shown):
    image.save(tmp_path / name)
    pixels = read_image(tmp_path / name)
    assert pixels.dtype == np.uint8
    np.testing.assert_allclose(pixels[1, 1], shown, atol=2)


@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(noise(0))).save(path := tmp_path / f"a.{suffix}", exif=exif)
    np.testing.assert_array_equal(read_image(path), noise(0))
    with Image.open(path) as opened:
        np.testing.assert_array_equal(read_image(opened), noise(0))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_001, 15_000])
def test_a_huge_image_is_refused_with_the_limit(tmp_path, side):
    Image.new("1", (side, side)).save(tmp_path / "huge.png", compress_level=1)
    with pytest.raises(UnreadableImageError, match=r"huge\.png.*100 megapixels"):
        read_image(tmp_path / "huge.png")


def test_unreadable_images_are_all_named_and_skipping_keeps_labels_aligned(tmp_path):
    write_images(tmp_path, [f"{name}/{shot}.png" for name in "abc" for shot in (1, 2)])
    (tmp_path / "a/1.png").write_bytes(b"")
    (tmp_path / "b/2.png").write_bytes((tmp_path / "b/2.png").read_bytes()[:900])
    dataset = crossview.read_dataset(tmp_path)
    with pytest.raises(UnreadableImageError, match=r"(?s)a/1\.png.*b/2\.png.*--skip-unreadable"):
        survey(dataset)
    kept = survey(dataset, skip_unreadable=True)
    assert kept.dataset.identities.tolist() == ["a", "b", "c", "c"]
    assert kept.hashes.tolist() == [content_hash(noise(seed)) for seed in (1, 2, 4, 5)]


@pytest.mark.parametrize("array", [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), np.zeros((0, 8, 3), np.uint8)])
def test_arrays_that_are_not_uint8_pictures_are_refused(array):
    with pytest.raises(ValueError, match="uint8 RGB"):
        read_image(array)


def test_one_image_is_not_taken_for_many():
    assert [
        len(as_sequence(images)) for images in ("a.png", noise(0), np.stack([noise(0)] * 5), np.array(["a", "b"]))
    ] == [1, 1, 5, 2]


def test_only_tall_crops_get_a_pedestrians_shape():
    assert [shape_like((128, 48), aspect, 8) for aspect in (2.7, 1.0, 0.5)] == [(128, 48), (80, 80), (56, 112)]


@pytest.mark.parametrize("size", [(1, 1), (128, 48), (1100, 1030), (3, 60_000)])
def test_a_picture_has_one_hash_and_one_reduced_copy_in_either_form(size):
    pixels = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    image, factor = Image.fromarray(pixels), 2 if size == (1100, 1030) else 1
    assert content_hash(Picture(image)) == content_hash(pixels)
    expected = pixels.reshape(size[0] // factor, factor, -1, factor, 3).mean((1, 3))
    for content in (image, pixels):
        np.testing.assert_allclose(Picture(content).reduced().pixels, expected, atol=0.5)
