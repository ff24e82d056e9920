"""Changing the model, migrating from format 1, and checking every stored part."""

import io
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import noise
from PIL import Image

import crossview
from crossview import Dataset, Gallery, InputError
from crossview.data.pictures.images import content_hash, read_image
from crossview.data.pictures.stored_crops import encode_crop
from crossview.matching.conditions import picture_facts
from crossview.model.batch import Wanted, embed_batch

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/stored/format-1"


def vectors(gallery):
    with gallery._read() as record:
        return np.concatenate([block for _, block in record.vectors()])


def sql(folder, statement, *values):
    with closing(sqlite3.connect(folder / "gallery.sqlite")) as connection, connection:
        return connection.execute(statement, values).fetchall()


@pytest.mark.parametrize(
    ("given", "kept"),
    [((256, 128), (256, 128)), ((900, 300), (672, 224)), ((600, 800), (256, 341)), ((9000, 200), (3435, 76))],
)
def test_a_crop_is_exact_or_large_enough_for_any_model(given, kept):
    pixels = np.asarray(Image.fromarray(noise(0)).resize(given[::-1]))
    stored = read_image(io.BytesIO(encode_crop(pixels)))
    assert stored.shape[:2] == kept
    assert np.abs(stored - np.asarray(Image.fromarray(pixels).resize(kept[::-1]), float)).mean() <= 3 * (given != kept)


@pytest.mark.parametrize("size", [(1, 1), (1, 7), (9, 1), (256, 256)])
def test_a_small_crop_is_a_valid_png_of_the_same_pixels(size):
    pixels = noise(0, *size)[::-1, :, ::-1]
    Image.open(io.BytesIO(content := encode_crop(pixels))).verify()
    np.testing.assert_array_equal(Image.open(io.BytesIO(content)), pixels)


def test_an_upgrade_keeps_everything_while_others_write_and_can_be_undone(catalogue, quick_models, monkeypatch):
    (old, new), other, calls = quick_models, Gallery(catalogue.folder), []
    monkeypatch.setattr("crossview.gallery.editing.upgrading.BATCH_IMAGES", 5)
    catalogue.merge("person_0100", "person_0101")
    answers, pictures = catalogue.answers(), [entry.path for entry in catalogue.entries()]

    def meanwhile(done, total):
        calls.append((done, total))
        other.add(pixels := noise(len(calls)))
        pictures.append(pixels)
        assert other.search(pixels)[0].results[0].distance == 0

    assert catalogue.upgrade(new, meanwhile).images == 16
    assert (calls, other.answers()) == ([(0, 12), (5, 12), (10, 12), (12, 12)], answers)
    assert crossview.load(catalogue.folder / "gallery.model").fingerprint == other.model.fingerprint == new.fingerprint
    np.testing.assert_allclose(vectors(other), new.embed(pictures), atol=1e-4)
    assert not catalogue.upgrade(new).switched
    labels = Dataset.from_columns(["embedded before the upgrade"])
    other.add_batches(labels, [embed_batch(old, labels, [noise(9)], Wanted(crops=True))])
    np.testing.assert_allclose(vectors(other)[-1:], new.embed(noise(9)), atol=1e-4)
    assert ([catalogue.undo().kind for _ in range(2)], other.model.fingerprint) == (["add", "upgrade"], old.fingerprint)
    catalogue.relabel([1], "Ada")
    catalogue.redo()
    np.testing.assert_allclose(vectors(other), old.embed([*pictures, noise(9)]), atol=1e-4)
    assert (len(list(catalogue.folder.glob("*.model"))), catalogue.check().problems) == (1, ())


def test_a_search_never_compares_one_models_query_with_anothers_vectors(catalogue, quick_models, monkeypatch):
    model, query = catalogue.model, catalogue.entries([5])[0].path

    def upgrade_after(function):
        def wrapped(*arguments, **options):
            result = function(*arguments, **options)
            monkeypatch.undo()
            Gallery(catalogue.folder).upgrade(quick_models[1])
            return result

        return wrapped

    monkeypatch.setattr(type(model.encoder), "from_features", upgrade_after(type(model.encoder).from_features))
    best = catalogue.search(query)[0].results[0]
    assert (catalogue.model.fingerprint, best.id, best.distance) == (quick_models[1].fingerprint, 5, 0)


def test_a_stopped_or_impossible_upgrade_changes_nothing(catalogue, quick_models, tmp_path, run):
    def stop(done, total):
        if done:
            raise KeyboardInterrupt

    before = vectors(catalogue)
    with pytest.raises(KeyboardInterrupt):
        catalogue.upgrade(quick_models[1], stop)
    catalogue.add_vectors(before[:1], Dataset.from_columns(["bare"]), fingerprint=quick_models[0].fingerprint)
    quick_models[1].save(tmp_path / "new.model")
    command = ["gallery", "upgrade", catalogue.folder, "--model", tmp_path / "new.model"]
    assert "id 13, were stored as vectors" in run(*command)[2]
    assert (np.array_equal(vectors(catalogue)[:12], before), catalogue.history()[0].kind) == (True, "add")
    catalogue.remove(ids=[13])
    assert "for 12 images" in run(*command)[1]


def test_a_model_trained_on_lent_crops_knows_their_originals(catalogue):
    catalogue.add(large := np.asarray(Image.fromarray(noise(0)).resize((300, 700))), identity="person_0100")
    with catalogue.lend_crops() as lent:
        assert all(Path(path).is_relative_to(catalogue.folder) for path in lent.dataset.paths)
        model = crossview.train(lent.dataset, "pixels+euclidean")
    assert not any(map(os.path.exists, lent.dataset.paths))
    catalogue.upgrade(model)
    assert content_hash(large) in catalogue.model.training_hashes - model.training_hashes
    assert catalogue.remove(ids=[13]).trained_the_model == 1


@pytest.fixture
def old_folder(tmp_path):
    """Image 1 has its source. That of image 2 holds another picture, and the others' are gone."""
    folder = Path(shutil.copytree(STORED / "gallery", tmp_path / "old"))
    sql(folder, "UPDATE images SET path = ? WHERE id <= 2", str(STORED / "query.png"))
    sql(folder, "UPDATE images SET identity = ? WHERE id = 4", "individual_001")
    sql(folder, "UPDATE images SET (identity, track) = ('clip-7', 'clip-7') WHERE id = 3")
    return folder


def test_migration_takes_crops_only_from_sources_that_match(old_folder, catalogue, quick_models):
    stored = sql(old_folder, "SELECT vector FROM vectors")
    gallery, pixels = Gallery(old_folder), read_image(STORED / "query.png")
    assert [entry.decided_by for entry in gallery.entries()] == ["person"] * 2 + ["model"] * 2
    assert np.array_equal(read_image(io.BytesIO(gallery.crop(1))), pixels)
    assert (gallery.crop(2), sql(old_folder, "SELECT vector FROM vectors")) == (gallery.thumbnail(2), stored)
    with gallery._read() as record:
        expected = picture_facts([read_image(io.BytesIO(gallery.thumbnail(2))), pixels])
        np.testing.assert_array_equal(record.facts([2, 1]), expected)
    assert (gallery.check().problems, gallery.info()["format_version"]) == ((), 3)
    assert gallery.upgrade(quick_models[0]).from_thumbnails == 3


def test_a_source_that_comes_back_gives_its_crop(old_folder):
    sql(old_folder, "UPDATE images SET path = 'unplugged'")
    gallery = Gallery(old_folder)
    assert (gallery.check().without_crops, gallery.add(STORED / "query.png").updated) == (4, 1)
    assert gallery.check().without_crops == 3


def test_a_read_only_gallery_of_format_1_is_read_as_it_is(old_folder, monkeypatch, tmp_path):
    before = {file.name: file.read_bytes() for file in old_folder.iterdir()}
    monkeypatch.setattr(
        "crossview.gallery.store.backfill.os.access", lambda path, _: not Path(path).is_relative_to(old_folder)
    )
    gallery = Gallery(old_folder)
    assert [hit.id for hit in gallery.search_from(1, since="2026-03-01").results] == [2, 3, 4]
    assert (gallery.info()["format_version"], gallery.info()["confirmed"], gallery.history()) == (1, 2, [])
    assert (gallery.check().problems, gallery.export(tmp_path / "out").crops) == ((), 4)
    assert {file.name: file.read_bytes() for file in old_folder.iterdir()} == before


@pytest.mark.parametrize(
    ("table", "column", "named"),
    [
        ("vectors", "vector", "vectors of images (id 1)"),
        ("crops", "content", "crops of images (id 1)"),
        ("thumbnails", "jpeg", "thumbnails of images (id 1)"),
        ("images", "time", "labels of images (id 1)"),
        ("answers", "answer", "answers (id 1)"),
        ("replaced_labels", "labels", "labels kept for undo (id 1)"),
    ],
)
def test_a_flipped_bit_is_found_and_repaired(catalogue, run, table, column, named):
    with catalogue.changing("review") as change:
        change.relabel([1], time="2026-03-01 14:05")
        change.answer(1, 4, "skipped")
    good = vectors(catalogue), catalogue.crop(1), catalogue.thumbnail(1)
    ((value,),) = sql(catalogue.folder, f"SELECT CAST({column} AS BLOB) FROM {table} WHERE id = 1")
    content = (file := catalogue.folder / "gallery.sqlite").read_bytes()
    file.write_bytes(content.replace(value[:999], value[:6] + bytes([value[6] ^ 128]) + value[7:999]))
    status, shown, _ = run("gallery", "check", catalogue.folder)
    assert (status, shown) == (1, f"Damaged: {named}.\n")
    if table == "vectors":
        with pytest.raises(InputError, match=r"damaged.*--repair"):
            Gallery(catalogue.folder).search(noise(0))
    assert run("gallery", "check", catalogue.folder, "--repair")[0] == 0
    np.testing.assert_allclose(vectors(catalogue), good[0], atol=1e-4)
    assert (catalogue.crop(1), catalogue.thumbnail(1)) == good[1:]


def test_check_names_a_damaged_kept_model(catalogue, quick_models):
    catalogue.upgrade(quick_models[1])
    (kept := next(catalogue.folder.glob("model-*"))).write_bytes(b"damaged")
    assert kept.name in catalogue.check().problems[0]
    with pytest.raises(InputError, match="earlier model"):
        catalogue.undo()


@pytest.mark.skipif(sys.platform != "linux", reason="forks and kills processes")
def test_kills_during_each_kind_of_change():
    subprocess.run([sys.executable, ROOT / "benchmarks/kills.py", "--each", "2"], check=True)
