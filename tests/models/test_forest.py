import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor

from prompt_opt import AutoPROMPT, load_model, save_model
from prompt_opt.ensemble.forest import Forest
from prompt_opt.metrics import kendall_tau


@pytest.mark.parametrize(("seed", "n_labels", "n_rows"), [(0, 1, 40), (1, 4, 700), (2, 3, 1)])
def test_the_arrays_give_what_scikit_learn_predicts(seed, n_labels, n_rows):
    rng = np.random.default_rng(seed)
    X, Y = rng.normal(size=(n_rows, 3)).round(1), rng.random((n_rows, n_labels))
    forest = ExtraTreesRegressor(7, random_state=seed).fit(X, Y if n_labels > 1 else Y[:, 0])
    new = np.r_[X, rng.normal(size=(9, 3))]
    expected = forest.predict(new).reshape(len(new), -1)
    assert Forest.of(forest)(new) == pytest.approx(expected, abs=1e-6)
    assert Forest.of(forest).times(3)(sparse.csr_matrix(new)) == pytest.approx(3 * expected, abs=1e-6)


def test_a_tree_with_a_cycle_is_refused():
    with pytest.raises(ValueError, match="after their parent"):
        Forest(np.array([0]), np.array([0]), np.array([0.0]), np.array([[0, -1]]), np.ones((1, 2)))


def test_trees_find_a_chequerboard_that_few_landmarks_miss_and_are_saved(tmp_path):
    X = np.random.default_rng(0).random((900, 2))
    Y = np.where((np.floor(4 * X).sum(axis=1) % 2 == 0)[:, None], [3, 2, 1], [1, 2, 3])
    blend = AutoPROMPT(cv=2, max_landmarks=8).fit(X[:600], Y[:600])
    kernels = AutoPROMPT(cv=2, max_landmarks=8, members=["margin", "least_squares"]).fit(X[:600], Y[:600])
    assert kendall_tau(Y[600:], blend.decision_function(X[600:])) > 0.7
    assert kendall_tau(Y[600:], kernels.decision_function(X[600:])) < 0.5
    assert blend.describe().splitlines()[1].endswith("extra trees on grades")
    loaded = load_model(save_model(blend, tmp_path / "m"))
    assert (loaded.decision_function(X) == blend.decision_function(X)).all()


def test_trees_alone_refuse_sparse_features():
    X = sparse.random(30, 200, 0.02, random_state=0, format="csr")
    with pytest.raises(ValueError, match="dense features only"):
        AutoPROMPT(members=["trees"], cv=2).fit(X, np.arange(60).reshape(30, 2) % 3)
