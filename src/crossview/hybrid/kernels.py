"""The two costly steps of Fisher encoding, fused, for float32 on the CPU when no gradient is needed."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from crossview.runtime.compiled import Floats, kernel
from crossview.runtime.floors import MIN_NORM
from crossview.runtime.resources import thread_runs

#: The most descriptors that are processed at a time.
_MAX_BLOCK = 352
_IMAGES = 8
#: Log posteriors are clamped here. Smaller ones add nothing, and would become slow denormal numbers.
_LOWEST_LOG = np.float32(-40)


def applies_to(values: Tensor) -> bool:
    plain = values.device.type == "cpu" and values.dtype == torch.float32
    return plain and not torch.is_grad_enabled() and not torch.compiler.is_compiling()


def statistics(
    descriptors: Tensor, weights: Tensor | None, matrix: Tensor, offsets: Tensor, threshold: float
) -> tuple[Tensor, Tensor]:
    """See `Mixture.statistics`."""
    groups = descriptors.shape[:-2]
    counts, sums = descriptors.new_empty(*groups, len(matrix)), descriptors.new_empty(*groups, *matrix.shape)
    by_group = [descriptors, _weight_per_descriptor(weights, descriptors), counts, sums]
    _run_in_threads(
        _statistics, [values.flatten(0, len(groups) - 1) for values in by_group], [matrix, offsets], threshold
    )
    return counts[..., None], sums


def stripe_gradients(
    descriptors: Tensor, weights: Tensor | None, mixture: Sequence[Tensor], threshold: float, floor: float
) -> Tensor:
    """See `fisher.stripe_gradients`. `mixture` is its linear form, its means and variances, and Eq. 1's scales."""
    images, bands = descriptors.shape[:2]
    # NumPy asks for huge pages, which makes the first write cheaper than into PyTorch's memory.
    out = torch.from_numpy(np.empty((images, max(bands - 1, 1), *mixture[-1].shape), np.float32))
    _run_in_threads(
        _stripe_gradients, [descriptors, _weight_per_descriptor(weights, descriptors), out], mixture, threshold, floor
    )
    return out


def _weight_per_descriptor(weights: Tensor | None, descriptors: Tensor) -> Tensor:
    return (descriptors.new_ones(()) if weights is None else weights).expand(descriptors.shape[:-1])


def _run_in_threads(
    function: Callable[..., None], by_row: Sequence[Tensor], shared: Sequence[Tensor], *settings: float
) -> None:
    """Run `function` in threads. Each gets a slice of the rows of the tensors `by_row`, and all of `shared`."""
    arrays, tables = ([values.detach().contiguous().numpy() for values in side] for side in (by_row, shared))
    rest = *tables, *map(np.float32, settings)
    thread_runs(lambda run: function(*(array[run] for array in arrays), *rest), len(arrays[0]), 2)


@kernel
def _exp(x: np.float32) -> np.float32:
    """exp(x) for x from -40 to 0, to about 1e-5: a Taylor series at x / 64, squared six times.

    The C library's exp would not vectorise.
    """
    y = np.float32(1)
    for order in range(7, 0, -1):
        y = np.float32(1) + y * x * np.float32(1 / (64 * order))
    for _ in range(6):
        y *= y
    return y


@kernel
def _posteriors(scores: Floats, weights: Floats, threshold: np.float32, counts: Floats) -> None:
    """Turn `scores` (components, descriptors) into weighted posteriors in place, and add their row sums to `counts`.

    Posteriors up to `threshold` become zero, and the others are multiplied by their descriptor's weight.
    """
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
    """`Mixture.statistics` for G groups: descriptors (G, M, D) and weights (G, M) to counts (G, K), sums (G, K, 2D)."""
    groups, size, length = descriptors.shape
    blocks = -(-size // _MAX_BLOCK)
    block = -(-size // blocks)  # of about equal length
    expanded, shares = np.zeros((block, 2 * length), np.float32), np.empty(block, np.float32)
    scores, totals = np.empty((len(matrix), block), np.float32), np.empty(matrix.shape, np.float32)
    for group in range(groups):
        counts[group] = 0
        for start in range(0, size, block):
            shares[:] = 0
            for lane in range(min(block, size - start)):
                shares[lane] = weights[group, start + lane]
                source, plain, squared = descriptors[group, start + lane], expanded[lane], expanded[lane, length:]
                for i in range(length):
                    plain[i] = source[i]
                for i in range(length):
                    squared[i] = source[i] * source[i]
            np.dot(matrix, expanded.T, scores)
            for k in range(len(matrix)):
                row, offset = scores[k], offsets[k]
                for lane in range(block):
                    row[lane] += offset
            _posteriors(scores, shares, threshold, counts[group])
            np.dot(scores, expanded, totals if start else sums[group])
            if start:
                _add(sums[group].reshape(-1), totals.reshape(-1))


@kernel
def _stripe_gradients(
    descriptors: Floats,
    weights: Floats,
    out: Floats,
    matrix: Floats,
    offsets: Floats,
    means: Floats,
    variances: Floats,
    scales: Floats,
    threshold: np.float32,
    floor: np.float32,
) -> None:
    """(N, bands, M, D) into (N, stripes, 2, K, D), a few images at a time so that their sums stay in the cache."""
    images, bands, size, length = descriptors.shape
    counts = np.empty((_IMAGES * bands, len(matrix)), np.float32)
    sums = np.empty((_IMAGES * bands, *matrix.shape), np.float32)
    for first in range(0, images, _IMAGES):
        last = min(first + _IMAGES, images)
        groups = descriptors[first:last].reshape(-1, size, length)
        _statistics(groups, weights[first:last].reshape(-1, size), counts, sums, matrix, offsets, threshold)
        for image in range(first, last):
            for stripe in range(out.shape[1]):
                band = (image - first) * bands + stripe
                if bands > 1:
                    _add(counts[band], counts[band + 1])
                    _add(sums[band].reshape(-1), sums[band + 1].reshape(-1))
                _rooted_gradients(counts[band], sums[band], out[image, stripe], means, variances, scales, floor)


@kernel
def _add(total: Floats, values: Floats) -> None:
    for i in range(len(total)):
        total[i] += values[i]


@kernel
def _rooted_gradients(
    counts: Floats, sums: Floats, out: Floats, means: Floats, variances: Floats, scales: Floats, floor: np.float32
) -> None:
    """Counts (K,) and sums (K, 2D) into (2, K, D): Eq. 1, then the signed square root."""
    components, length = means.shape
    for k in range(components):
        count, first, second, centred, spread = counts[k], sums[k], sums[k, length:], out[0, k], out[1, k]
        for i in range(length):
            centred[i] = first[i] - count * means[k, i]
        for i in range(length):
            spread[i] = second[i] - means[k, i] * (first[i] + centred[i]) - count * variances[k, i]
    values, factors, share = out.reshape(-1), scales.reshape(-1), np.float32(1 / max(counts.sum(), MIN_NORM))
    for i in range(len(values)):
        value = values[i] * factors[i] * share
        values[i] = value / np.sqrt(np.sqrt(value * value + floor))
