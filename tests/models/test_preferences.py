"""`Preferences` as y, against `Problem.from_rows` and literal formulas; and rankings with ties."""

import io
from itertools import permutations

import literal
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lift import LIFT, LIFTFeatures
from prompt_opt import (
    PROMPT,
    PROMPTCV,
    AutoPROMPT,
    Blend,
    BoostedPROMPT,
    Preferences,
    Problem,
    TableRanker,
    audit,
    evaluate_file,
    influence,
    leave_one_out_scores,
    load_model,
    save_model,
    solve,
)
from prompt_opt.baselines import BinaryRelevance, RankSVM
from prompt_opt.cli import main
from prompt_opt.metrics import kendall_tau, preference_loss, pro_loss, tau_x
from prompt_opt.study import run_study
from prompt_opt.targets import grades_from_scores

RNG = np.random.default_rng(0)
N, Q = 150, 4
X = RNG.normal(size=(N, 3))
TRUE = np.c_[X @ RNG.normal(size=(3, Q)), np.zeros(N)]
NAMES = list("abcd")


def compared(count, labels=Q, seed=0, **options):
    """Random entries, of which a few are wrong. With Q + 1 labels some involve the threshold."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(N, size=count)
    first, second = np.argsort(rng.random((count, labels)))[:, :2].T
    wins = TRUE[rows, first] - TRUE[rows, second] + 0.2 * rng.normal(size=count) > 0
    higher, lower = np.where(wins, [first, second], [second, first])
    return Preferences(rows, higher, lower, shape=(N, Q), **options)


RANKING = compared(600, label_names=NAMES)
MIXED = compared(900, Q + 1, weight=RNG.uniform(0, 2, 900), tied=RNG.random(900) < 0.1)
LONG = pd.DataFrame(
    {"item": RANKING.instance + 500, "better": np.take(NAMES, RANKING.higher), "worse": np.take(NAMES, RANKING.lower)}
)
TABLE = pd.DataFrame(X, np.arange(N) + 500, ["u", "v", "w"])


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "logistic"])
def test_the_problem_is_that_of_from_rows(loss):
    y, tied = MIXED, MIXED.tied
    weights = RNG.uniform(0, 2, N)
    both = [np.r_[a, b[tied]] for a, b in [(y.instance, y.instance), (y.higher, y.lower), (y.lower, y.higher)]]
    cost = np.r_[y.weight, y.weight[tied]] * weights[both[0]]
    margins = np.r_[~tied, np.zeros(tied.sum())]
    problem = Problem.from_rows(X, *both, cost, n_labels=Q, lam=0.3, loss=loss, margins=margins)
    model = PROMPT(0.3, loss=loss, tol=1e-6).fit(X, y, weights)
    assert model.objective_ == pytest.approx(problem.objective(model.w_))
    assert model.objective_ == pytest.approx(solve(problem, "clarabel").objective, rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_from_grades_gives_the_papers_pairs_under_each_cells_weight(seed):
    rng = np.random.default_rng(seed)
    Y = np.ma.MaskedArray(rng.integers(0, 4, (N, Q)), rng.random((N, Q)) < 0.1 * seed)
    papers = Problem.from_data(X, Y)
    w = rng.normal(size=papers.n_weights)
    assert Problem.from_data(X, Preferences.from_grades(Y)).objective(w) == pytest.approx(papers.objective(w))
    trust = rng.uniform(0, 2, (N, Q) if seed % 2 else Q)
    cells = np.c_[np.broadcast_to(trust, (N, Q)), np.ones(N)]
    row, higher, lower, cost = papers.rows()
    expected = Problem.from_rows(X, row, higher, lower, cost * cells[row, higher] * cells[row, lower], n_labels=Q)
    assert Problem.from_data(X, Preferences.from_grades(Y, trust)).objective(w) == pytest.approx(expected.objective(w))
    y, scores = Preferences.from_grades(Y), rng.integers(-1, 2, (N, Q))
    assert preference_loss(y, scores) * y.weight.sum() / N == pytest.approx(pro_loss(Y, scores))


def test_label_weights_are_matched_by_name():
    Y = pd.DataFrame(RNG.integers(0, 2, (5, Q)), columns=NAMES)
    trust = pd.Series([1.0, 2, 3, 4], NAMES)
    assert np.array_equal(*(Preferences.from_grades(Y, each).weight for each in (trust[::-1], trust.to_numpy())))


def test_preference_loss_and_tau_x_follow_their_formulas():
    scores = RNG.integers(-1, 2, (N, Q))
    outputs = np.c_[scores, np.zeros(N)]
    entries = zip(outputs[MIXED.instance, MIXED.higher], outputs[MIXED.instance, MIXED.lower], MIXED.tied, strict=True)
    wrong = [a != b if tied else (a < b) + (a == b) / 2 for a, b, tied in entries]
    assert preference_loss(MIXED, scores) == pytest.approx(np.average(wrong, weights=MIXED.weight))
    Y = RNG.integers(0, 3, (N, Q))
    signs = [
        (1 if y[j] >= y[k] else -1) * (1 if s[j] >= s[k] else -1)
        for y, s in zip(Y, scores, strict=True)
        for j, k in permutations(range(Q), 2)
    ]
    assert tau_x(Y, scores) == pytest.approx(np.mean(signs))


def test_indexing_takes_each_rows_entries():
    rows = [3, 3, 149, 0]
    taken = MIXED[rows]
    for place, row in enumerate(rows):
        assert np.array_equal(taken.weight[taken.instance == place], MIXED.weight[MIXED.instance == row])
    assert MIXED[10:20].shape == MIXED[np.arange(N) < 10].shape == (10, Q)


MODELS = {
    "plain": PROMPT(),
    "search": PROMPTCV(),
    "smooth search": PROMPTCV(loss="squared_hinge", kernel="auto", metric="ndcg", cv=KFold(3)),
    "kernel": PROMPT(10, kernel="rbf"),
    "LIFT": PROMPTCV([0.1, 1], features=LIFTFeatures(0.2), cv=2),
    "table": TableRanker(),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_learns_complete_rankings_and_is_saved(name, tmp_path):
    model = load_model(save_model(clone(MODELS[name]).fit(X, RANKING), tmp_path / "m"))
    grades = model.predict_grades(X)
    assert (np.sort(grades) == [1, 2, 3, 4]).all()
    assert kendall_tau(TRUE[:, :Q] + 100, grades) > 0.8
    assert model.predict_tags(X)[0].count(">") == 3
    assert model.score(X, RANKING) == -preference_loss(RANKING, model.decision_function(X))
    with pytest.raises(ValueError, match="involved the threshold"):
        model.predict(X)


def test_entries_with_the_threshold_give_sets_and_probabilities():
    model = PROMPTCV(loss="logistic").fit(X, MIXED)
    assert model.metric_ == "preference_loss"
    assert np.mean(model.predict(X) == (TRUE[:, :Q] > 0)) > 0.9
    assert np.mean((model.predict_proba(X) > 0.5) == (TRUE[:, :Q] > 0)) > 0.9
    with pytest.raises(ValueError, match="involved the threshold"):
        PROMPTCV(threshold="recall:0.9").fit(X, RANKING)


def test_scikit_learns_splitters_and_our_studies_take_them():
    model = make_pipeline(StandardScaler(), PROMPT())
    found = cross_val_score(model, X, RANKING, cv=3)
    expected = [clone(model).fit(X[a], RANKING[a]).score(X[b], RANKING[b]) for a, b in KFold(3).split(X)]
    assert found == pytest.approx(expected)
    assert GridSearchCV(PROMPT(), {"lam": [1e-6, 1]}, cv=2).fit(X, MIXED).best_params_ == {"lam": 1}
    assert train_test_split(X, RANKING, test_size=50)[3].shape == (50, Q)
    records = run_study({"toy": (X, RANKING)}, {"PROMPT": model}, splits=KFold(3), progress=False)
    assert records["preference_loss"].tolist() == pytest.approx(-found)


def test_leave_one_out_influence_and_the_layer_agree_with_refits():
    model = PROMPT(loss="logistic", tol=1e-9)

    def refit(weight):
        return clone(model).fit(X, MIXED, np.where(np.arange(N) == 0, weight, 1))

    seen, left_out = (refit(weight).decision_function(X)[0] for weight in (1, 0))
    found = leave_one_out_scores(refit(1), X, MIXED)[0]
    assert np.linalg.norm(found - left_out) < 0.15 * np.linalg.norm(seen - left_out)
    test = Problem.from_data(X[:20], MIXED[:20], 1 / 20, loss="logistic")
    up, down = (test.objective(w) - w @ w / 2 for w in (refit(1.05).w_, refit(0.95).w_))
    assert influence(refit(1), X, MIXED, X[:20], MIXED[:20])[0] == pytest.approx((up - down) / 0.1, rel=0.03)
    with pytest.raises(ValueError, match="labels differ"):
        leave_one_out_scores(refit(1), X, compared(900, Q + 1))

    torch = pytest.importorskip("torch")
    weights = torch.ones(N, dtype=torch.float64, requires_grad=True)
    coef, _ = pytest.importorskip("prompt_opt.torch").PROMPTLayer()(torch.tensor(X), MIXED, sample_weight=weights)
    coef[0, 0].backward()
    assert weights.grad[0].item() == pytest.approx((refit(1.05).coef_ - refit(0.95).coef_)[0, 0] / 0.1, rel=0.03)


@pytest.mark.parametrize(
    "model", [AutoPROMPT(cv=2), Blend([PROMPT()]), BoostedPROMPT(), LIFT(), BinaryRelevance(), RankSVM()], ids=repr
)
def test_a_learner_that_needs_grades_says_so(model):
    if isinstance(model, BoostedPROMPT):
        pytest.importorskip("lightgbm", reason="needs the lightgbm extra")
    with pytest.raises(ValueError, match="needs grades, and was given Preferences"):
        model.fit(X, MIXED)


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: Preferences([2], [0], [1], (2, 2)), "instance is out of range"),
        (lambda: Preferences([0], [3], [1], (2, 2)), "higher is out of range"),
        (lambda: Preferences([0], [0], [-1], (2, 2)), "lower is out of range"),
        (lambda: Preferences([0], [1], [1], (2, 2)), "against itself"),
        (lambda: Preferences([0], [0], [1], (2, 2), [-1]), "not negative"),
        (lambda: PROMPT().fit(X[:5], RANKING), "X has 5 rows"),
        (lambda: PROMPT(term_weights=(1, 1, 2, 1)).fit(X, RANKING), "needs grades"),
        (lambda: pro_loss(RANKING, TRUE[:, :Q]), "needs grades"),
        (lambda: audit(PROMPT().fit(X, MIXED), X, MIXED), "needs grades"),
        (lambda: PROMPT().fit(TABLE[1:], LONG), "no item of the features"),
        (lambda: make_pipeline(StandardScaler(), PROMPT()).fit(TABLE, LONG), "from_table"),
    ],
)
def test_a_clear_error(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_a_long_table_in_python_and_by_the_command(tmp_path, monkeypatch, capsys):
    expected = TableRanker().fit(TABLE, RANKING).predict_tags(TABLE)
    assert TableRanker().fit(TABLE, LONG).predict_tags(TABLE) == expected
    assert TableRanker().fit(TABLE.reset_index(names="item"), LONG).predict_tags(TABLE) == expected
    assert PROMPT(tol=1e-8).fit(TABLE[::-1], LONG).coef_ == pytest.approx(
        PROMPT(tol=1e-8).fit(X, RANKING).coef_, abs=1e-2
    )
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index_label="item")
    LONG.to_csv("c.csv", index=False)
    assert main(["fit", "t.csv", "--ratings", "c.csv", "--out", "m", "--jobs", "1"]) == 0
    assert "Preference loss" in capsys.readouterr().out
    assert main(["predict", "m", "t.csv"]) == 0
    assert pd.read_csv(io.StringIO(capsys.readouterr().out))["labels"].tolist() == expected
    assert main(["evaluate", "m", "t.csv", "--ratings", "c.csv"]) == 0
    assert f"{-load_model('m').score(TABLE, RANKING):.4f}" in capsys.readouterr().out


def test_close_scores_share_a_grade():
    assert grades_from_scores(np.array([[1.0, 1.05, 2, -1, 1.1]]), gap=0.06).tolist() == [[1, 1, 4, 0, 1]]


def test_ties_are_two_rows_at_a_margin_of_0():
    features, grades = literal.toy(20)
    grades = np.ceil(grades / 2)
    plain, with_ties = (Problem.from_data(features, grades, ties=ties) for ties in (False, True))
    w = RNG.normal(size=plain.n_weights)
    outputs = plain.outputs(w)
    r = (grades > 0).sum(axis=1)
    pairs = [(i, j, k) for i in range(20) for j, k in permutations(range(4), 2) if grades[i, j] == grades[i, k] > 0]
    extra = sum(max(0, outputs[i, k] - outputs[i, j]) * 2 / (r[i] * (r[i] - 1)) for i, j, k in pairs)
    assert pairs and with_ties.objective(w) == pytest.approx(plain.objective(w) + extra)


def test_ties_raise_tau_x_in_python_and_by_the_command(tmp_path, monkeypatch):
    features = RNG.normal(size=(600, 2))
    Y = np.digitize(features @ [[1, 1.1, -1, 0], [0, 0.1, 0, 1]], [-0.7, 0.7]) + 1
    plain, level = (PROMPTCV(ties=ties).fit(features[:300], Y[:300]) for ties in (False, True))
    assert plain.calibration_.gap == 0
    without, merged = (tau_x(Y[300:], model.predict_grades(features[300:])) for model in (plain, level))
    assert merged > without + 0.05
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(np.c_[features, Y], columns=["u", "v", *NAMES]).to_csv("t.csv", index=False)
    assert main(["fit", "t.csv", "--labels", "last:4", "--grades", "--ties", "--out", "m"]) == 0
    assert any(" = " in tags for tags in load_model("m").predict_tags(pd.read_csv("t.csv")))
    assert evaluate_file("m", "t.csv")["tau_x"] > without + 0.05
