"""The memory estimate, against peaks measured on synthetic people."""

import pytest

from crossview.features.base import Setup
from crossview.training.memory import training_memory
from crossview.training.train import recipe_for

#: Gigabytes, by the number of training images.
PEAKS = {
    "lomo+xqda": {632: 0.61, 1896: 1.21, 6320: 2.88, 12_936: 4.76},
    "lomo+mlapg": {632: 1.01, 1896: 2.16, 6320: 2.88, 12_936: 4.63},
    "gog+xqda": {632: 0.69, 1896: 1.25},
    "hybrid": {120: 0.99, 632: 1.6, 1896: 2.09, 6320: 2.94},
    "hybrid-paper": {632: 2.0},
    "fusion": {120: 1.06, 632: 1.72, 1896: 2.57, 12_936: 6.63},
}


@pytest.mark.parametrize("method", PEAKS)
def test_the_estimate_is_within_a_fifth_of_the_peak(method):
    recipe = recipe_for(method, None, Setup(2.0))
    assert {images: training_memory([recipe], images) / 1e9 for images in PEAKS[method]} == pytest.approx(
        PEAKS[method], rel=0.2
    )
