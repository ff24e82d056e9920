import numpy as np
import pytest
from sklearn.decomposition import PCA, KernelPCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import crossview
from crossview import LADF, XQDA, InputError, RankSVM
from crossview.data.splits import make_trials


@pytest.fixture(scope="module")
def described(people):
    dataset = crossview.read_dataset(people)
    return dataset, PCA(12, random_state=0).fit_transform(crossview.LOMO().transform(dataset.paths))


@pytest.mark.parametrize(
    ("method", "learner"),
    [
        ("ladf", LADF()),
        ("ranksvm", RankSVM()),
        (make_pipeline("passthrough", LADF(C=3.0)), LADF(C=3.0)),
        (GridSearchCV(RankSVM(), {"C": [9.0]}, cv=2), RankSVM(C=9.0)),
    ],
)
def test_benchmark_ranks_by_a_pair_scorers_own_function(described, method, learner):
    dataset, vectors = described
    result, plain = crossview.benchmark(dataset, [method, "euclidean"], trials=1, features=vectors)
    trial = make_trials(dataset, "random", 1)[0]
    train, test = dataset.subset(trial.train), dataset.subset(trial.test)
    learner.fit(vectors[trial.train], train.identities, train.cameras)
    scores = learner.distances(vectors[trial.test], vectors[trial.test])
    expected = crossview.evaluate(scores, test.identities, test.identities, test.cameras, test.cameras).mean_ap
    assert result.mean_ap == pytest.approx(expected, abs=1e-3)
    assert learner.score(vectors[trial.test], test.identities, test.cameras) == pytest.approx(expected)
    assert abs(plain.mean_ap - expected) > 0.01


def test_the_report_draws_negative_scores(people, tmp_path):
    (result,) = crossview.benchmark(people, "lomo+ladf", trials=1)
    assert result.example.distances(result.example.query).min() < 0
    crossview.write_report(result, tmp_path / "report.html")
    assert "lomo+ladf" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("method", ["lomo+ladf", "GOG + RankSVM", make_pipeline(PCA(3), LADF())])
def test_what_needs_an_embedding_says_why_before_reading_the_data(method):
    with pytest.raises(InputError, match="not a distance between two vectors"):
        crossview.train("absent", method)
    for option in ("rerank", "by_track", "open_set"):
        with pytest.raises(InputError, match="one vector per image"):
            crossview.benchmark("absent", method, **{option: True})


@pytest.mark.parametrize("method", [make_pipeline(LADF(), XQDA()), make_pipeline(KernelPCA(), LADF())])
def test_a_pair_scorer_whose_scores_would_be_lost_is_refused(method):
    with pytest.raises(InputError, match="last step"):
        crossview.benchmark("absent", method)


@pytest.mark.parametrize("method", ["lomo+lmnn", "metric-ensembles"])
def test_a_trained_model_is_saved_and_finds_unseen_people(people, unseen, tmp_path, method):
    model = crossview.train(people, method, out=tmp_path / "a.model")
    paths = crossview.read_dataset(unseen).paths[:4]
    np.testing.assert_array_equal(crossview.load(tmp_path / "a.model").embed(paths), model.embed(paths))
    assert crossview.evaluate_model(model, unseen).rank1 > 0.5
