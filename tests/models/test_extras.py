"""The optional extras. Each skips where its library is absent; `.ci/run` installs both."""

import pickle
from functools import partial

import numpy as np
import pytest
from scipy import sparse

from prompt_opt import PROMPT, BoostedPROMPT, TunedByPROLoss
from prompt_opt.objective.surrogates import surrogate


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs the torch extra")


@pytest.fixture
def rings():
    """Grades that no linear model can learn."""
    pytest.importorskip("lightgbm", reason="needs the lightgbm extra")
    X = np.random.default_rng(0).normal(size=(500, 3))
    return X, np.maximum(np.abs(X) - 0.6, 0)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "logistic"])
def test_the_torch_loss_passes_gradcheck(torch, data, loss):
    from prompt_opt.torch import PROLoss

    grades, outputs = (
        torch.tensor(data[1][:8]),
        torch.tensor(np.random.default_rng(0).normal(size=(8, 5)), requires_grad=True),
    )
    weights, mask = torch.arange(8), torch.eye(8, 4, dtype=torch.bool)
    assert torch.autograd.gradcheck(lambda outputs: 3 * PROLoss(loss)(outputs, grades, weights, mask), outputs)


def test_a_linear_network_reaches_our_optimum(torch, data):
    from prompt_opt.torch import PROLoss

    X, Y = map(torch.tensor, data)
    layer = torch.nn.Linear(5, 5, dtype=torch.float64)
    optimiser = torch.optim.LBFGS(layer.parameters(), max_iter=200, line_search_fn="strong_wolfe")

    def objective():
        optimiser.zero_grad()
        value = PROLoss(reduction="sum")(layer(X), Y) + sum(each.square().sum() for each in layer.parameters()) / 2
        value.backward()
        return value

    optimiser.step(objective)
    assert objective().item() == pytest.approx(PROMPT(loss="logistic", tol=1e-7).fit(*data).objective_, rel=1e-5)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_boosting_learns_what_is_not_linear(rings, form):
    X, Y = form(rings[0]), rings[1]
    model = pickle.loads(pickle.dumps(BoostedPROMPT(150, 0.1).fit(X[:300], Y[:300])))
    assert -model.score(X[300:], Y[300:]) < 0.25
    assert -PROMPT().fit(X[:300], Y[:300]).score(X[300:], Y[300:]) > 1


def test_a_path_of_rounds_equals_separate_fits(rings):
    X, Y = rings
    short, _ = BoostedPROMPT().score_path(X, Y, X, [5, 20])
    assert short == pytest.approx(BoostedPROMPT(5).fit(X, Y).decision_function(X))
    assert TunedByPROLoss(BoostedPROMPT(), "n_estimators", [1, 30], cv=2).fit(X, Y).best_params_ == {"n_estimators": 30}
    for model, rows, cause in [(BoostedPROMPT(loss="hinge"), 500, "smooth"), (BoostedPROMPT(), 5, "too few rows")]:
        with pytest.raises(ValueError, match=cause):
            model.fit(X[:rows], Y[:rows])


@pytest.mark.parametrize("loss", ["squared_hinge", "logistic"])
def test_the_torch_loss_has_the_surrogates_value_and_curvature(torch, data, loss):
    from prompt_opt.torch import PROLoss

    Y, outputs, terms = data[1][:8], np.random.default_rng(0).normal(size=(8, 5)), (1, 2, 3, 4)
    value, _, diagonal = surrogate(Y, outputs, loss, term_weights=terms)
    total = partial(PROLoss(loss, terms, "sum"), grades=torch.tensor(Y))
    hessian = torch.autograd.functional.hessian(total, torch.tensor(outputs)).reshape(40, 40)
    assert total(torch.tensor(outputs)).item() == pytest.approx(value)
    assert hessian.diag().numpy() == pytest.approx(diagonal.ravel())


def test_torch_differentiates_a_loss_of_ones_own_twice(torch, data):
    from prompt_opt.objective import Loss
    from prompt_opt.torch import PROLoss

    class Exponential(Loss):
        value = staticmethod(lambda z: np.exp(-z))
        derivative = staticmethod(lambda z: -np.exp(-z))
        conjugate = None

    outputs = torch.tensor(np.random.default_rng(0).normal(size=(3, 5)), requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda each: PROLoss(Exponential())(each, data[1][:3]), outputs)


@pytest.mark.parametrize("alias, name, value", [("reg_lambda", "lambda_l2", 100), ("eta", "learning_rate", 0.5)])
def test_boosting_honours_lightgbms_aliases(rings, alias, name, value):
    def scores(**options):
        return BoostedPROMPT(5, options=options).fit(*rings).decision_function(rings[0])

    assert (scores(**{alias: value}) == scores(**{name: value})).all()
    assert (scores(**{alias: value}) != scores()).any()
    with pytest.raises(ValueError, match="num_leafs"):
        scores(num_leafs=2)


def test_the_torch_loss_of_each_row_is_the_gradient_of_its_weight(torch, data):
    from prompt_opt.torch import PROLoss

    Y, outputs = data[1][:6], np.random.default_rng(0).normal(size=(6, 5))
    expected = [surrogate(Y[[i]], outputs[[i]])[0] for i in range(6)]
    weights = torch.ones(6, dtype=torch.float64, requires_grad=True)
    PROLoss(reduction="sum")(torch.tensor(outputs), Y, weights).backward()
    assert weights.grad.tolist() == pytest.approx(expected)
    assert PROLoss(reduction="none")(torch.tensor(outputs), Y).tolist() == pytest.approx(expected)


def test_the_torch_loss_keeps_close_grades_apart(torch):
    from prompt_opt.torch import PROLoss

    outputs, Y = [[-1.0, 1.0, -2.0, 0.0]], np.array([[0.601, 0.6, 0]])
    assert PROLoss("hinge")(torch.tensor(outputs).bfloat16(), Y).item() == surrogate(Y, outputs, "hinge")[0]


def test_the_torch_loss_does_not_overflow_under_autocast(torch, data):
    from prompt_opt.torch import PROLoss

    outputs = 300 * np.random.default_rng(0).normal(size=(60, 5))
    with torch.autocast("cpu", dtype=torch.float16):
        found = PROLoss("squared_hinge", reduction="sum")(torch.tensor(outputs).float(), data[1])
    assert found.item() == pytest.approx(surrogate(data[1], outputs, "squared_hinge")[0], rel=1e-5)
