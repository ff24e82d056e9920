import shutil

import pytest
import stand_ins

import crossview
from crossview import Dataset, InputError
from crossview.features.lomo import LomoExtractor
from crossview.papers import measurements, writing
from crossview.papers.studies import Studies
from crossview.papers.tables import TABLES, chosen_tables
from crossview.protocols.published import published_rank1


@pytest.fixture
def data(people, tmp_path, monkeypatch):
    """A VIPeR of twelve people. Its LOMO is that of small pictures, which saves time."""
    monkeypatch.setattr(LomoExtractor, "for_crops", classmethod(lambda cls, *_: cls((48, 24))))
    return stand_ins.viper(people, tmp_path / "data" / "VIPeR", 12).parent


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def measured(monkeypatch):
    """The methods that are measured, in order. No figure is drawn, which saves time."""
    methods, measure = [], Studies.measure
    monkeypatch.setattr(Studies, "measure", lambda self, method: methods.append(method) or measure(self, method))
    monkeypatch.setattr(writing, "has_figure", lambda _: False)
    return methods


def test_figures_equal_those_of_benchmark_and_features_are_extracted_once(data, out, measured, monkeypatch):
    described, describe = [], LomoExtractor.describe
    monkeypatch.setattr(
        LomoExtractor, "describe", lambda self, images, to: described.extend(images) or describe(self, images, to)
    )
    tables = crossview.reproduce(data, out, "Poster-3, poster-dimensions,poster-7", trials=2, seed=3)
    assert len(described) == 24
    (plain,) = crossview.benchmark(data, "lomo+mlapg", trials=2, seed=3)
    first, tenth, _ = tables["poster-3"]["MLAPG"]
    assert (first.ours, first.spread) == pytest.approx((100 * plain.rank1, 100 * plain.cmc_spread[0]))
    assert (tenth.ours, tenth.published) == pytest.approx((100 * plain.cmc[9], 82.34))
    assert tables["poster-dimensions"]["MLAPG"][-1].ours == pytest.approx(first.ours)
    assert tables["poster-3"].text()[1][2:4] == [f"{first.ours:.2f} ± {first.spread:.2f}", "[40.73]"]
    assert "only 12 identities" in tables["poster-3"].notes()[0]
    assert tables["poster-7"].text()[1] == ["MLAPG", "published only", "[16.64]", "[41.20]", "[52.96]"]


def test_an_interrupted_run_resumes_to_the_same_files(data, out, tmp_path, measured, monkeypatch):
    crossview.reproduce(data, tmp_path / "whole", "poster-3", trials=2)
    every, measure = measured.copy(), Studies.measure

    def interrupted(self, method):
        if len(measured) == 4:
            raise KeyboardInterrupt
        return measure(self, method)

    measured.clear()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Studies, "measure", interrupted)
        crossview.reproduce(data, out, "poster-3", trials=2)
    crossview.reproduce(data, out, "poster-3", trials=2)
    assert measured == every
    assert (out / "poster-3.csv").read_bytes() == (tmp_path / "whole/poster-3.csv").read_bytes()


def test_only_other_pictures_seeds_or_code_are_measured_again(data, out, measured, monkeypatch):
    def count(folder=data, **options):
        measured.clear()
        crossview.reproduce(folder, out, "poster-iterations", **options)
        return len(measured)

    assert (count(), count(trials=3), count(shutil.copytree(data, out.with_name("moved")))) == (2, 0, 0)
    shutil.copy(data / "VIPeR/cam_a/001_0.bmp", data / "VIPeR/cam_a/002_0.bmp")
    assert (count(), count(seed=1)) == (2, 2)
    monkeypatch.setattr(measurements, "_code_digest", lambda: "a later version")
    assert count(seed=1) == 2


def test_edited_files_are_refused_before_any_work_and_never_believed(data, out):
    def rank1(**options):
        return crossview.reproduce(data, out, "poster-3", trials=1, **options)["poster-3"]["MLAPG"][0].ours

    true, files = rank1(), [file for file in out.rglob("*") if file.is_file()]
    assert sorted(file.suffix for file in files) == [".csv", ".html", ".json", ".json", ".json", ".pdf", ".tex"]
    for file in files:
        original = file.read_bytes()
        file.write_bytes(edited := original.replace(b'"rank-1": ', b'"rank-1": 9') + b" ")
        with pytest.raises(InputError, match="--overwrite"):
            rank1()
        assert file.read_bytes() == edited
        if file.suffix != ".json":
            file.write_bytes(original)
    assert rank1(overwrite=True) == true


def test_bad_requests_name_their_fix_and_write_nothing(data, people, out):
    for arguments, options, message in (
        ((data, out, "poster-99"), {}, "poster-4"),
        ((data, out), {"trials": 0}, "at least 1"),
        ((people, out), {}, "none of the papers' data sets"),
        ((data, data / "VIPeR/cam_a/000_0.bmp"), {}, "Choose another name"),
    ):
        with pytest.raises(InputError, match=message):
            crossview.reproduce(*arguments, **options)
    shutil.copytree(data / "VIPeR", data / "again")
    with pytest.raises(InputError, match="VIPeR twice"):
        crossview.reproduce(data, out)
    assert not out.exists()


def test_the_published_figures_are_complete_and_agree_with_those_of_benchmark():
    assert chosen_tables(["hybrid", "poster"]) == chosen_tables(None) == list(TABLES)
    assert all(len(row.published) in (0, len(table.columns)) for table in TABLES for row in table.rows)
    whole, compared = Dataset.from_columns(range(1501), range(1501), benchmark="market1501"), 0
    for table in TABLES:
        for row in table.rows:
            if row.method in ("lomo+mlapg", "lomo+xqda", "hybrid-paper"):
                for column, figure in zip(table.columns, row.published, strict=True):
                    if column.score == "rank-1" and (known := published_rank1(whole, column.protocol, row.method)):
                        assert 100 * known[0] == pytest.approx(figure)
                        compared += 1
    assert compared >= 14
