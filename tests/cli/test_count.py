"""The count with its range, and chances in words, in what the commands print and write."""

import io
import re
from dataclasses import replace

import pytest
from csv_rows import read

import crossview
from crossview.matching.counting import Count
from crossview.runtime.chances import in_words

WEAK = Count(5, 1, 15, weak=True)


@pytest.fixture
def weak(monkeypatch):
    """Every count is weak, and no question is worth asking."""
    from crossview.gallery.review import reviewing

    choose = reviewing.choose
    monkeypatch.setattr(reviewing, "choose", lambda *given: replace(choose(*given), count=WEAK, worthwhile=0))
    monkeypatch.setattr("crossview.matching.grouping.count_of", lambda *_: WEAK)


@pytest.fixture
def filed(model, unseen, tmp_path):
    crossview.identify(tmp_path / "filed", sorted(unseen.iterdir())[:5], model=model, enrol=True)
    return crossview.Gallery(tmp_path / "filed")


def test_filing_gives_the_count_and_each_pictures_chance(run, filed, unseen, tmp_path):
    picture = crossview.read_dataset(unseen).paths[-1]
    (row,) = filed.identify([picture])
    words = in_words(row.probability)
    assert f"Is it {row.candidate}? {words.capitalize()}." in run("search", filed.folder, picture)[1]
    assert "gallery has" not in run("identify", filed.folder, picture, "--out", tmp_path / "who.csv")[1]
    printed = run("identify", filed.folder, picture, "--enrol", "--out", tmp_path / "who.csv")[1]
    (cells,) = read(tmp_path / "who.csv")
    assert (cells["chance"], float(cells["probability"])) == (words, pytest.approx(row.probability, abs=1e-3))
    assert f"The gallery has {filed.headcount()}.\n" in printed
    assert f"The gallery has {filed.headcount()}." in (tmp_path / "who.html").read_text()


@pytest.mark.parametrize("folder", ["filed", "absent"])
def test_without_enrol_the_count_is_what_filing_would_give(run, filed, model, unseen, tmp_path, folder):
    batch, before, gallery = sorted(unseen.iterdir())[3:12], len(filed), tmp_path / folder
    foreseen = crossview.identify(gallery, batch, tmp_path / "who.csv", model=model).headcount
    assert f"it would have {foreseen}." in (tmp_path / "who.html").read_text()
    assert (len(filed), (tmp_path / "absent").exists()) == (before, False)
    assert foreseen.fewest <= (12 if folder == "filed" else 9) <= foreseen.most < 20
    assert (
        crossview.identify(gallery, batch, tmp_path / "who.csv", model=model, enrol=True).headcount.count
        == foreseen.count
    )
    assert "With them, the gallery would have" in run("identify", gallery, batch[0], "--out", tmp_path / "who.csv")[1]


def test_the_bar_of_a_review_starts_empty_in_each_run_and_ends_full(run, filed, monkeypatch):
    filed.answer(filed.next_question(), "skipped")
    chance = filed.next_question().candidates[0].chance
    monkeypatch.setattr("sys.stdin", io.StringIO("skip\n" * 100))
    printed = run("gallery", "review", filed.folder)[1]
    bars = re.findall(r"^\[([#.]+)\]", printed, re.M)
    assert (bars[0], bars[-1], len(set(bars)) > 2) == ("." * 20, "#" * 20, True)
    assert in_words(chance) in printed.split("(quit)")[0]
    assert printed.endswith(f"The gallery has {filed.headcount()}.\n")


def test_a_weak_count_never_comes_without_the_advice(run, filed, weak, model, unseen, tmp_path):
    people, table = sorted(unseen.iterdir())[:5], tmp_path / "who.csv"
    model.save(tmp_path / "file.model")
    texts = [
        run("identify", filed.folder, *people, "--enrol", "--out", table)[1],
        table.with_suffix(".html").read_text(),
        run("cluster", tmp_path / "file.model", *people, "--out", tmp_path / "groups.csv")[1],
        (tmp_path / "groups.html").read_text(),
        run("gallery", "review", filed.folder)[1],
    ]
    assert all("individuals (1 to 15)" in text and WEAK.advice in text for text in texts)
    assert "Little is left" not in texts[-1]
    filed.export(tmp_path / "out", crops=False)
    (row,) = read(tmp_path / "out/headcount.csv")
    assert (row["fewest"], row["most"], row["weak"], row["note"]) == ("1", "15", "yes", WEAK.advice)


@pytest.mark.parametrize("obstacle", ["size", "damage"])
def test_an_export_does_not_depend_on_the_range(filed, tmp_path, monkeypatch, obstacle):
    filed.relabel([1], "")
    number = str(filed.headcount().count)
    if obstacle == "size":
        monkeypatch.setattr("crossview.gallery.review.quick_count.MAX_PICTURES", 14)
    else:
        next(filed.folder.glob("*.model")).write_bytes(b"damaged")
    crossview.Gallery(filed.folder).export(tmp_path / "out", crops=False)
    (row,) = read(tmp_path / "out/headcount.csv")
    assert list(row.values())[:5] == [number, "", "", "1", ""]
