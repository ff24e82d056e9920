"""Only erasure is final: undo, redo, and what becomes of undone images."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import noise

from crossview import Dataset, Gallery, InputError
from crossview.gallery.store.folder import StaleError
from crossview.gallery.store.images import Record

FORMAT_2 = Path(__file__).parents[1] / "stored/format-2"


def state(gallery):
    """All that a user can see."""
    entries = gallery.entries()
    with gallery._read() as record:
        vectors = [row.round(3).tolist() for _, block in record.vectors() for row in block]
    pictures = [(gallery.crop(entry.id), gallery.thumbnail(entry.id)) for entry in entries]
    return entries, vectors, pictures, gallery.answers(), gallery.model.fingerprint


def stored_bytes(gallery):
    return b"".join(file.read_bytes() for file in gallery.folder.iterdir())


def identities(gallery):
    return {entry.id: entry.identity for entry in gallery.entries() if entry.id > 12}


def test_undo_takes_back_a_plain_add_and_says_so_and_redo_restores_it(catalogue, unseen, run):
    before = state(catalogue)
    run("gallery", "add", catalogue.folder, unseen / "person_0110", "--identity", "Zoe")
    after = state(catalogue)
    shown = run("gallery", "undo", catalogue.folder)[1]
    assert shown.startswith("Undid: Added 3 images of 'Zoe'\nIt took out 3 images. To bring them back, run: crossview")
    assert state(catalogue) == before
    assert "Undone: Added 3 images of 'Zoe'" in run("gallery", "history", catalogue.folder)[1]
    assert run("gallery", "redo", catalogue.folder)[1] == "Redid: Added 3 images of 'Zoe'\n"
    assert state(catalogue) == after
    assert "nothing to redo" in run("gallery", "redo", catalogue.folder)[2]


@pytest.mark.parametrize("guess", [None, "individual_001~0123456789"])
def test_naming_stored_pictures_through_add_is_a_change_of_its_own(catalogue, guess):
    catalogue.add(pictures := [noise(0), noise(1)], identity=guess, decided_by="model")
    before = state(catalogue)
    added = catalogue.add(pictures, identity="Zoe")
    assert [(entry.identity, entry.decided_by) for entry in catalogue.entries([13, 14])] == [("Zoe", "person")] * 2
    assert catalogue.add(pictures, identity="Zoe").change is None
    assert catalogue.undo(expected=added.change).description == "Updated the labels of 2 images of 'Zoe'"
    assert state(catalogue) == before


def test_any_walk_through_the_history_gives_the_states_that_there_were(catalogue, quick_models):
    steps = [
        lambda: catalogue.add([noise(0), noise(1)], identity="Zoe"),
        lambda: catalogue.upgrade(quick_models[1]),
        lambda: catalogue.add(noise(2), decided_by="model"),
        lambda: catalogue.merge("Zoe", "person_0101"),
        lambda: catalogue.split([13, 4], "Ada"),
        lambda: catalogue.add([noise(2), noise(3)], identity="Ada", time="2026-03-01"),
        lambda: catalogue.rename("Ada", "Bea"),
        lambda: catalogue.add(noise(4), identity="Bea"),
        lambda: catalogue.mark_unusable([15]),
    ]
    states = [state(catalogue)]
    for step in steps:
        step()
        states.append(state(catalogue))
    place = len(steps)
    for target in [0, 7, 3, len(steps)]:
        while place != target:
            catalogue.undo() if place > target else catalogue.redo()
            place += 1 if place < target else -1
            assert state(catalogue) == states[place]
    assert catalogue.check().problems == ()


def test_undone_images_come_back_after_later_changes_an_upgrade_and_another_erasure(catalogue, quick_models):
    catalogue.add(noise(0), identity="Ada")
    catalogue.add([noise(1), noise(2)], identity="Bea")
    crop = catalogue.crop(13)
    catalogue.merge("person_0101", "person_0102")
    for _ in range(3):
        catalogue.undo()
    catalogue.add(noise(3), identity="Cy")
    catalogue.remove("person_0100")
    catalogue.upgrade(quick_models[1])
    assert [catalogue.redo().images for _ in range(2)] == [1, 2]
    assert (identities(catalogue), catalogue.crop(13)) == ({13: "Ada", 14: "Bea", 15: "Bea", 16: "Cy"}, crop)
    assert (catalogue.undone(), len(catalogue.images("person_0101")), catalogue.check().problems) == ([], 3, ())
    best = catalogue.search(noise(0))[0].results[0]
    assert (best.id, best.distance) == (13, 0)
    assert catalogue.undo().description == "Added 2 images of 'Bea'"


def test_an_image_that_is_added_again_is_not_redone_twice(catalogue):
    catalogue.add([noise(0), noise(1)], identity="Ada")
    catalogue.undo()
    catalogue.add(noise(0), identity="Bea")
    assert (catalogue.redo().images, identities(catalogue)) == (1, {14: "Ada", 15: "Bea"})


@pytest.mark.parametrize("how", [{"identity": "Zoe Q"}, {"until": "2020-01-01 09:02"}, {"ids": [13]}, "clear"], ids=str)
def test_erasure_reaches_undone_images(catalogue, how, run):
    catalogue.add(noise(0), identity="Zoe Q", time="2020-01-01 09:02:59.5")
    crop = catalogue.crop(13)
    catalogue.add(noise(1), identity="Ada", time="2020-01-01 09:03")
    catalogue.merge("Ada", "Zoe Q")
    for _ in range(3):
        catalogue.undo()
    if how == "clear":
        assert "Erased 2 images that undo" in run("gallery", "history", catalogue.folder, "--clear")[1]
    else:
        removed = catalogue.remove(**how)
        assert (removed.images, removed.undone, catalogue.redo().images) == (1, 1, 1)
        assert identities(catalogue) == {14: "Ada"}
    assert (catalogue.undone(), catalogue.check().problems) == ([], ())
    assert not any(trace in stored_bytes(catalogue) for trace in (b"Zoe Q", crop[100:200]))


def test_erasure_shows_the_images_whose_naming_was_undone(catalogue, run):
    catalogue.add(noise(0))
    catalogue.add(noise(0), identity="Zoe Q")
    catalogue.undo()
    catalogue.undo()
    status, _, error = run("gallery", "remove", catalogue.folder, "--identity", "Zoe Q")
    assert status == 1 and "history still has that name" in error and "--id 13" in error
    catalogue.redo()
    catalogue.redo()
    catalogue.add(noise(1), identity="Ada Q")
    catalogue.relabel([13], identity="Ada Q")
    catalogue.relabel([13], identity="unknown")
    assert [entry.id for entry in catalogue.remove(identity="Ada Q").unsure] == [13]
    assert b"Zoe Q" not in stored_bytes(catalogue)


def test_undone_images_follow_their_individual_to_a_new_name(catalogue):
    catalogue.add(noise(0), identity="person_0100")
    catalogue.undo()
    catalogue.merge("person_0100", "person_0101")
    assert catalogue.remove("person_0101", dry_run=True).undone == 1
    catalogue.undo()
    assert catalogue.remove("person_0101", dry_run=True).undone == 0
    catalogue.rename("person_0100", "Ada")
    assert (catalogue.remove("Ada").images, catalogue.undone()) == (4, [])


def test_the_answers_of_an_undone_import_come_back_with_it(catalogue, tmp_path):
    catalogue.split([1], "Ada")
    catalogue.export(tmp_path / "out")
    gallery = Gallery(tmp_path / "new", catalogue.model)
    gallery.add(tmp_path / "out")
    gallery.undo()
    assert (len(gallery), gallery.answers(), gallery.export(tmp_path / "empty").images) == (0, [], 0)
    gallery.remove("person_0103")
    gallery.redo()
    assert (len(gallery), gallery.answers()) == (9, [(1, 2, "different")])


def test_the_index_follows_undo_and_redo(quick_models, tmp_path, monkeypatch):
    monkeypatch.setattr("crossview.gallery.index.nearest.EXACT_LIMIT", 100)
    gallery, vectors = Gallery(tmp_path, quick_models[0]), np.random.default_rng(0).normal(size=(300, 8))

    def add(rows):
        gallery.add_vectors(vectors[rows], Dataset.from_columns(rows), fingerprint=gallery.model.fingerprint)

    def found():
        return {row for row, answer in enumerate(gallery.search_vectors(vectors, 1)) if not answer.results[0].distance}

    add(list(range(150)))
    add(list(range(150, 200)))
    gallery.undo()
    add(list(range(200, 300)))
    assert found() == {*range(150), *range(200, 300)}
    gallery.redo()
    assert (found(), gallery.info()["search"]) == (set(range(300)), "approximate")


@pytest.mark.parametrize(
    "damage", ["added_ids SET last = 99", "history SET images = 7", "undone_vectors SET vector = x'00'"]
)
def test_a_repair_keeps_undone_images(catalogue, damage):
    catalogue.add(noise(0), identity="Ada")
    before = state(catalogue)
    catalogue.undo()
    with closing(sqlite3.connect(catalogue.folder / "gallery.sqlite")) as connection, connection:
        connection.execute(f"UPDATE {damage}")
    assert catalogue.check().problems
    assert catalogue.check(repair=True).problems == ()
    catalogue.redo()
    assert state(catalogue) == before


def test_an_action_based_on_an_earlier_state_changes_nothing(catalogue):
    with catalogue.based_on(seen := catalogue.revision):
        catalogue.rename("person_0100", "Ada")
    for change in (catalogue.undo, catalogue.redo):
        with pytest.raises(StaleError), catalogue.based_on(seen):
            catalogue.relabel([1], "person_0100")
        seen = catalogue.revision
        event = change()
        with pytest.raises(StaleError):
            change(expected=event.id)
    assert (catalogue.revision > seen, catalogue.entries([1])[0].identity) == (True, "Ada")


def test_the_history_says_whose_pictures_moved_and_tells_models_apart(catalogue, quick_models):
    catalogue.relabel([1, 2], "person_0101")
    catalogue.upgrade(quick_models[1])
    upgrade, relabel = (event.description for event in catalogue.history(2))
    assert relabel == "Relabelled 2 images of 'person_0100': identity 'person_0101'"
    assert upgrade.index("trained on 120 images") < upgrade.index("trained on 60 images")
    assert upgrade.endswith(catalogue.info()["model"])


def test_an_interrupted_enrolment_run_again_gives_the_same_catalogue(catalogue, unseen, tmp_path, monkeypatch):
    whole, insert = Gallery(shutil.copytree(catalogue.folder, tmp_path / "whole")), Record.insert
    whole.identify(unseen, enrol=True)

    def stop_late(record, *arguments):
        if (image_id := insert(record, *arguments)) == 40:
            raise KeyboardInterrupt
        return image_id

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Record, "insert", stop_late)
        catalogue.identify(unseen, enrol=True)
    catalogue.identify(unseen, enrol=True)
    assert state(catalogue) == state(whole)


def test_the_history_of_format_2_can_be_redone_and_is_read_without_converting(tmp_path, monkeypatch):
    folder = shutil.copytree(FORMAT_2 / "reviewed-gallery", tmp_path / "gallery")
    with monkeypatch.context() as patch:
        patch.setattr("crossview.gallery.store.backfill.os.access", lambda *_: False)
        unconverted = Gallery(folder)
        before = state(unconverted), unconverted.history(), unconverted.review_progress()
        assert (unconverted.info()["format_version"], unconverted.check().problems) == (2, ())
    gallery = Gallery(folder)
    assert (gallery.info()["format_version"], gallery.check().problems) == (3, ())
    assert (state(gallery), gallery.history(), gallery.review_progress()) == before
    assert [gallery.undo().images for _ in range(6)] == [0, 0, 0, 0, 2, 3]
    for _ in range(6):
        gallery.redo()
    assert state(gallery) == before[0]


def test_a_migration_does_not_hide_damage(tmp_path):
    folder = shutil.copytree(FORMAT_2 / "reviewed-gallery", tmp_path / "gallery")
    with closing(sqlite3.connect(folder / "gallery.sqlite")) as connection, connection:
        connection.execute("UPDATE images SET camera = 'x' WHERE id = 2")
    assert Gallery(folder).check().problems == ("Damaged: labels of images (id 2).",)


def test_a_redo_brings_back_no_twin_of_a_name_in_use(quick_models, tmp_path):
    gallery = Gallery(tmp_path / "twins", quick_models[0])
    gallery.add(noise(0), identity="Ada")
    gallery.undo()
    gallery.add(noise(1), identity="ADA")
    with pytest.raises(InputError, match="'Ada' would come back, and 'ADA' is in use"):
        gallery.redo()
    gallery.rename("ADA", "Ada")
    gallery.redo()
    assert gallery.info()["names"] == {"Ada": 2}
