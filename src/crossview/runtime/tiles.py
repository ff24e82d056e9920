"""A matrix product for Numba kernels, on operands small enough to stay in the CPU cache.

At these sizes BLAS spends much of its time on packing, and Numba's own loops keep no sums in registers.
The inner loop is therefore written with LLVM's vector types, which compile for any processor.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from crossview.runtime.compiled import kernel

ROWS, LANES = 4, 32


@intrinsic
def _add_tile(_: Any, matrices: Any, corner: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays, (top, start) = (cgutils.unpack_tuple(builder, values) for values in arguments)
        out, left, right = (context.make_array(matrices.dtype)(context, builder, array) for array in arrays)
        vector = ir.VectorType(ir.FloatType(), LANES)

        def address(array: Any, row: Any, column: Any, kind: Any = vector) -> Any:
            offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
            return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())

        rows = [builder.add(top, top.type(row)) for row in range(ROWS)]
        sums = [cgutils.alloca_once_value(builder, builder.load(address(out, row, start), align=4)) for row in rows]
        first_lane = ir.VectorType(ir.IntType(32), LANES)(None)
        with cgutils.for_range(builder, builder.extract_value(left.shape, 1)) as loop:
            lanes = builder.load(address(right, loop.index, start), align=4)
            for row, total in zip(rows, sums, strict=True):
                factor = builder.load(address(left, row, loop.index, ir.FloatType()))
                factors = builder.insert_element(vector(None), factor, ir.IntType(32)(0))
                product = builder.fmul(builder.shuffle_vector(factors, factors, first_lane), lanes, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), address(out, row, start), align=4)

    return types.void(matrices, corner), build


@kernel
def add_product(out: NDArray[np.float32], left: NDArray[np.float32], right: NDArray[np.float32]) -> None:
    """out += left @ right, for C-ordered float32. `out` must be a whole number of ROWS by LANES tiles."""
    for start in range(0, out.shape[1], LANES):
        for top in range(0, len(out), ROWS):
            _add_tile((out, left, right), (top, start))
