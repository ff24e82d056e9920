"""The span in which XQDA works on large sets of long vectors: one direction for each identity.

XQDA's directions lie close to (S + ridge I)^-1 m, for the same-identity covariance S and each identity's mean m. One
linear system in the Gram matrix gives those, in a fraction of the time of a PCA and without discarding a component.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import linalg, sparse

from crossview.data.labels import Codes, codes
from crossview.metric.pairs import Pairs
from crossview.metric.projection import Projection
from crossview.metric.span import Span, mean_row, scale_for, signal_eigenpairs
from crossview.runtime.resources import batches
from crossview.steps.base import Matrix

#: With fewer identities, XQDA finds useful directions outside this span.
_MIN_IDENTITIES = 100
#: Up to this many rows, the exact solution is quick enough.
_EXACT_ROWS = 2000
#: The least rows per principal component for which it replaces a PCA, so that a large `max_span` stays exact.
_LEAST_ROWS_PER_COMPONENT = 2 / 3
#: The Gram matrix grows with the square of the rows. Above this many per component, a PCA is cheaper.
_MOST_ROWS_PER_COMPONENT = 5
#: A feature that is nonzero in less than this share of the rows is multiplied sparsely, as most of LOMO is.
_RARE = 0.1
_BLOCK = 1024
_CACHED_ROWS = 64


def suits_identity_span(vectors: Matrix, pairs: Pairs, max_span: int) -> bool:
    """Whether it is quicker for `vectors` (n, n_features) than a PCA to `max_span` components."""
    rows, features = vectors.shape
    least, most = max(_LEAST_ROWS_PER_COMPONENT * max_span, _EXACT_ROWS), _MOST_ROWS_PER_COMPONENT * max_span
    return least < rows <= min(most, features) and _MIN_IDENTITIES <= pairs.identities.max() + 1 <= max_span


def identity_spans(vectors: Matrix, pairs: Pairs, ridges: Sequence[float]) -> Iterator[Span]:
    """A span of `vectors` (n, n_features) for each of the `ridges`."""
    mean = mean_row(vectors)
    gram = centred_gram(vectors, mean)
    scale = scale_for(variance := float(gram.diagonal().mean()))
    gram *= scale**2
    for ridge in ridges:
        weights = _identity_weights(gram, pairs, ridge)  # a direction is a weighted sum of the centred vectors
        products = gram @ weights
        lengths, axes = signal_eigenpairs(weights.T.astype(np.float64) @ products)
        orthonormal = (axes / np.sqrt(lengths)).astype(gram.dtype)
        projection = partial(_projection, vectors, mean, weights, scale**2 * orthonormal)
        yield Span(products @ orthonormal, projection, variance * scale**2)


def centred_gram(vectors: Matrix, mean: Matrix) -> Matrix:
    """(n, n) the products of `vectors` (n, n_features) after their `mean` is subtracted."""
    count, blocks = len(vectors), list(batches(len(vectors), _BLOCK))
    is_rare = (vectors[:: count // _BLOCK + 1] != 0).mean(0) < _RARE
    common, gram = np.flatnonzero(~is_rare), np.zeros((count, count), vectors.dtype)
    add_products = linalg.get_blas_funcs("syrk", [gram])
    for part in batches(len(common), 2 * _BLOCK):  # each of these fills the lower triangle
        centred = vectors.take(common[part], 1)
        centred -= mean[common[part]]
        add_products(1, centred.T, 1, gram.T, trans=1, overwrite_c=True)
    if is_rare.any():
        from crossview.metric.sparse import add_sparse_gram

        rare = sparse.vstack([_nonzero(vectors[rows], is_rare) for rows in blocks], "csr")
        columns = rare.tocsc()
        add_sparse_gram(gram, rare.indptr, rare.indices, rare.data, columns.indptr, columns.indices, columns.data)
    for rows in blocks:
        gram[rows, rows] += np.tril(gram[rows, rows], -1).T
        gram[rows, rows.stop :] = gram[rows.stop :, rows].T
    means = gram.mean(1)  # the rare features have not been centred yet
    gram -= means
    gram -= (means - means.mean())[:, None]
    return gram


def _nonzero(vectors: Matrix, chosen: NDArray[np.bool_]) -> sparse.csr_array:
    """Only the `chosen` (n_features,) columns keep their values."""
    places = np.divmod(np.flatnonzero((vectors != 0) & chosen), len(chosen))
    return sparse.csr_array((vectors[places], places), vectors.shape)


def _members(groups: Codes, dtype: DTypeLike) -> sparse.csr_array:
    """(n, n_groups) with a one in each row's group."""
    return sparse.csr_array((np.ones(len(groups), dtype), (np.arange(len(groups)), groups)))


def _laplacian_root(pairs: Pairs, dtype: DTypeLike) -> Callable[[Matrix], Matrix]:
    """Multiplies a matrix (n, m) by R, where the same-identity covariance is X'RRX.

    RR is the Laplacian of the same-identity pairs, over their number. In an identity of N images, it multiplies the
    differences between views by N, and those within a view of v images by N - v.
    """
    views = codes(pairs.identities, pairs.views)
    whole, part = (np.bincount(groups)[groups, None] for groups in (pairs.identities, views))
    between, within = (np.sqrt(factor / pairs.same_count) for factor in (whole, whole - part))
    in_identity, in_view = _members(pairs.identities, dtype), _members(views, dtype)
    members, own = sparse.hstack([in_identity, in_view], "csr"), within.astype(dtype)
    shared = sparse.hstack([in_identity * (-between / whole), in_view * ((between - within) / part)], "csr", dtype)
    return lambda matrix: own * matrix + shared @ (members.T @ matrix)


def _identity_weights(gram: Matrix, pairs: Pairs, ridge: float) -> Matrix:
    """(n, n_identities - 1) the w for which X'w is a multiple of (X'RRX + ridge I)^-1 X't, for each identity's rows t.

    With G = XX', Woodbury's identity gives w = t - R (RGR + ridge I)^-1 RGt.
    """
    root, system = _laplacian_root(pairs, gram.dtype), np.empty_like(gram)
    for columns in batches(len(gram), _BLOCK):
        system[:, columns] = root(gram[:, columns])
    for rows in batches(len(gram), _CACHED_ROWS):
        system[rows] = root(np.ascontiguousarray(system[rows].T)).T
    system[np.diag_indices_from(system)] += max(ridge, np.finfo(gram.dtype).eps * system.trace())  # over rounding noise
    targets = _members(pairs.identities, gram.dtype)[:, 1:]
    factor = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)  # transposed, so no copy
    weights = targets.toarray() - root(linalg.cho_solve(factor, root((targets.T @ gram).T), check_finite=False))
    return weights - weights.mean(0)


def _projection(vectors: Matrix, mean: Matrix, weights: Matrix, basis: Matrix, directions: Matrix) -> Projection:
    weights = weights @ (basis @ directions).astype(weights.dtype)
    blocks = batches(len(mean), _BLOCK)
    return Projection(mean, np.vstack([(vectors[:, columns] - mean[columns]).T @ weights for columns in blocks]))
