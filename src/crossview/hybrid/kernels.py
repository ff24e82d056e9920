"""The two costly steps of Fisher encoding, fused, for float32 on the CPU when no gradient is needed."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crossview.runtime.compiled import kernel
from crossview.runtime.resources import job_count, thread_map
from crossview.runtime.tiles import LANES, ROWS, add_product

Floats = NDArray[np.float32]

_MAX_BLOCK = 11 * LANES  # descriptors at a time
_LOWEST_LOG = np.float32(-40)  # a posterior this small counts for nothing, and smaller ones turn denormal


def applies_to(values: Tensor) -> bool:
    plain = values.device.type == "cpu" and values.dtype == torch.float32
    return plain and not torch.is_grad_enabled() and not torch.compiler.is_compiling()


def statistics(
    descriptors: Tensor, weights: Tensor | None, matrix: Tensor, offsets: Tensor, threshold: float
) -> tuple[Tensor, Tensor]:
    """See `Mixture.statistics`."""
    groups = descriptors.shape[:-2]
    counts, sums = descriptors.new_empty(*groups, len(matrix)), descriptors.new_empty(*groups, *matrix.shape)
    weights = (descriptors.new_ones(()) if weights is None else weights).expand(descriptors.shape[:-1])
    _share_out(_statistics, len(groups), [descriptors, weights, counts, sums], [matrix, offsets], threshold)
    return counts[..., None], sums


def rooted_gradients(
    counts: Tensor, sums: Tensor, total: Tensor, means: Tensor, variances: Tensor, scales: Tensor, floor: float
) -> Tensor:
    """See `fisher.rooted_gradients`."""
    out = sums.new_empty(*sums.shape[:-2], *scales.shape)
    by_group = [counts[..., 0], sums, total[..., 0, 0], out]
    _share_out(_rooted_gradients, sums.ndim - 2, by_group, [means, variances, scales], floor)
    return out


def _share_out(
    function: Callable[..., None], axes: int, by_group: Sequence[Tensor], shared: Sequence[Tensor], setting: float
) -> None:
    """Give each thread a part of the groups, which lie along the first `axes` axes."""
    arrays = [values.detach().contiguous().view(-1, *values.shape[axes:]).numpy() for values in by_group]
    tables = [values.detach().contiguous().numpy() for values in shared]
    parts = list(zip(*(np.array_split(array, job_count()) for array in arrays), strict=True))
    thread_map(lambda part: function(*part, *tables, np.float32(setting)), parts)


@kernel
def _exp(x: np.float32) -> np.float32:
    """For -40 to 0, to about 1e-5: Taylor's series at x / 64, squared six times. libm's does not vectorise."""
    y = np.float32(1)
    for order in range(7, 0, -1):
        y = np.float32(1) + y * x * np.float32(1 / (64 * order))
    for _ in range(6):
        y *= y
    return y


@kernel
def _aligned_zeros(rows: int, columns: int) -> Floats:
    """Starts on a cache line, so that no vector load straddles two."""
    room = np.zeros(rows * columns + 16, np.float32)
    first = (64 - np.intp(room.ctypes.data) % 64) % 64 // 4
    return room[first : first + rows * columns].reshape(rows, columns)


@kernel
def _posteriors(scores: Floats, weights: Floats, threshold: np.float32, counts: Floats) -> None:
    """Softmax down the first len(counts) rows, in place; then the threshold, the weights, and their row sums."""
    lanes = scores.shape[1]
    highest, total = scores[0].copy(), np.zeros(lanes, np.float32)
    for k in range(len(counts)):
        for lane in range(lanes):
            highest[lane] = max(highest[lane], scores[k, lane])
    for k in range(len(counts)):
        for lane in range(lanes):
            scores[k, lane] = _exp(max(scores[k, lane] - highest[lane], _LOWEST_LOG))
            total[lane] += scores[k, lane]
    for lane in range(lanes):
        total[lane] = np.float32(1) / total[lane]
    for k in range(len(counts)):
        count = np.float32(0)
        for lane in range(lanes):
            share = scores[k, lane] * total[lane]
            scores[k, lane] = share = share * weights[lane] if share > threshold else np.float32(0)
            count += share
        counts[k] += count


@kernel
def _statistics(
    descriptors: Floats,
    weights: Floats,
    counts: Floats,
    sums: Floats,
    matrix: Floats,
    offsets: Floats,
    threshold: np.float32,
) -> None:
    """(G, M, D) and (G, M) into counts (G, K) and sums (G, K, 2D), under the mixture's linear form."""
    groups, size, length = descriptors.shape
    components = len(matrix)
    rows, width = -(-components // ROWS) * ROWS, -(-2 * length // LANES) * LANES
    blocks = -(-size // _MAX_BLOCK)
    block = -(-size // (blocks * LANES)) * LANES
    padded, totals, scores = _aligned_zeros(rows, 2 * length), _aligned_zeros(rows, width), _aligned_zeros(rows, block)
    by_row, by_column = _aligned_zeros(block, width), _aligned_zeros(2 * length, block)
    padded[:components], shares = matrix, np.empty(block, np.float32)
    for group in range(groups):
        totals[:] = 0
        counts[group] = 0
        for start in range(0, size, block):
            shares[:] = 0
            for lane in range(min(block, size - start)):
                shares[lane] = weights[group, start + lane]
                source, plain, squared = descriptors[group, start + lane], by_row[lane], by_row[lane, length:]
                for i in range(length):
                    plain[i] = source[i]
                for i in range(length):
                    squared[i] = source[i] * source[i]
            for i in range(length):
                column, squared = by_column[i], by_column[length + i]
                for lane in range(block):
                    column[lane] = by_row[lane, i]
                for lane in range(block):
                    squared[lane] = column[lane] * column[lane]
            for k in range(rows):
                scores[k] = offsets[min(k, components - 1)]
            add_product(scores, padded, by_column)
            _posteriors(scores, shares, threshold, counts[group])
            add_product(totals, scores, by_row)
        for k in range(components):
            for i in range(2 * length):
                sums[group, k, i] = totals[k, i]


@kernel
def _rooted_gradients(
    counts: Floats,
    sums: Floats,
    totals: Floats,
    out: Floats,
    means: Floats,
    variances: Floats,
    scales: Floats,
    floor: np.float32,
) -> None:
    """Counts (G, K), sums (G, K, 2D) and totals (G,) into (G, 2, K, D): Eq. 1, then the signed root."""
    components, length = means.shape
    for group in range(len(out)):
        share = np.float32(1) / totals[group]
        for k in range(components):
            count, first, second = counts[group, k], sums[group, k], sums[group, k, length:]
            centred, spread = out[group, 0, k], out[group, 1, k]
            for i in range(length):
                centred[i] = first[i] - count * means[k, i]
            for i in range(length):
                spread[i] = second[i] - means[k, i] * (first[i] + centred[i]) - count * variances[k, i]
        values, factors = out[group].reshape(-1), scales.reshape(-1)
        for i in range(len(values)):
            value = values[i] * factors[i] * share
            values[i] = value / np.sqrt(np.sqrt(value * value + floor))
