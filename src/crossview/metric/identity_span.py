"""The span in which XQDA works on large sets of long vectors: one direction for each identity.

XQDA's directions lie close to (S + ridge I)^-1 m, for the same-identity covariance S and each identity's mean m. One
linear system in the Gram matrix gives those, in a fraction of the time of a PCA and without discarding a component.
"""

from collections.abc import Iterator, Sequence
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
        centred = vectors.take(common[part], 1) - mean[common[part]]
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


def _identity_weights(gram: Matrix, pairs: Pairs, ridge: float) -> Matrix:
    """(n, n_identities - 1). With S = X'LX, it uses (X'LX + ridge I)^-1 X' = X' (LXX' + ridge I)^-1.

    L is the Laplacian of the same-identity pairs: that of all pairs of an identity, less that of those within a view.
    """
    whole, parts = (_members(groups, gram.dtype) for groups in (pairs.identities, codes(pairs.identities, pairs.views)))
    members, signed = sparse.hstack([whole, parts], "csr"), sparse.hstack([whole, -parts], "csr")
    partners, system = signed @ members.sum(0), np.empty_like(gram)
    for columns in batches(len(gram), _BLOCK):
        block = gram[:, columns] / pairs.same_count
        system[:, columns] = partners[:, None] * block - signed @ (members.T @ block)
    system[np.diag_indices_from(system)] += ridge
    targets = whole[:, 1:].toarray()
    factors = linalg.lu_factor(system.T, overwrite_a=True, check_finite=False)  # the transpose needs no copy
    weights = linalg.lu_solve(factors, targets - targets.mean(0), trans=1, check_finite=False)
    return weights - weights.mean(0)


def _projection(vectors: Matrix, mean: Matrix, weights: Matrix, basis: Matrix, directions: Matrix) -> Projection:
    weights = weights @ (basis @ directions).astype(weights.dtype)
    blocks = batches(len(mean), _BLOCK)
    return Projection(mean, np.vstack([(vectors[:, columns] - mean[columns]).T @ weights for columns in blocks]))
