"""The guide's commands and code, and every table and study, on tiny stand-ins for the data sets."""

import csv
import re
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest
import stand_ins
from helpers import QUICK_HYBRID, QUICK_PAPER

import crossview
from crossview.data.splits import make_trials
from crossview.features.lomo import LomoExtractor
from crossview.hybrid.settings import HYBRID, PAPER
from crossview.papers import writing
from crossview.papers.hybrid_studies import HybridStudy
from crossview.papers.ladder import RUNGS
from crossview.papers.sets import OpenedSet, Split
from crossview.papers.studies import Studies
from crossview.papers.tables import TABLES

GUIDE = (Path(__file__).parents[2] / "docs/guide-papers.md").read_text()
TINY_PAPER = replace(
    QUICK_PAPER, descriptors=("histograms",), dimensions=(8,), fisher_components=4, epochs=1, alternate_every=0
)


@pytest.fixture
def small_methods(monkeypatch):
    """Tiny hybrids, and LOMO of small pictures."""
    monkeypatch.setattr("crossview.training.presets.PAPER", TINY_PAPER)
    monkeypatch.setattr("crossview.training.presets.HYBRID", replace(QUICK_HYBRID, epochs=0))
    for name, (title, settings) in RUNGS.items():
        tiny = replace(settings, descriptors=("histograms",), dimensions=(8,), components=4, layers=(8,))
        monkeypatch.setitem(RUNGS, name, (title, replace(tiny, fisher_components=4)))
    monkeypatch.setattr(LomoExtractor, "for_crops", classmethod(lambda cls, *_: cls((48, 24))))


def test_the_guide_runs_and_fills_every_cell_of_the_set_at_hand(people, run, small_methods, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stand_ins.viper(people, tmp_path / "data/viper")
    drawn = writing.has_figure
    # One figure of each kind is enough, and they take time.
    kinds = ("poster-iterations", "poster-dimensions", "poster-8", "poster-cuhk03", "hybrid-2", "hybrid-eigenvalues")
    monkeypatch.setattr(writing, "has_figure", lambda rebuilt: rebuilt.table.name in kinds and drawn(rebuilt))
    names = {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", GUIDE, re.S):
        if language == "python":
            exec(code, names)
        else:
            status, _, errors = run(*code.split()[1:], *["--trials", 1] * ("--trials" not in code))
            assert status == 0, errors

    for table in TABLES:
        assert f"`{table.name}`" in GUIDE
        with Path(f"tables/{table.name}.csv").open(encoding="utf-8-sig") as file:
            filled = [bool(cell["ours"]) for cell in csv.DictReader(file)]
        assert filled == [bool(row.method) and one.protocol == "viper" for row in table.rows for one in table.columns]
    assert {file.stem for file in Path("tables").glob("*.pdf")} == set(kinds) - {"poster-cuhk03"}
    assert "lomo+PCA" in Path("mine.tex").read_text()
    assert not Path("tables/checkpoints").exists()


def test_each_rung_of_the_ladder_keeps_the_steps_before_it_and_adds_only_hybrids_own():
    rungs = [vars(settings) for _, settings in RUNGS.values()]
    assert rungs[0] == vars(PAPER) | {"epochs": 0}
    for lower, upper in pairwise(rungs):
        changed = {name for name in upper if upper[name] != lower[name]}
        assert changed
        assert all((lower[name], upper[name]) == (vars(PAPER)[name], vars(HYBRID)[name]) for name in changed)


def test_each_set_is_found_and_scored_by_its_own_protocol(people, tmp_path, monkeypatch):
    for write in (stand_ins.cuhk01, stand_ins.grid, stand_ins.market, stand_ins.cuhk03):
        write(people, tmp_path / "data" / write.__name__)
    once = cache(lambda split: split.benchmark("pixels+euclidean"))
    monkeypatch.setattr(Studies, "measure", lambda self, _: once(self.split))
    monkeypatch.setattr(writing, "has_figure", lambda _: False)
    names = "poster-7 poster-8 poster-cuhk03 hybrid-4 hybrid-5"
    tables = crossview.reproduce(tmp_path / "data", tmp_path / "out", names, trials=1)
    for rebuilt in tables.values():
        for protocol in rebuilt.table.protocols:
            folder = tmp_path / "data" / protocol.partition("-")[0].removesuffix("1501")
            (plain,) = crossview.benchmark(folder, "pixels+euclidean", protocol=protocol, trials=1)
            (ours,) = rebuilt.trials[protocol, rebuilt.table.methods[0]]
            assert ours.scores["mAP"] == pytest.approx(100 * plain.mean_ap)


def test_the_studied_network_is_the_presets_and_a_classifier_adds_its_weights(people, small_methods, tmp_path):
    dataset = crossview.read_dataset(stand_ins.viper(people, tmp_path, 16))
    split = Split(OpenedSet(dataset), "viper", make_trials(dataset, "viper", 1)[0], seed=2)
    study = HybridStudy(split, TINY_PAPER)
    assert study.fisher_network("lda").scores["mAP"] == pytest.approx(split.benchmark("hybrid-paper").scores["mAP"])
    for measure, width in ((study.fisher_network, TINY_PAPER.layers[-1]), (study.small_vgg, 1024)):
        lda, classifier = (measure(objective).scores["parameters"] for objective in ("lda", "cross-entropy"))
        assert classifier - lda == (width + 1) * 8
