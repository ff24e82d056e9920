"""Each job decodes each picture once, and holds no more than a batch of them."""

import io
import shutil
import tracemalloc
from collections import Counter
from copy import copy

import numpy as np
import pytest
from helpers import noise
from PIL import Image

import crossview
from crossview import Gallery, InputError
from crossview.data.pictures import decoding
from crossview.data.pictures.images import read_image
from crossview.gallery.filing import adding
from crossview.runtime import spool


@pytest.fixture
def decoded(monkeypatch):
    """How often each file has been decoded. Batches have 8 pictures."""
    counts, load = Counter(), Image.open

    def counting(file, *arguments, **options):
        counts[getattr(file, "name", "a stored copy")] += 1
        return load(file, *arguments, **options)

    monkeypatch.setattr(Image, "open", counting)
    monkeypatch.setattr(decoding, "BATCH_IMAGES", 8)
    return counts


@pytest.fixture
def batch(unseen, tmp_path):
    """18 files of new individuals, and one that the catalogue has."""
    folder = shutil.copytree(unseen, tmp_path / "batch")
    return [str(file) for person in sorted(folder.iterdir())[3:10] for file in sorted(person.rglob("*.png"))][2:]


JOBS = {
    "identify": lambda gallery, images, out: gallery.identify(images, out, enrol=True),
    "begin": lambda gallery, images, out: crossview.identify(out.parent / "new", images, out, model=gallery.model),
    "cluster": lambda gallery, images, out: crossview.cluster(gallery.model, images, out),
    "add": lambda gallery, images, out: gallery.add(images),
    "search": lambda gallery, images, out: gallery.search(images),
}


@pytest.mark.parametrize("job", JOBS)
def test_each_picture_is_decoded_once(catalogue, batch, decoded, tmp_path, job):
    boxes = [f"{batch[0]}#xywh=0,{top},20,30" for top in (0, 30)]
    JOBS[job](catalogue, [boxes[0], *batch[1:], boxes[1]], tmp_path / "out.csv")
    assert decoded == dict.fromkeys(batch, 1)


@pytest.mark.parametrize("job", JOBS)
def test_files_that_are_cut_short_are_all_refused_before_any_work(catalogue, batch, decoded, tmp_path, job):
    broken = [tmp_path / name for name in ("half.jpg", "half.png", "empty.bmp")]
    for file, share in zip(broken, (0.5, 0.5, 0), strict=True):
        Image.fromarray(noise(0)).save(file)
        file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(InputError, match=r"(?s)half\.jpg.*half\.png.*empty\.bmp"):
        JOBS[job](catalogue, [*batch, *broken], tmp_path / "out.csv")
    assert (len(catalogue), decoded.keys() & set(batch)) == (12, set())


@pytest.mark.parametrize("listed_per_lookup", [0, 300])
def test_only_new_pictures_are_embedded(catalogue, batch, monkeypatch, listed_per_lookup):
    monkeypatch.setattr(adding, "_LISTED_PER_LOOKUP", listed_per_lookup)
    embedded, encoder = [], type(catalogue.model.encoder)
    embed = encoder.from_features
    monkeypatch.setattr(encoder, "from_features", lambda *given: embedded.extend(rows := embed(*given)) or rows)
    assert (catalogue.add(batch[:5], identity="Ada").added, len(embedded)) == (4, 4)
    assert (len(catalogue.identify(batch)), len(embedded)) == (19, 18)


def test_crops_wait_outside_memory_and_are_stored_whole(catalogue, tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "BATCH_IMAGES", 8)
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 1)
    files = [tmp_path / f"{number}.bmp" for number in range(80)]
    for number, file in enumerate(files):
        Image.fromarray(np.random.default_rng(number).integers(256, size=(256, 256, 3), dtype=np.uint8)).save(file)
    gallery = Gallery(tmp_path / "new", catalogue.model)
    catalogue.identify(files[:2], enrol=True)  # imports
    tracemalloc.start()
    rows = gallery.identify(files, enrol=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(file.stat().st_size for file in files) / 2
    assert all(np.array_equal(read_image(io.BytesIO(gallery.crop(row.id))), read_image(row.path)) for row in rows)


def test_evaluating_and_calibrating_decode_small_pictures_once(model, unseen, decoded):
    crossview.evaluate_model(model, unseen)
    assert set(decoded.values()) == {1}
    copy(model).calibrate(unseen)
    assert set(decoded.values()) == {2}
