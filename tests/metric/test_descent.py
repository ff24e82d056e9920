"""The comparison learners against plain versions of their papers' objectives, on listed pairs and triplets."""

import itertools

import numpy as np
import pytest
from helpers import two_views
from scipy import optimize
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from crossview import ITML, LADF, LDML, LMNN, PCCA, PRDC, XQDA, Euclidean, InputError, MetricEnsemble, RankSVM
from crossview.metric import pair_batches as batching
from crossview.metric.descent import descend
from crossview.metric.ensemble import top_rank_objective
from crossview.metric.pair_batches import batch_members, pair_batches, random_triplets
from crossview.metric.pairs import Pairs
from crossview.metric.prdc import column_objective

K = 4
RNG = np.random.default_rng(0)
# Unequal identities under three cameras. None has over three matches, so PRDC and RankSVM use every triplet.
PEOPLE, VIEWS = np.array([0, 0, 0, 1, 1, 2, 2, 2, 2, 3, 4, 4]), np.array([0, 1, 2, 0, 1, 0, 0, 1, 2, 2, 1, 2])
X = 0.3 * (RNG.normal(size=(5, K))[PEOPLE] + RNG.normal(size=(len(PEOPLE), K)))
BATCHES = pair_batches(X, Pairs(PEOPLE, VIEWS))
PAIRS = [(i, j) for i, j in itertools.combinations(range(len(X)), 2) if VIEWS[i] != VIEWS[j]]
SAME, DIFFERENT = ([(i, j) for i, j in PAIRS if (PEOPLE[i] == PEOPLE[j]) == same] for same in (True, False))
BALANCE = len(SAME) / len(DIFFERENT)


def partners(i, pairs):
    return [a + b - i for a, b in pairs if i in (a, b)]


TRIPLETS = [(i, j, k) for i in range(len(X)) for j in partners(i, SAME) for k in partners(i, DIFFERENT)]


def distance(factor):
    return cdist(X @ factor, X @ factor, "sqeuclidean")


def plain_lmnn(factor):
    d, start = distance(factor), distance(np.eye(K))
    targets = [(i, j) for i in range(len(X)) for j in sorted(partners(i, SAME), key=start[i].__getitem__)[:2]]
    push = sum(max(0, 1 + d[i, j] - d[i, k]) for i, j in targets for k in partners(i, DIFFERENT))
    return (0.7 * sum(d[pair] for pair in targets) + 0.3 * push) / len(targets)


def itml_constraints(gamma):
    """Each pair with its sign, its bound and its weight."""
    upper, lower = np.percentile([distance(np.eye(K))[pair] for pair in PAIRS * 2], [5, 95])
    return [(pair, 1, upper, gamma) for pair in SAME] + [(pair, -1, lower, gamma * BALANCE) for pair in DIFFERENT]


def plain_itml(factor):
    d, metric = distance(factor), factor @ factor.T
    loss = np.trace(metric) - np.linalg.slogdet(metric)[1] - K
    for pair, sign, bound, weight in itml_constraints(2.0):
        ratio = (max if sign > 0 else min)(d[pair], bound) / bound
        loss += weight * (ratio - np.log(ratio) - 1)
    return loss


def plain_ldml(parameters):
    same = 1 / (1 + np.exp(distance(parameters[1:].reshape(K, K)) - parameters[0]))
    return -np.mean([np.log(same[pair]) for pair in SAME]) - np.mean([np.log(1 - same[pair]) for pair in DIFFERENT])


def plain_pcca(factor):
    d = distance(factor)
    near, far = (
        np.mean([np.log(1 + np.exp(3 * y * (d[pair] - 1))) / 3 for pair in pairs])
        for y, pairs in ((1, SAME), (-1, DIFFERENT))
    )
    return near + 10 * far


def plain_prdc(factor):
    d = distance(factor)
    return np.mean([np.log(1 + np.exp(d[i, j] - d[i, k])) for i, j, k in TRIPLETS])


def ladf_features(i, j):
    """f is linear in these. B is symmetric at the optimum, so both orders of a pair get one score."""
    x, z = X[i], X[j]
    return np.concatenate(
        [(np.outer(x, x) + np.outer(z, z)).ravel() / 2, (np.outer(x, z) + np.outer(z, x)).ravel() / 2, x + z]
    )


def plain_ladf(parameters):
    own, cross = parameters[: 2 * K * K].reshape(2, K, K)
    linear, bias = parameters[2 * K * K : -1], parameters[-1]

    def shortfall(pairs, y):
        both_orders = [(X[i], X[j]) for pair in pairs for i, j in (pair, pair[::-1])]
        scores = [x @ own @ x / 2 + z @ own @ z / 2 + x @ cross @ z + linear @ (x + z) + bias for x, z in both_orders]
        return sum(max(0, 1 - y * score) for score in scores) / 2

    return parameters[:-1] @ parameters[:-1] / 2 + 5 * (shortfall(SAME, 1) + BALANCE * shortfall(DIFFERENT, -1))


def plain_ranksvm(w):
    margins = np.array([w @ abs(X[i] - X[k]) - w @ abs(X[i] - X[j]) for i, j, k in TRIPLETS])
    return w @ w / 2 + 100 * np.mean(np.maximum(0, 1 - margins) ** 2)


EARLIER, FREE = np.hsplit(np.linalg.qr(RNG.normal(size=(K, K)))[0], [1])
GAPS, IMPOSTORS = RNG.normal(size=(3, 2, 5)), np.array([[1, 1, 0, 1, 1], [0, 1, 1, 1, 0]], bool)


def plain_ensemble(w):
    """The slack of the most violated of all rankings, found by trying every one."""
    slack = 0
    for query, impostors in enumerate(IMPOSTORS):
        margins = np.sort(w @ GAPS[:, query, impostors])
        rankings = map(np.array, itertools.product((0, 1), repeat=len(margins)))  # 1: put before the match
        slack += max(ahead[:2].sum() - ahead @ margins for ahead in rankings)
    return w @ w / 2 + 7 * slack / (2 * len(IMPOSTORS))


CASES = {
    "lmnn": (LMNN(n_neighbors=2, push_weight=0.3)._objective(BATCHES), plain_lmnn, (K, K)),
    "itml": (ITML(gamma=2.0)._objective(BATCHES), plain_itml, (K, K)),
    "ldml": (LDML()._objective(BATCHES), plain_ldml, (K * K + 1,)),
    "pcca": (PCCA()._objective(BATCHES), plain_pcca, (K, 2)),
    "prdc": (
        column_objective(BATCHES, random_triplets(BATCHES, 3, 0), EARLIER, FREE),
        lambda column: plain_prdc(np.column_stack([EARLIER, FREE @ column])),
        (K - 1,),
    ),
    "ladf": (LADF(C=5.0)._objective(BATCHES), plain_ladf, (2 * K * K + K + 1,)),
    "ranksvm": (RankSVM()._objective(BATCHES), plain_ranksvm, (K,)),
    "ensemble": (top_rank_objective([(GAPS, IMPOSTORS)], 2, 7.0), plain_ensemble, (3,)),
}


@pytest.mark.parametrize("name", CASES)
def test_the_loss_equals_a_plain_version_and_the_gradient_its_finite_differences(name):
    objective, plain, shape = CASES[name]
    for seed in range(3):
        point, direction = np.random.default_rng(seed).normal(size=(2, *shape))
        loss, gradient = objective(point)
        assert loss == pytest.approx(plain(point))
        slope = (plain(point + 1e-6 * direction) - plain(point - 1e-6 * direction)) / 2e-6
        assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-4)


def test_itml_reaches_the_metric_of_the_papers_bregman_projections():
    constraints, metric = itml_constraints(2.0), np.eye(K)
    duals, slacks = np.zeros(len(constraints)), [bound for _, _, bound, _ in constraints]
    for _, (c, ((i, j), sign, _, gamma)) in itertools.product(range(150), enumerate(constraints)):
        pulled = metric @ (X[i] - X[j])
        p = pulled @ (X[i] - X[j])
        alpha = min(duals[c], sign * gamma / (gamma + 1) * (1 / p - 1 / slacks[c]))
        slacks[c], duals[c] = gamma * slacks[c] / (gamma + sign * alpha * slacks[c]), duals[c] - alpha
        metric += sign * alpha / (1 - sign * alpha * p) * np.outer(pulled, pulled)
    factor = ITML(gamma=2.0, tol=1e-12)._solve(BATCHES)[0]
    np.testing.assert_allclose(factor @ factor.T, metric, atol=1e-4)


def test_ladf_reaches_the_loss_of_a_support_vector_machine_on_listed_pairs():
    features, signs = [ladf_features(*pair) for pair in SAME + DIFFERENT], [1] * len(SAME) + [-1] * len(DIFFERENT)
    svm = SVC(kernel="linear", C=5.0, class_weight={1: 1, -1: BALANCE}, tol=1e-6).fit(features, signs)
    best = plain_ladf(np.append(svm.coef_[0], svm.intercept_))
    assert LADF(C=5.0)._solve(BATCHES)[1][-1] == pytest.approx(best, rel=0.01)


def test_prdc_adds_orthogonal_columns_that_each_lower_its_loss():
    factor, losses = PRDC()._solve(BATCHES)
    assert factor.shape[1] > 1
    np.testing.assert_allclose(np.triu(factor.T @ factor, 1), 0, atol=1e-9)
    np.testing.assert_allclose(losses, [plain_prdc(factor[:, :count]) for count in range(len(losses))])
    assert (np.diff(losses) < 0).all()


def test_the_ensembles_weights_reach_the_lowest_loss_that_is_not_negative():
    weights, losses = descend(CASES["ensemble"][0], np.ones(3), 100, 1e-7, non_negative=True)
    best = optimize.differential_evolution(plain_ensemble, [(0, 5)] * 3, maxiter=20, rng=0)
    assert weights.min() >= 0
    assert losses[-1] <= best.fun * 1.01


def test_the_ensemble_sums_its_descriptors_weighted_distances_and_prefers_the_telling_one():
    vectors, people, views = two_views(60, 30)
    ensemble = MetricEnsemble((8, 22), Euclidean()).fit(vectors, people, views)
    assert ensemble.weights_[0] > 0.9
    assert ensemble.loss_ < ensemble.initial_loss_
    parts = [cdist(part, part, "sqeuclidean") / part.var(0).sum() for part in np.hsplit(vectors, [8])]
    embedded = ensemble.transform(vectors)
    np.testing.assert_allclose(
        cdist(embedded, embedded, "sqeuclidean"), np.tensordot(ensemble.weights_, parts, 1), atol=1e-4
    )


@pytest.mark.parametrize("learner", [LMNN, ITML, LDML, PRDC, PCCA, LADF, RankSVM])
def test_each_lowers_its_loss_and_learns_from_batches_too(learner, monkeypatch):
    monkeypatch.setattr(batching, "_BATCH_ROWS", 100)
    vectors, people, views = two_views(180, 16)
    fitted, plain = (kind().fit(vectors[:300], people[:300], views[:300]) for kind in (learner, Euclidean))
    assert fitted.loss_history_[-1] < 0.8 * fitted.initial_loss_
    unseen = vectors[300:], people[300:], views[300:]
    assert fitted.score(*unseen) > plain.score(*unseen) + 0.3


@pytest.mark.parametrize("images", [3, 300])
def test_batches_hold_every_row_once_and_several_identities_each(images):
    people = np.arange(900) // images
    batches = batch_members(Pairs(people, np.arange(900) % 2), 300, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(900))
    assert all(250 <= len(rows) <= 350 and len(set(people[rows])) > 1 for rows in batches)
    assert min(np.unique(people[rows], return_counts=True)[1].min() for rows in batches) >= 3


@pytest.mark.parametrize(
    ("learner", "cause"),
    [
        (LMNN(push_weight=0), "push_weight"),
        (LMNN(n_neighbors=0), "n_neighbors"),
        (ITML(gamma=-1), "gamma"),
        (PCCA(beta=0), "beta"),
        (RankSVM(C=0), "C must"),
        (MetricEnsemble((1, 2), XQDA()), "add up to 4"),
        (MetricEnsemble(learner=LADF()), "that embed"),
    ],
)
def test_impossible_settings_are_refused_by_name(learner, cause):
    with pytest.raises(InputError, match=cause):
        learner.fit(X, PEOPLE, VIEWS)
