"""Products of mostly zero rows, such as LOMO's, for which SciPy takes too long."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.runtime.compiled import Floats, kernel

Array = NDArray[Any]

_BLOCK = 256  # rows of the matrix that stay in the processor's cache


@kernel
def add_sparse_product(out: Floats, rows: Floats, matrix: Floats) -> None:
    """out += rows @ matrix. It takes four nonzero values at a time, so as to write to `out` less often."""
    places, values = np.zeros(_BLOCK + 4, np.uintp), np.zeros(_BLOCK + 4, np.float32)
    for start in range(0, len(matrix), _BLOCK):
        block = matrix[start : start + _BLOCK]
        for number in range(len(rows)):
            row, total, count = rows[number, start : start + _BLOCK], out[number], 0
            for place in range(len(row)):
                places[count], values[count] = place, row[place]
                count += row[place] != 0
            places[count : count + 4], values[count : count + 4] = 0, 0
            for i in range(0, count, 4):
                a, b, c, d = block[places[i]], block[places[i + 1]], block[places[i + 2]], block[places[i + 3]]
                of_a, of_b, of_c, of_d = values[i], values[i + 1], values[i + 2], values[i + 3]
                for j in range(len(total)):
                    total[j] += of_a * a[j] + of_b * b[j] + of_c * c[j] + of_d * d[j]


@kernel
def add_sparse_gram(
    out: Array, starts: Array, columns: Array, values: Array, column_starts: Array, rows: Array, column_values: Array
) -> None:
    """Add X @ X.T to the lower triangle of `out`. X is given in SciPy's sorted CSR form, and then in its CSC form."""
    ends = column_starts[:-1].copy()  # in each column, past the rows so far
    for row in range(len(out)):
        total = out[row]
        for place in range(starts[row], starts[row + 1]):
            column, value = columns[place], values[place]
            ends[column] += 1
            for other in range(np.uintp(column_starts[column]), np.uintp(ends[column])):
                total[np.uintp(rows[other])] += value * column_values[other]
