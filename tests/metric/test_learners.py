import itertools

import numpy as np
import pytest
from helpers import two_views
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg
from scipy.spatial.distance import cdist, pdist
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import crossview
from crossview import (
    ITML,
    KISSME,
    KLFDA,
    LADF,
    LDA,
    LDML,
    LMNN,
    MLAPG,
    NFST,
    PCCA,
    PRDC,
    XQDA,
    BlockNormalizer,
    Euclidean,
    MetricEnsemble,
    RankSVM,
)
from crossview.data.labels import codes
from crossview.metric import identity_span, span
from crossview.metric.discriminant import _local_affinity, local_scatters
from crossview.metric.fusion import HeldOut, matching_weights
from crossview.metric.pairs import Pairs
from crossview.metric.projection import Projection

LEARNERS = [MLAPG, XQDA, KISSME, KLFDA, NFST, LDA]
COMPARISONS = [LMNN, ITML, LDML, PRDC, PCCA, LADF, RankSVM, MetricEnsemble]


def listed_covariances(vectors, people, views):
    pairs = [(i, j) for i, j in itertools.combinations(range(len(people)), 2) if views[i] != views[j]]
    sides = [
        np.array([vectors[i] - vectors[j] for i, j in pairs if (people[i] == people[j]) == same])
        for same in (True, False)
    ]
    return [side.T @ side / len(side) for side in sides]


@given(st.integers(0, 999), st.integers(2, 5))
def test_sums_over_pairs_equal_listed_pairs(seed, cameras):
    rng = np.random.default_rng(seed)
    vectors, people, views = rng.normal(size=(25, 4)), rng.integers(0, 5, 25), rng.integers(0, cameras, 25)
    pairs = Pairs(codes(people), codes(views))
    np.testing.assert_allclose(pairs.covariances(vectors), listed_covariances(vectors, people, views), atol=1e-9)
    assert pairs.mean_squared_distance(vectors) == pytest.approx(
        cdist(vectors, vectors, "sqeuclidean")[views[:, None] != views].mean()
    )


def test_which_images_pair_up():
    people = list("aaabbb")
    assert Pairs.of(people, [1, 1, 2, 1, 2, 2]).same_count == 4
    assert (
        Pairs.of(people).same_count
        == Pairs.of(people, [1] * 6).same_count
        == Pairs.of(people, [1, 1, 1, 2, 2, 2]).same_count
        == 6
    )
    assert Pairs.of(people, None, ["x", "x", "y", "x", "x", "x"]).same_count == 2 + 3
    assert Pairs.of(people, [""] * 6, list("xxyxxy")).same_count == 2 + 2
    assert Pairs.of(people, [1, 1, 2, 1, 1, 1]).same_count == 2 + 3


def test_xqda_and_kissme_equal_plain_versions_in_feature_space():
    vectors, people, views = two_views(12, 40, cameras=3)
    same, different = listed_covariances(vectors, people, views)
    ratios, axes = linalg.eigh(different, same + 1e-3 * np.eye(40))
    expected = vectors @ axes[:, ratios > 1] * np.sqrt(1 - 1 / ratios[ratios > 1])
    np.testing.assert_allclose(pdist(XQDA().fit(vectors, people, views).transform(vectors)), pdist(expected), rtol=1e-4)
    values, axes = linalg.eigh(linalg.inv(same + 1e-3 * np.eye(40)) - linalg.inv(different + 1e-3 * np.eye(40)))
    expected = vectors @ axes * np.sqrt(values.clip(0))
    np.testing.assert_allclose(
        pdist(KISSME().fit(vectors, people, views).transform(vectors)), pdist(expected), rtol=1e-4
    )


def test_local_scatters_equal_their_pairwise_definition():
    vectors, people, _ = two_views(4, 14, shots=2)
    vectors, total = vectors - vectors.mean(0), len(people)
    affinity = linalg.block_diag(*(_local_affinity(vectors[people == person]) for person in range(4)))
    between = np.where(people[:, None] == people, affinity * (1 / total - 1 / 4), 1 / total)
    differences = vectors[:, None] - vectors
    expected = [
        np.einsum("ij,ija,ijb->ab", weights, differences, differences) / (2 * total)
        for weights in (between, affinity / 4)
    ]
    np.testing.assert_allclose(local_scatters(vectors, people), expected, atol=1e-10)


@pytest.mark.parametrize("width", [None, 3.0])
def test_nfst_collapses_each_training_identity(width):
    vectors, people, _ = two_views(10)
    embedded = NFST(kernel_width=width).fit(vectors, people).transform(vectors)
    assert embedded.shape == (20, 9)
    assert np.abs(embedded[::2] - embedded[1::2]).max() < 1e-3 * pdist(embedded[::2]).min()


def test_the_kernel_span_keeps_kernel_distances():
    vectors = two_views(10)[0]
    kernel = np.exp(-pdist(vectors, "sqeuclidean") / cdist(vectors, vectors, "sqeuclidean").mean())
    np.testing.assert_allclose(
        pdist(span.kernel_span(vectors, 100, 1.0).coordinates, "sqeuclidean"), 2 - 2 * kernel, atol=1e-8
    )


def test_a_capped_span_keeps_the_leading_components(monkeypatch):
    monkeypatch.setattr(span, "_EXACT_ROWS", 0)
    vectors = two_views(100, 300)[0]
    capped = span.linear_span(vectors, 40)
    spectrum = linalg.svdvals(vectors - vectors.mean(0))
    np.testing.assert_allclose(linalg.svdvals(capped.coordinates)[:14], spectrum[:14], rtol=0.01)
    np.testing.assert_allclose(capped.projection(np.eye(40))(vectors), capped.coordinates, atol=1e-5)


@pytest.mark.parametrize("learner", [*LEARNERS, PCCA])
@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_each_beats_plain_distance_on_unseen_identities_at_any_scale(learner, scale):
    vectors, people, views = two_views(90, 200)
    vectors = (vectors * scale).astype(np.float32)
    fitted, plain = (kind().fit(vectors[:120], people[:120], views[:120]) for kind in (learner, Euclidean))
    unseen = vectors[120:], people[120:], views[120:]
    assert fitted.score(*unseen) > plain.score(*unseen) + 0.3


@pytest.mark.parametrize("learner", [*LEARNERS, *COMPARISONS, Euclidean])
def test_wide_constant_duplicated_and_collapsed_input_stays_finite(learner):
    vectors = np.random.default_rng(0).random((7, 27000), np.float32)
    vectors[:, :5000], vectors[1], vectors[2] = 3, vectors[0], vectors[0]
    for rows in (vectors, np.ones_like(vectors)):
        embedded = learner().fit(rows, list("aabbbcd")).transform(rows)
        assert embedded.shape[1] >= 1
        assert np.isfinite(embedded).all()


@pytest.mark.parametrize(("people", "cause"), [("aaa", "two identities"), ("abc", "two images")])
def test_labels_with_nothing_to_learn_are_refused(people, cause):
    with pytest.raises(ValueError, match=cause):
        XQDA().fit(np.eye(3), list(people))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("learner", [*LEARNERS, *COMPARISONS, Euclidean, BlockNormalizer])
def test_scikit_learns_own_checks(learner):
    check_estimator(learner())


def test_grid_search_over_a_pipeline_from_files(people):
    dataset = crossview.read_dataset(people)
    search = GridSearchCV(make_pipeline(crossview.LOMO(), XQDA()), {"xqda__n_components": [1, None]}, cv=GroupKFold(2))
    with config_context(enable_metadata_routing=True):
        search.fit(dataset.paths, dataset.identities, groups=dataset.identities, cameras=dataset.cameras)
    assert search.best_params_ == {"xqda__n_components": None}


def test_fusion_weights_go_to_the_embedding_that_matches():
    vectors, people, views = two_views(60)
    weights, _ = matching_weights([HeldOut([vectors[:, :8], vectors[:, 8:14]], Pairs.of(people, views))])
    assert weights[0] > 20 * weights[1] >= 0


@pytest.mark.parametrize("shape", [(64, 1, 1), (70, 3001, 37), (600, 500, 64)])
@pytest.mark.parametrize("density", [0.1, 1])
def test_a_projection_equals_the_plain_product(shape, density):
    rng, (rows, length, outputs) = np.random.default_rng(0), shape
    vectors = (rng.random((rows, length)) * (rng.random((rows, length)) < density)).astype(np.float32)
    mean, matrix = vectors.mean(0), rng.normal(size=(length, outputs)).astype(np.float32)
    np.testing.assert_allclose(Projection(mean, matrix)(vectors), (vectors.astype(float) - mean) @ matrix, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_gram_matrix_of_partly_sparse_vectors(monkeypatch, dtype):
    monkeypatch.setattr(identity_span, "_BLOCK", 16)
    rng = np.random.default_rng(0)
    vectors = (rng.random((50, 200)) * (rng.random((50, 200)) < np.linspace(0, 1, 200) ** 3)).astype(dtype)
    centred = vectors - vectors.mean(0)
    np.testing.assert_allclose(identity_span.centred_gram(vectors, vectors.mean(0)), centred @ centred.T, atol=1e-4)


def test_the_laplacians_root_gives_the_same_identity_covariance():
    rng = np.random.default_rng(0)
    people, views, rows = np.arange(60) % 13, rng.integers(3, size=60), rng.normal(size=(60, 5))
    views[people == 0] = 1  # seen by one camera alone
    rooted = identity_span._laplacian_root(Pairs(people, views), float)(rows)
    first, second = np.nonzero(np.triu((people[:, None] == people) & (views[:, None] != views)))
    differences = rows[first] - rows[second]
    np.testing.assert_allclose(rooted.T @ rooted, differences.T @ differences / len(first), atol=1e-12)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_large_sets_get_one_direction_per_identity_and_nearly_the_exact_xqda(monkeypatch, scale):
    monkeypatch.setattr(identity_span, "_EXACT_ROWS", 0)
    vectors, people, views = two_views(200, 300)
    vectors = (5 + vectors).astype(np.float32) * scale
    known, unseen = ((vectors[rows], people[rows], views[rows]) for rows in (slice(240), slice(240, None)))
    pairs, centred = Pairs.of(*known[1:]), known[0] - known[0].mean(0, dtype=float)
    (found,) = identity_span.identity_spans(known[0], pairs, [1e-3])
    axes = found.projection(np.eye(119))
    np.testing.assert_allclose(axes(known[0]), found.coordinates, atol=1e-3)
    same = pairs.covariances(centred * np.linalg.norm(axes.matrix[:, 0]))[0]
    wanted = np.linalg.solve(same + 1e-3 * np.eye(300), (centred[::2] + centred[1::2])[1:].T)
    assert linalg.subspace_angles(wanted, axes.matrix).max() < 0.02
    quick, exact = (XQDA(max_span=limit).fit(*known) for limit in (120, 360))
    assert not np.array_equal(quick.transform(vectors), exact.transform(vectors))
    distances = [pdist(one.transform(unseen[0])) for one in (quick, exact)]
    assert np.abs(distances[0] / distances[1] - 1).mean() < 0.02
