"""The side that a picture shows, from a table to the gallery and back."""

import pytest
from csv_rows import read, write
from helpers import touch

import crossview
from crossview import InputError
from crossview.gallery.editing.changes import changing


def test_sides_as_people_and_tools_write_them(tmp_path, caplog):
    sides = {"L": "left", "Right flank": "right", "upfrontleft": "left", "back": "other", "N/A": "", "north": ""}
    touch(tmp_path, names := [f"{number}.jpg" for number in range(len(sides))])
    for path, side in [("path", "Side"), ("Encounter.mediaAsset0", "Annotation0.ViewPoint")]:
        rows = [{path: name, "identity": "Ada", side: text} for name, text in zip(names, sides, strict=True)]
        assert crossview.read_dataset(write(tmp_path / "table.csv", rows)).sides.tolist() == list(sides.values())
    assert "'north'" in caplog.text


def test_sides_from_folders(tmp_path):
    touch(tmp_path, ["Ada/left/1.jpg", "Ada/right/1.jpg"])
    assert crossview.read_dataset(tmp_path, layout="identity/side").sides.tolist() == ["left", "right"]


def test_correcting_a_side(catalogue, tmp_path, run):
    def sides():
        return [entry.side for entry in catalogue.entries([1, 2])]

    assert run("gallery", "relabel", catalogue.folder, "--id", 1, "--side", "L")[0] == 0
    with pytest.raises(InputError, match="left, right"):
        catalogue.relabel([1], side="lfet")
    catalogue.export(tmp_path / "out", crops=False)
    rows = read(table := tmp_path / "out/sightings.csv")
    rows[0]["side"], rows[1]["side"] = "unknown", rows[0]["side"]
    assert (catalogue.relabel_from(write(table, rows)), sides()) == (2, ["", "left"])
    catalogue.undo()
    assert (sides(), catalogue.check().problems) == (["left", ""], ())


def test_filing_and_clustering_keep_flanks_apart(catalogue, unseen, tmp_path):
    paths = sorted((unseen / "person_0110").rglob("*.png"))
    pictures = crossview.Dataset.from_columns(paths, sides=["left", *["right"] * (len(paths) - 1)])
    first, *others = crossview.cluster(catalogue.model, pictures).identities
    assert first not in others
    catalogue.relabel(range(1, 13), side="left")
    rows = catalogue.identify(pictures.subset(slice(1, None)), enrol=True)
    assert {(row.verdict, row.reason[-15:]) for row in rows} == {("unsure", "from this side.")}
    assert {entry.side for entry in catalogue.images("")} == {"right"}


def test_a_single_pictures_side_can_be_given(catalogue, unseen, tmp_path, run):
    catalogue.relabel(range(1, 13), side="left")
    own = catalogue.entries([1])[0]
    assert [catalogue.search(own.path, side=side)[0].verdict for side in ("L", "right")] == ["known", "unsure"]
    assert "from this side" in run("search", catalogue.folder, own.path, "--side", "right")[1]
    picture = next((unseen / "person_0110").rglob("*.png"))
    assert run("identify", catalogue.folder, picture, "--side", "R", "--enrol", "--out", tmp_path / "a.csv")[0] == 0
    assert [(entry.side, entry.waiting) for entry in catalogue.images("")] == [("right", True)]


def test_a_guessed_side_stays_a_guess_in_an_export_and_gives_way_to_a_persons(catalogue, tmp_path):
    with changing(catalogue._files, "relabel", "") as change:
        change.relabel([1], side="left", side_guessed=True)
    catalogue.export(tmp_path / "out")
    assert [row["side_guessed"] for row in read(tmp_path / "out/sightings.csv") if row["side"]] == ["yes"]
    (copy := crossview.Gallery(tmp_path / "copy", catalogue.model)).add(tmp_path / "out")
    assert [entry.side for entry in copy.entries(range(1, 13)) if entry.side_guessed] == ["left"]
    assert not catalogue.add(catalogue.entries([1])[0].path, side="right").conflicting
    assert [(entry.side, entry.side_guessed) for entry in catalogue.entries([1])] == [("right", False)]
