"""A sparse Y, and rows in blocks, must give what dense arrays give."""

from functools import partial

import literal
import numpy as np
import pytest
from hypothesis import given, settings
from scipy import sparse
from scipy.stats import rankdata
from sklearn.preprocessing import normalize

from prompt_opt import PROMPT, PROMPTCV, TableRanker, metrics
from prompt_opt.common import row_blocks
from prompt_opt.datasets import load_dataset
from prompt_opt.targets import Grades, grades_from_scores
from prompt_opt.targets.grades import best_labels
from support.generated import tagged_texts

MEASURES = [
    *metrics.NAMED_METRICS.values(),
    *(partial(each, k=2) for each in (metrics.ndcg, metrics.precision_at_k, metrics.recall_at_k)),
    *(partial(metrics.f1, average=each) for each in ("macro", "samples")),
]


@settings(max_examples=40)
@given(literal.cases())
def test_metrics_are_the_same_in_blocks_of_sparse_rows(case):
    _, Y, mask, scores = case
    whole, skipped = [measure(Y, scores, mask=mask) for measure in MEASURES], metrics.left_out(Y, mask=mask)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_blocks, "BLOCK_CELLS", 7)
        for measure, expected in zip(MEASURES, whole, strict=True):
            found = measure(sparse.coo_array(Y), scores, mask=sparse.csr_matrix(mask))
            assert np.allclose(found, expected, equal_nan=True), measure
        assert metrics.left_out(sparse.csr_matrix(Y), mask=mask) == skipped
    thin, full = Grades.of(sparse.csc_matrix(Y), mask), Grades.of(Y, mask)
    assert np.array_equal(thin.extremes(), full.extremes(), equal_nan=True)


@pytest.mark.parametrize("entry", [-1, np.nan, np.inf, 1j])
def test_a_sparse_y_is_checked_as_a_dense_one(entry):
    with pytest.raises(ValueError, match="negative|NaN|complex"):
        Grades.of(sparse.csr_matrix([[entry, 0], [1, 0]]))
    assert Grades.of(sparse.csr_matrix([[-1, 1]])).values.tolist() == [[0, 1]]
    assert Grades.of(sparse.csr_matrix([[np.nan, 1]]), [[1, 0]]).mask.tolist() == [[True, False]]


def test_the_best_of_many_labels_and_their_grades_by_the_plain_formulas():
    scores = np.random.default_rng(0).integers(-20, 20, (30, 60)).astype(float)
    assert (best_labels(scores, 4) == np.argsort(-scores, kind="stable")[:, :4]).all()
    ranks = rankdata(scores, "min", axis=1) - (scores <= 0).sum(axis=1, keepdims=True)
    assert (grades_from_scores(scores) == np.where(scores > 0, ranks, 0)).all()


def test_answers_and_the_search_are_the_same_in_blocks(monkeypatch):
    X, Y = tagged_texts(120, 30, 20)
    tags = [[f"t{k}" for k in row.indices] for row in Y[:60]] + [["never seen"]] * 60

    def answers(model):
        return model.predict_tags(X), model.top_tags(X, 2).round(9).to_dict("list"), round(model.score(X, tags), 9)

    search = PROMPTCV([0.3, 3], cv=2, tol=1e-4, threshold="f1")
    model = search.fit(X, Grades(Y.toarray(), [f"t{k}" for k in range(20)]))
    expected, grades, losses, chances = (
        answers(model),
        model.predict_grades(X),
        model.cv_losses_,
        model.predict_proba(X),
    )
    monkeypatch.setattr(row_blocks, "BLOCK_CELLS", 300)
    monkeypatch.setattr("prompt_opt.models.fold_fits.MAX_SCORES", 0)
    assert answers(model) == expected
    assert (model.predict_grades(X, sparse=True).toarray() == grades).all()
    assert sparse.issparse(found := model.predict(X, sparse=True))
    assert (found.toarray() == (grades > 0)).all()
    assert np.allclose(search.fit(X, Y).cv_losses_, losses, atol=1e-2)
    assert np.allclose(search.predict_proba(X), chances, atol=0.02)


def test_no_features_among_many_labels_is_as_good_as_a_fitted_intercept():
    _, Y = tagged_texts(3000, 10, 400)
    fitted = PROMPT(solver="stream", tol=0.01).fit(np.zeros((3000, 1)), Y).intercept_
    ours, theirs = (metrics.pro_loss(Y, np.tile(each, (3000, 1))) for each in (literal.featureless(Y), fitted))
    assert ours < theirs + 0.01


def test_a_promise_of_recall_holds_where_the_labels_are_taken_apart(shared):
    data = load_dataset("enron", download=False)
    X, Y = normalize(data.X), np.asarray(data.Y) > 0
    recalls = []
    for seed in range(6):
        train, test = np.array_split(np.random.default_rng(seed).permutation(len(Y)), 2)
        model = TableRanker(scale=False, threshold="recall:0.9").fit(X[train], Y[train])
        assert model.solver_ == "working-set"
        recalls.append(np.mean((model.predict(X[test]) * Y[test]).sum(axis=1) / Y[test].sum(axis=1)))
    assert 0.9 <= np.mean(recalls) <= 0.94
