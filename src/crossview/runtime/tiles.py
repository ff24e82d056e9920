"""Matrix products for Numba kernels, on operands small enough to stay in the CPU cache.

At these sizes BLAS spends much of its time on packing, and Numba's own loops keep no sums in registers.
The inner loop is therefore written with LLVM's vector types, which compile for any processor.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from crossview.runtime.compiled import Floats, kernel

ROWS, LANES = 8, 32
#: As many rows of a tile as can keep their running sums in vector registers.
_TILE_ROWS = ROWS if binding.get_host_cpu_features().get("avx512f") else ROWS // 2
#: This many values of the right operand stay in the cache while all rows of the left one are multiplied by them.
_CACHED_VALUES = 2**16


@kernel
def aligned_zeros(rows: int, columns: int) -> Floats:
    """Float32 zeros (rows, columns) that start on a cache line, so that no vector load straddles two."""
    room = np.zeros(rows * columns + 16, np.float32)
    first = (64 - np.intp(room.ctypes.data) % 64) % 64 // 4
    return room[first : first + rows * columns].reshape(rows, columns)


@kernel
def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@intrinsic
def _add_tile(_: Any, matrices: Any, corner: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays, (top, start) = (cgutils.unpack_tuple(builder, values) for values in arguments)
        out, left, right = (context.make_array(matrices.dtype)(context, builder, array) for array in arrays)
        vector = ir.VectorType(ir.FloatType(), LANES)

        def address(array: Any, row: Any, column: Any, kind: Any = vector) -> Any:
            offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
            return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())

        rows = [builder.add(top, top.type(row)) for row in range(_TILE_ROWS)]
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
def add_product(out: Floats, left: Floats, right: Floats) -> None:
    """out += left @ right, for C-ordered float32. `out` must be a whole number of ROWS by LANES tiles."""
    for start in range(0, out.shape[1], LANES):
        for top in range(0, len(out), _TILE_ROWS):
            _add_tile((out, left, right), (top, start))


@intrinsic
def _nonzero_bits(_: Any, values: Any, start: Any) -> Any:
    """A bit mask of which of the LANES values from `start` are nonzero. The lowest bit is the first value."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, vector = (
            context.make_array(values)(context, builder, arguments[0]).data,
            ir.VectorType(ir.FloatType(), LANES),
        )
        lanes = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer()), align=4)
        bits = builder.bitcast(builder.fcmp_unordered("!=", lanes, vector(None)), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(values, start), build


@kernel
def add_sparse_product(out: Floats, left: Floats, right: Floats) -> None:
    """out += left @ right for any shapes, skipping the zeros of `left`.

    It is faster than `add_product` if at least two thirds of `left` are zeros.
    """
    step = max(_CACHED_VALUES // right.shape[1], 1)
    places = np.empty(step, np.uintp)
    for start in range(0, len(right), step):
        block = right[start : start + step]
        for row in range(len(left)):
            factors, total, count = left[row, start : start + step], out[row], np.uintp(0)
            tail = len(factors) // LANES * LANES
            for first in range(0, tail, LANES):
                bits = _nonzero_bits(factors, first)
                while bits:
                    places[count] = first + trailing_zeros(bits)
                    count += np.uintp(1)
                    bits &= bits - 1
            for place in range(tail, len(factors)):
                places[count] = place
                count += np.uintp(factors[place] != 0)
            whole = np.intp(count) // 4 * 4
            for n in range(0, whole, 4):
                a, b, c, d = places[n], places[n + 1], places[n + 2], places[n + 3]
                fa, fb, fc, fd = factors[a], factors[b], factors[c], factors[d]
                for i in range(len(total)):
                    total[i] += fa * block[a, i] + fb * block[b, i] + fc * block[c, i] + fd * block[d, i]
            for n in range(whole, np.intp(count)):
                a, fa = places[n], factors[places[n]]
                for i in range(len(total)):
                    total[i] += fa * block[a, i]
