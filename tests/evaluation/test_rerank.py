import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from crossview import Reranker


def plain_rerank(vectors, k1, k2, weight):
    distances = cdist(vectors, vectors, "sqeuclidean")
    distances /= distances.max(1, keepdims=True)
    order = distances.argsort(1)

    def reciprocal(i, k):
        return {j for j in order[i, : k + 1] if i in order[j, : k + 1]}

    weights = np.zeros_like(distances)
    for i in range(len(vectors)):
        own = reciprocal(i, k1)
        theirs = [reciprocal(j, round(k1 / 2)) for j in own]
        members = list(own.union(*(other for other in theirs if 3 * len(other & own) > 2 * len(other))))
        weights[i, members] = np.exp(-distances[i, members]) / np.exp(-distances[i, members]).sum()
    weights = weights[order[:, :k2]].mean(1)
    jaccard = 1 - np.minimum(weights[:, None], weights).sum(2) / np.maximum(weights[:, None], weights).sum(2)
    return (1 - weight) * jaccard + weight * distances


@given(st.integers(0, 999), st.sampled_from([4, 60]), st.integers(1, 20), st.integers(1, 6))
def test_equals_a_plain_dense_version(seed, count, k1, k2):
    vectors = np.random.default_rng(seed).normal(size=(count, 5)).astype(np.float32)
    query, gallery = np.arange(3), np.arange(2, count)
    np.testing.assert_allclose(
        Reranker(vectors, k1, k2).distances_to(gallery)(query), plain_rerank(vectors, k1, k2, 0.3)[:3, 2:], atol=1e-5
    )


def test_identical_vectors_stay_finite():
    assert np.isfinite(Reranker(np.ones((40, 3))).distances_to(np.arange(40))(np.arange(40))).all()
