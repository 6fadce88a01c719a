"""`PROMPTLayer`. It needs the torch extra, which `.ci/run` installs."""

import literal
import numpy as np
import pytest
from test_row_effects import Exponential

from prompt_opt import PROMPT
from prompt_opt.objective import LabelGraph

torch = pytest.importorskip("torch", reason="needs the torch extra")
PROMPTLayer = pytest.importorskip("prompt_opt.torch").PROMPTLayer

X, Y = literal.toy(9, 3, 3)
RNG = np.random.default_rng(0)
INPUTS = (X, 0.7, RNG.uniform(0.5, 2, 9), [1, 2, 0.5, 1.5], RNG.normal(size=Y.shape))
MASK = RNG.random(Y.shape) < 0.2


def leaves(*values, dtype=torch.float64):
    return [torch.tensor(value, dtype=dtype, requires_grad=True) for value in values]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": "squared_hinge"},
        {"loss": Exponential()},
        {"penalty": LabelGraph(np.ones((3, 3))), "penalty_ratio": 0.6},
        {"fit_intercept": False},
    ],
    ids=["logistic", "squared hinge", "a user's loss", "graph", "no intercept"],
)
@pytest.mark.parametrize(
    "largest, most_pairs", [(0, 0), (4000, 0), (0, 1500)], ids=["by conjugate gradients", "by a factor", "by the pairs"]
)
def test_gradcheck_in_every_input(settings, largest, most_pairs, monkeypatch):
    monkeypatch.setattr("prompt_opt.objective.hessian.LARGEST_FACTORISED", largest)
    monkeypatch.setattr("prompt_opt.objective.hessian.MOST_PAIRS_FACTORISED", most_pairs)
    layer = PROMPTLayer(**settings)
    assert torch.autograd.gradcheck(lambda X, *others: layer(X, Y, *others, mask=MASK), leaves(*INPUTS))


def test_the_forward_pass_is_the_estimators_solution():
    coef, intercept = PROMPTLayer()(torch.tensor(X), torch.tensor(Y), lam=2.0)
    model = PROMPT(2, loss="logistic", solver="clarabel", tol=1e-7).fit(X, Y)
    assert coef.numpy() == pytest.approx(model.coef_, abs=1e-4)
    assert intercept.numpy() == pytest.approx(model.intercept_, abs=1e-4)


def test_a_weight_of_zero_has_a_gradient():
    def total(weights):
        return PROMPTLayer()(torch.tensor(X), Y, sample_weight=weights)[0].square().sum()

    (weights,) = leaves([0.0, *[1.0] * 8])
    total(weights).backward()
    moved = weights.detach() + 1e-6 * torch.eye(9)[0]
    assert float(weights.grad[0]) == pytest.approx(float(total(moved) - total(weights.detach())) / 1e-6, rel=1e-3)


def test_a_batch_is_its_problems_one_by_one():
    features, lams = leaves(np.stack([X, 2 * X[::-1]]), [0.5, 3])
    coef, intercept = PROMPTLayer()(features, Y, lams)
    coef[1].sum().backward()
    alone, lam = leaves(2 * X[::-1], 3)
    (expected := PROMPTLayer()(alone, Y, lam)[0]).sum().backward()
    assert intercept.shape == (2, 3)
    assert torch.allclose(coef[1], expected)
    assert torch.allclose(features.grad[1], alone.grad)
    assert lams.grad.tolist() == pytest.approx([0, float(lam.grad)])


def test_batches_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="2 problems, but lam has 3"):
        PROMPTLayer()(torch.tensor(np.stack([X, X])), Y, torch.ones(3))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_results_and_gradients_have_the_inputs_type(dtype):
    (features,), (exact,) = leaves(X, dtype=dtype), leaves(X)
    for each in (exact, features):
        (coef := PROMPTLayer()(each, Y)[0]).square().sum().backward()
    assert coef.dtype == features.grad.dtype == dtype
    assert features.grad.double().numpy() == pytest.approx(exact.grad.numpy(), abs=0.02)


def test_sparse_features_get_the_gradient_of_their_entries():
    (dense,) = leaves(X * (X > 0))
    stored = dense.detach().to_sparse().requires_grad_()
    for each in (dense, stored):
        PROMPTLayer()(each, Y)[0].square().sum().backward()
    assert torch.allclose(stored.grad.to_dense(), dense.grad * (dense != 0))


@pytest.mark.parametrize("settings, advice", [({"loss": "hinge"}, "squared_hinge"), ({"penalty": "group"}, "'l2'")])
def test_an_objective_with_a_kink_is_refused(settings, advice):
    with pytest.raises(ValueError, match=advice):
        PROMPTLayer(**settings)
