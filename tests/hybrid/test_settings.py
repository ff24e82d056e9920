import math
from dataclasses import replace

import numpy as np
import pytest
from helpers import QUICK_HYBRID

import crossview


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("temperature", 0),
        ("batch_identities", 1),
        ("halve_every", 0),
        ("band_rows", -1),
        ("steps_per_epoch", (5,)),
        ("layers", (8, 0)),
        ("components", 2.5),
        ("learning_rate", math.nan),
        ("epochs", "3"),
        ("posterior_threshold", 2),
        ("variance_floor", -1),
        ("position_scale", 4.0),
        ("hidden_scale", 0),
        ("linear_start", True),
    ],
)
def test_a_setting_out_of_range_is_named(name, value, unseen):
    with pytest.raises(crossview.InputError, match=name):
        crossview.train(unseen, replace(QUICK_HYBRID, **{name: value}))


def test_settings_from_a_numpy_grid_and_an_infinite_margin_are_saved(unseen, tmp_path):
    grid = {"components": np.int64(4), "dimensions": np.array([6]), "dropout": np.float32(0.5), "layers": 16}
    settings = replace(QUICK_HYBRID, objective="lda", lda_margin=math.inf, batch_identities=2, **grid)
    crossview.train(unseen, settings, out=tmp_path / "m")
    assert crossview.load(tmp_path / "m").encoder.branches[0].steps[1].settings == settings
