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


def summed(features):
    return PROMPTLayer()(features, Y)[0].square().sum()


def test_the_squared_hinge_at_a_large_lam_has_the_gradient_of_real_refits():
    features, grades = literal.toy(60, 20, 4)
    direction = np.random.default_rng(1).normal(size=features.shape)

    def refit(step):
        model = PROMPT(100, loss="squared_hinge", solver="newton", tol=1e-12).fit(features + step * direction, grades)
        return np.square(model.coef_).sum()

    (leaf,) = leaves(features)
    PROMPTLayer("squared_hinge")(leaf, grades, 100)[0].square().sum().backward()
    assert (leaf.grad.numpy() * direction).sum() == pytest.approx((refit(1e-5) - refit(-1e-5)) / 2e-5, rel=0.01)


ROUTES = {
    "func.grad": lambda x: torch.func.grad(summed)(x),
    "func.jacrev": lambda x: torch.func.jacrev(summed)(x),
    "func.jacfwd": lambda x: torch.func.jacfwd(summed)(x),
    "vmap of grad": lambda x: torch.func.vmap(torch.func.grad(summed))(x[None])[0],
    "functional.jacobian": lambda x: torch.autograd.functional.jacobian(summed, x),
    "create_graph": lambda x: torch.autograd.grad(summed(x), x, create_graph=True)[0],
    "compile": lambda x: torch.autograd.grad(torch.compile(summed, backend="aot_eager")(x), x)[0],
}


@pytest.mark.parametrize("route", ROUTES)
def test_each_route_to_a_first_derivative_is_right_or_refused(route):
    (leaf,) = leaves(X)
    (expected,) = torch.autograd.grad(summed(leaf), leaf)
    try:
        found = ROUTES[route](leaf)
    except NotImplementedError as error:
        assert route == "func.jacfwd" and "PROMPTLayer" in str(error)
    else:
        assert found.detach().numpy() == pytest.approx(expected.numpy(), rel=1e-5, abs=1e-8)


@pytest.mark.parametrize(
    "route",
    [
        lambda x: torch.autograd.grad(ROUTES["create_graph"](x).square().sum(), x),
        lambda x: torch.autograd.functional.hessian(summed, x),
        lambda x: torch.autograd.functional.hvp(summed, x, x.detach()),
        lambda x: torch.func.hessian(summed)(x),
    ],
)
def test_a_second_derivative_is_refused(route):
    with pytest.raises(NotImplementedError, match="PROMPTLayer"):
        route(*leaves(X))


def test_a_tensor_in_a_list_of_term_weights_has_a_gradient():
    whole, one = leaves([1, 2, 0.5, 1.5], 2.0)
    for term_weights in (whole, [1, one, 0.5, 1.5]):
        PROMPTLayer()(torch.tensor(X), Y, term_weights=term_weights)[0].square().sum().backward()
    assert one.grad.item() == pytest.approx(whole.grad[1].item())


def test_a_batch_of_tag_lists_numbers_its_labels_alike():
    features = torch.tensor([[[1.0], [-1.0]]] * 2)
    coef, _ = PROMPTLayer()(features, [[["a"], ["b"]], [["b"], ["c"]]])
    assert coef[:, :, 0].sign()[[0, 0, 1, 1], [0, 1, 1, 2]].tolist() == [1, -1, 1, -1]
