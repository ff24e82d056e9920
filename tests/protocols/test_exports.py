import csv

import numpy as np
import pytest

import crossview
from crossview.protocols.exports import latex_text
from crossview.protocols.results import Result, TrialScore


def result(method, *rank1, published=None):
    trials = [TrialScore(np.linspace(first, first + 0.49, 50), first / 2, 10, 0, 10) for first in rank1]
    return Result(method, "viper", "data", trials, published=published)


def test_csv_has_one_number_a_cell_and_no_formula(tmp_path):
    results = [result("=cmd|' /c x'!A1", 0.2, 0.4, published=(0.4073, "Liao and Li, 2015")), result('a,"b"', 0.1)]
    crossview.write_csv(results, tmp_path / "r.csv")
    with (tmp_path / "r.csv").open(encoding="utf-8-sig") as file:
        first, second = csv.DictReader(file)
    wanted = {"rank1": "30.00", "rank5": "34.00", "rank20": "49.00", "mean_ap": "15.00", "rank1_spread": "14.14"}
    assert first.items() >= (wanted | {"method": "'=cmd|' /c x'!A1", "published_rank1": "40.73"}).items()
    assert (second["method"], second["rank1_spread"], second["published_rank1"]) == ('a,"b"', "", "")


def test_latex_is_the_printed_table_with_names_as_text(tmp_path):
    crossview.write_latex(result("my_net & 50%", 0.2, 0.4), tmp_path / "r.tex")
    lines = [line for line in (tmp_path / "r.tex").read_text().splitlines() if not line.startswith("%")]
    assert (lines[0], lines[-1]) == (r"\begin{tabular}{lrrrrr}", r"\end{tabular}")
    assert lines[4] == r"my\_net \& 50\% & 30.00 $\pm$ 14.14 & 34.00 & 39.00 & 49.00 & 15.00 $\pm$ 7.07 \\"


@pytest.mark.parametrize(
    ("text", "source"),
    [
        (r"\input{/etc/x}", r"\textbackslash{}input\{/etc/x\}"),
        ("^^5c$#~", r"\textasciicircum{}\textasciicircum{}5c\$\#\textasciitilde{}"),
        ("[1cm]*", "{[}1cm{]}{*}"),
        ("a\nb--c", r"a\textbackslash{}nb-{}-c"),
    ],
)
def test_no_text_becomes_a_latex_command(text, source):
    assert latex_text(text) == source


def test_no_results_are_refused(tmp_path):
    with pytest.raises(crossview.InputError, match="no results"):
        crossview.write_csv([], tmp_path / "r.csv")
