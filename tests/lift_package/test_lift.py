import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import mutual_info_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from lift import LIFT, InformationGainFeatures, LIFTFeatures, LinearSVM, MetaLevelFeatures
from lift.features import cluster_count
from lift.kmeans import kmeans
from lift.svm import platt
from lift.variants import information_gain
from prompt_opt.datasets import load_dataset
from prompt_opt.metrics import HIGHER_IS_BETTER, LIFT_METRICS
from prompt_opt.study import half_splits

LINE, SIDES = np.array([[0], [2], [10], [12], [30], [32], [50], [52]]), np.repeat([[3], [0]], 4, axis=0)


def test_equation_2():
    assert [cluster_count(0.07, 100, 900), cluster_count(0.1, 31, 11), cluster_count(1, 5, 3)] == [7, 2, 3]
    assert cluster_count(np.float32(0.1), 100, 100) == 10


@pytest.mark.parametrize("clusterer", [None, KMeans(n_init=3), AgglomerativeClustering()])
def test_features_by_hand(clusterer):
    (block,) = LIFTFeatures(0.5, 0, clusterer=clusterer).fit(LINE, SIDES).transform_blocks([[0]])
    assert sorted(block[0, :2]) + sorted(block[0, 2:]) == pytest.approx([1, 11, 31, 51])


def test_counts_may_differ_and_originals_are_appended():
    features = LIFTFeatures(0.25, negative_ratio=1, append_original=True).fit(LINE, SIDES)
    (row,) = features.transform([[1]])
    assert [row[0], *sorted(row[1:5]), row[5]] == pytest.approx([5, 29, 31, 49, 51, 1])
    assert len(features.get_feature_names_out()) == 6


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", lambda a, b: abs(a[0] - b[0])])
def test_equation_3_with_any_distance(data, metric):
    X, Y = data
    features = LIFTFeatures(0.2, 0, metric=metric).fit(sparse.csr_matrix(X), Y)
    expected = [cdist(X, centres.toarray(), metric) for centres in features.centres_]
    assert features.transform(sparse.csr_matrix(X)) == pytest.approx(np.hstack(expected), abs=1e-6)


def test_kmeans_clusters_as_well_as_scikit_learn():
    X = np.random.default_rng(0).normal(size=(500, 8))
    ours = np.mean([(cdist(X, kmeans(X, 12, seed)).min(axis=1) ** 2).sum() for seed in range(5)])
    assert ours < 1.02 * np.mean([KMeans(12, random_state=seed).fit(X).inertia_ for seed in range(5)])


def test_fewer_distinct_points_than_clusters():
    X = np.repeat([[1, 1], [200, 3]], 10, axis=0).astype(np.uint8)
    y = np.repeat([[1], [0]], 10, axis=0)
    assert (LIFT(1.0, 0).fit(X, y).predict(X) == y).all()


def test_sparse_features_stay_sparse():
    import tracemalloc

    X, Y = sparse.random(300, 200_000, 1e-4, "csr", rng=0), np.random.default_rng(0).integers(2, size=(300, 2))
    LIFT().fit(X[:20], Y[:20])
    tracemalloc.start()
    LIFT(0.02, 0).fit(X, Y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 200_000 * 8 / 5


@pytest.mark.parametrize("ratio", [0, -0.1, 1.01, np.nan, "0.1", None])
@pytest.mark.parametrize("kind", [LIFT, LIFTFeatures])
def test_a_bad_ratio(data, kind, ratio):
    with pytest.raises(ValueError, match=r"ratio must be a number in \(0, 1\]"):
        kind(ratio).fit(*data)


@pytest.mark.parametrize("learner", [None, RidgeClassifier(), GaussianNB()])
def test_any_learner_and_any_number_of_jobs(data, learner):
    X, Y = data
    one, two = (LIFT(0.3, 5, estimator=learner, n_jobs=jobs).fit(X, Y) for jobs in (1, 2))
    assert (one.decision_function(X) == two.decision_function(X)).all() and one.score(X, Y) > 0.85
    assert ((one.predict_proba(X) > 0.5) == one.predict(X)).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_svm_is_libsvms(data, form):
    X, y = data[0], data[1][:, 0] > 0
    expected = SVC(kernel="linear", C=0.5, tol=1e-8).fit(X, y).decision_function(X)
    assert LinearSVM(0.5, calibrate=False, tol=1e-8).fit(form(X), y).decision_function(X) == pytest.approx(
        expected, abs=5e-3
    )


def test_platt_scaling_is_a_logistic_fit_to_soft_targets():
    rng = np.random.default_rng(0)
    margins = rng.normal(size=200)
    y = rng.random(200) < expit(2 * margins - 1)
    soft = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((~y).sum() + 2))
    fit = LogisticRegression(C=1e12, tol=1e-10).fit(
        np.tile(margins, 2)[:, None], np.repeat([1, 0], 200), np.r_[soft, 1 - soft]
    )
    assert platt(margins, y) == pytest.approx((fit.coef_[0, 0], fit.intercept_[0]), abs=1e-4)


def test_information_gain_is_the_best_splits_mutual_information(data):
    X, y = data[0].round(), data[1][:, 0] > 0
    expected = [max(mutual_info_score(y, x <= t) for t in x) for x in X.T]
    assert information_gain(X, y) == pytest.approx(expected)
    (block,) = InformationGainFeatures(0.01).fit(X, y).transform_blocks(X)
    assert (block == X[:, np.argsort(expected)[::-1][:2]]).all()


def test_meta_level_features_by_hand():
    features = MetaLevelFeatures(2).fit([[3, 4], [6, 8], [0, -1]], [[1], [1], [0]])
    expected = [4, np.hypot(3, 8), 4, 11, 0.4, 0.4, np.hypot(1.5, 6), 0.4]
    assert features.transform([[3, 0]])[0] == pytest.approx(expected)
    assert next(features.training_blocks([[3, 4], [6, 8], [0, -1]], [[1], [1], [0]]))[0, 0] == 5


def test_yeast_is_near_table_3(shared):
    from protocol import published_means

    yeast = load_dataset("yeast")
    ((train, test),) = half_splits(len(yeast.Y), 1)
    scores = LIFT(random_state=0).fit(yeast.X[train], yeast.Y[train]).decision_function(yeast.X[test])
    for name, metric in LIFT_METRICS.items():
        excess = metric(yeast.Y[test], scores) - published_means(name)["yeast", "LIFT"]
        assert (-excess if name in HIGHER_IS_BETTER else excess) < 0.025, name


def test_a_cap_on_the_centres_changes_only_the_labels_past_it():
    X = np.random.default_rng(0).normal(size=(400, 3))
    Y = np.column_stack([X[:, 0] > 0, X[:, 1] > 1.7])
    free, capped = (LIFTFeatures(random_state=0, max_centres=cap).fit(X, Y).centres_ for cap in (None, 3))
    assert len(free[0]) > 30 and len(capped[0]) == 6 and (capped[0][:3, 0] > 0).all() and (capped[0][3:, 0] < 0).all()
    assert len(free[1]) <= 6 and (free[1] == capped[1]).all()
    with pytest.raises(ValueError, match="max_centres"):
        LIFTFeatures(max_centres=0).fit(X, Y)
