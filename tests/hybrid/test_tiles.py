import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossview.runtime.tiles import LANES, ROWS, add_product, add_sparse_product


@pytest.mark.parametrize(("product", "tile"), [(add_product, (ROWS, LANES)), (add_sparse_product, (1, 45))])
@given(st.integers(1, 3), st.integers(1, 500), st.integers(1, 9), st.sampled_from([0, 0.04, 0.5, 1]))
def test_a_product_equals_numpys(product, tile, rows, inner, columns, density):
    rng, shapes = np.random.default_rng(0), (tile[0] * rows, inner, tile[1] * columns)
    left, right, out = (rng.integers(-9, 9, shape).astype("f") for shape in (shapes[:2], shapes[1:], shapes[::2]))
    left *= rng.random(left.shape) < density
    expected = out + left @ right
    product(out, left, right)
    np.testing.assert_array_equal(out, expected)
