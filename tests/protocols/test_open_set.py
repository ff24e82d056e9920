import json

import numpy as np
import pytest

import crossview
from crossview.matching.verdicts import Verdict
from crossview.protocols.open_set import Rates
from crossview.protocols.reliability import Bin, calibration_error, pooled, reliability


def test_rates_count_each_kind_of_mistake():
    said = [("known", "a"), ("known", "x"), ("new", None), ("unsure", None), ("known", "a"), ("new", None)]
    verdicts = [Verdict(verdict=verdict, identity=identity, reason="") for verdict, identity in said]
    rates = Rates.of(verdicts, list("abcdyz"), np.arange(6) < 4)
    assert rates == Rates(
        false_alarm=0.5, strangers_new=0.5, found=0.25, enrolled_new=0.25, unsure=pytest.approx(1 / 6)
    )


def test_reliability_compares_the_stated_probability_with_the_best_candidate():
    said = [(1.0, "a", "x"), (0.9, "", "b"), (0.95, None, "c"), (0.0, None, "x"), (0.08, None, "e"), (None, None, "f")]
    verdicts = [Verdict(verdict="unsure", reason="", probability=p, identity=i, candidate=c) for p, i, c in said]
    low, high = bins = reliability(verdicts, list("abcdef"))
    assert (low, high) == (Bin(0.04, 0.5, 2), Bin(pytest.approx(0.95), pytest.approx(2 / 3), 3))
    assert calibration_error(bins) == pytest.approx((2 * 0.46 + 3 * (0.95 - 2 / 3)) / 5)
    assert pooled([high, Bin(0.01, 0.0, 4), low]) == (Bin(pytest.approx(0.02), pytest.approx(1 / 6), 6), high)


def test_a_benchmark_scores_verdicts_by_condition(people, tmp_path):
    (result,) = crossview.benchmark(people, "lomo+xqda", trials=1, open_set=True)
    conditions = result.open_set.conditions
    assert {"gallery of 5", "one image each", "grey, 0 such enrolled", "blurred, 3 such enrolled"} <= set(conditions)
    assert conditions["grey, 0 such enrolled"].unsure > result.open_set.unsure
    assert conditions["gallery of 5"].found > 0.4
    assert max(rates.false_alarm for rates in conditions.values()) < 0.25
    assert result.to_json()["open_set"]["conditions"]["gallery of 5"]["unsure"] == conditions["gallery of 5"].unsure

    bins = json.loads(json.dumps(result.to_json()))["open_set"]["reliability"]
    assert bins[0]["right"] < 0.2 < 0.7 < bins[-1]["right"]
    crossview.write_report(result, tmp_path / "report.html")
    assert "Reliability diagram" in (tmp_path / "report.html").read_text()
