import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import mutual_info_score, pairwise_distances
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from lift import LIFT, BinaryLIFT, InformationGainFeatures, LIFTFeatures, LinearSVM, MetaLevelFeatures
from lift.features import cluster_count
from lift.kmeans import kmeans
from lift.sparse_hinge import fit_rows
from lift.svm import platt
from lift.variants import information_gain
from prompt_opt.common.binary import binary_scores, fit_binary
from prompt_opt.common.estimator import seeded
from prompt_opt.datasets import load_dataset
from prompt_opt.metrics import LIFT_METRICS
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
@pytest.mark.slow
def test_any_learner_and_any_number_of_jobs(data, learner):
    X, Y = data
    one, two = (LIFT(0.3, 5, estimator=learner, n_jobs=jobs).fit(X, Y) for jobs in (1, 2))
    assert (one.decision_function(X) == two.decision_function(X)).all()
    assert one.score(X, Y) > 0.85
    assert ((one.predict_proba(X) > 0.5) == one.predict(X)).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_svm_is_libsvms(data, form):
    X, y = data[0], data[1][:, 0] > 0
    expected = SVC(kernel="linear", C=0.5, tol=1e-8).fit(X, y).decision_function(X)
    assert LinearSVM(0.5, calibrate=False, tol=1e-8).fit(form(X), y).decision_function(X) == pytest.approx(
        expected, abs=5e-3
    )


def svm_objective(X, y, w, b, C):
    return w @ w / 2 + C * np.maximum(0, 1 - (2 * y - 1) * (X @ w + b)).sum()


def words(seed, n=700, d=60, rate=0.05):
    """Sparse counts with empty and repeated rows, and a rare label."""
    rng = np.random.default_rng(seed)
    X = rng.poisson(0.08, (n, d)).astype(float)
    X[:20], X[20:40] = 0, X[40:60]
    signal = X @ rng.normal(size=d) + rng.normal(size=n)
    return sparse.csr_matrix(X), signal > np.quantile(signal, 1 - rate)


@pytest.mark.parametrize("seed, rate, C", [(0, 0.01, 1), (1, 0.05, 0.1), (2, 0.5, 1), (3, 0.97, 1)])
def test_coordinate_ascent_reaches_libsvms_objective_on_a_subset(seed, rate, C):
    (X, y), rows = words(seed, 2000, rate=rate), np.arange(300, 2000)
    w, b = fit_rows(X, y, rows, C, 1e-3)
    best = SVC(kernel="linear", C=C, tol=1e-6).fit(X[rows].toarray(), y[rows])
    optimum = svm_objective(X[rows], y[rows], best.coef_[0], best.intercept_[0], C)
    assert optimum * (1 - 1e-5) <= svm_objective(X[rows], y[rows], w, b, C) <= optimum / (1 - 1e-3)


def test_what_coordinate_ascent_leaves_is_still_solved():
    X, y = words(0, 200, rate=0.3)
    X = sparse.csr_matrix(X.toarray() * np.geomspace(1, 300, 60))
    assert fit_rows(X, y, np.arange(200), 1.0, 1e-3) is None
    ours, best = LinearSVM(calibrate=False).fit(X, y), SVC(kernel="linear").fit(X.toarray(), y)
    assert ours.decision_function(X) == pytest.approx(best.decision_function(X.toarray()), abs=0.02)


@pytest.mark.parametrize("n", [17, 1001, 2500])
def test_admm_reaches_libsvms_objective_whatever_the_tiles(n):
    rng = np.random.default_rng(n)
    X = rng.normal(5, 1, (n, 4))
    y = X[:, 0] + rng.normal(size=n) > 5
    ours, best = LinearSVM(calibrate=False).fit(X, y), SVC(kernel="linear", tol=1e-6).fit(X, y)
    found, optimum = (svm_objective(X, y, model.coef_[0], model.intercept_[0], 1) for model in (ours, best))
    assert optimum * (1 - 1e-5) <= found <= optimum / (1 - 5e-3)


@pytest.mark.parametrize(
    "learner", [LinearSVM(), BinaryLIFT(estimator=LinearSVM()), BinaryLIFT(estimator=RidgeClassifier())]
)
def test_a_learner_inside_another_is_the_learner_by_itself(learner):
    X, y = words(0, 200, rate=0.3)
    inside, alone = fit_binary(learner, X, y, 7), seeded(learner, 7).fit(X, y)
    assert (binary_scores(inside, X) == alone.decision_function(X)).all()
    assert repr(inside) == repr(alone)
    assert not hasattr(learner, "classes_")
    with pytest.raises(ValueError, match="NaN"):
        binary_scores(inside, X * np.nan)
    with pytest.raises(ValueError, match="features"):
        binary_scores(inside, X[:, :5])


def test_a_subclass_keeps_its_own_fit():
    class Flipped(LinearSVM):
        def fit(self, X, y):
            return super().fit(X, 1 - y)

    X, y = words(0, 200, rate=0.3)
    plain, flipped = (binary_scores(fit_binary(kind(), X, y, 0), X) for kind in (LinearSVM, Flipped))
    assert np.corrcoef(plain, flipped)[0, 1] < -0.99


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_kmeans_ends_where_each_centre_is_the_mean_of_its_nearest_rows(form):
    X = sparse.random(400, 30, 0.15, rng=0).toarray()
    centres = kmeans(form(X), 9, 0)
    nearest = cdist(X, centres).argmin(axis=1)
    assert centres == pytest.approx(np.array([X[nearest == j].mean(axis=0) for j in range(9)]))


def test_a_slight_shift_of_a_flat_fits_intercept_does_not_make_a_rare_label_certain(monkeypatch):
    X = np.random.default_rng(0).normal(size=(500, 1))
    y = X[:, 0] + np.random.default_rng(1).normal(size=500) > 2
    monkeypatch.setattr("lift.svm.fit_subsets", lambda *_: (np.full((6, 1), 1e-3), -1 - 0.005 * np.sign(np.arange(6))))
    assert LinearSVM(random_state=0).fit(X, y).predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)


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
    assert information_gain(sparse.csc_matrix(X), y) == pytest.approx(expected)
    (block,) = InformationGainFeatures(0.01).fit(X, y).transform_blocks(X)
    assert (block == X[:, np.argsort(expected)[::-1][:2]]).all()


def test_meta_level_features_by_hand():
    features = MetaLevelFeatures(2).fit([[3, 4], [6, 8], [0, -1]], [[1], [1], [0]])
    expected = [4, np.hypot(3, 8), 4, 11, 0.4, 0.4, np.hypot(1.5, 6), 0.4]
    assert features.transform([[3, 0]])[0] == pytest.approx(expected)
    assert next(features.training_blocks([[3, 4], [6, 8], [0, -1]], [[1], [1], [0]]))[0, 0] == 5


def test_meta_level_features_keep_sparse_rows_sparse(monkeypatch):
    X = sparse.random(60, 2000, density=0.005, format="csr", random_state=0)
    y = np.arange(60) < 30
    filled = []

    def spy(rows, reference, metric):
        filled.append(sparse.csr_matrix(rows).nnz)
        return pairwise_distances(rows, reference, metric=metric)

    monkeypatch.setattr("lift.variants.pairwise_distances", spy)
    (block,) = MetaLevelFeatures(1).fit(X, y[:, None]).transform_blocks(X)
    assert set(filled) == {X.nnz}
    assert block[:, 3] == pytest.approx(np.linalg.norm(X.toarray() - X[y].toarray().mean(axis=0), axis=1))


def test_meta_level_l2_distances_ignore_a_column_far_from_zero():
    X = np.random.default_rng(0).normal(size=(30, 3))
    y = np.arange(30) < 10
    moved = X + [1.7e9, 0, 0]
    (block,) = MetaLevelFeatures(1).fit(moved, y[:, None]).transform_blocks(moved)
    expected = np.c_[cdist(X, X[y]).min(axis=1), cdist(X, X[y].mean(axis=0, keepdims=True))]
    assert block[:, [0, 3]] == pytest.approx(expected, abs=1e-5)


def test_yeast_is_near_table_3(shared):
    from support.protocol import published_values

    yeast = load_dataset("yeast")
    ((train, test),) = half_splits(len(yeast.Y), 1)
    scores = LIFT(random_state=0).fit(yeast.X[train], yeast.Y[train]).decision_function(yeast.X[test])
    for name, metric in LIFT_METRICS.items():
        excess = metric(yeast.Y[test], scores) - published_values(name)["mean"]["yeast", "LIFT"]
        assert (-excess if LIFT_METRICS[name].higher_is_better else excess) < 0.025, name


def test_a_cap_on_the_centres_changes_only_the_labels_past_it():
    X = np.random.default_rng(0).normal(size=(400, 3))
    Y = np.column_stack([X[:, 0] > 0, X[:, 1] > 1.7])
    free, capped = (LIFTFeatures(random_state=0, max_centres=cap).fit(X, Y).centres_ for cap in (None, 3))
    assert len(free[0]) > 30
    assert len(capped[0]) == 6
    assert (capped[0][:3, 0] > 0).all()
    assert (capped[0][3:, 0] < 0).all()
    assert len(free[1]) <= 6
    assert (free[1] == capped[1]).all()
    with pytest.raises(ValueError, match="max_centres"):
        LIFTFeatures(max_centres=0).fit(X, Y)
