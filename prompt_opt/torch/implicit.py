"""The solve and its first derivatives as PyTorch functions. Any other derivative raises an error.

All that the backward pass needs is in saved tensors, from which it makes the problem again. So PyTorch frees it,
and notices an input that was changed in place.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from scipy import sparse

from prompt_opt.common.workers import blas_threads
from prompt_opt.objective import Logistic, Loss, Penalty, Problem
from prompt_opt.solvers import solve
from prompt_opt.solvers.sensitivity import Optimum, Sensitivity
from prompt_opt.targets import Grades, Preferences, as_sample_weight, as_term_weights
from prompt_opt.torch.loss import as_array

_ONLY_ONCE = (
    "PROMPTLayer has first derivatives in reverse mode alone, such as backward(), torch.autograd.grad and "
    "torch.func.grad give. It has no second derivative, no jvp and no vectorize=True."
)


class Inputs(NamedTuple):
    """Of one problem."""

    X: Any
    Y: Any
    lam: Any
    sample_weight: Any
    term_weights: Any
    offset: Any
    mask: Any


@dataclass(frozen=True)
class Settings:
    """The layer's, as they were in the forward pass."""

    loss: Loss
    penalty: Penalty
    penalty_ratio: float
    fit_intercept: bool
    tol: float
    is_double: bool
    refine: bool
    preferences: Preferences | None = None  # in place of Y, since they are no tensor


def _as_matrix(X: torch.Tensor) -> Any:
    if X.layout == torch.strided:
        return as_array(X)
    cells = X.detach().to_sparse_coo().coalesce()
    return sparse.csr_matrix((as_array(cells.values()), tuple(as_array(cells.indices()))), tuple(X.shape))


def _like(gradient: Any, tensor: torch.Tensor) -> torch.Tensor:
    """In the tensor's type and place. For a sparse one it covers the stored entries."""
    found = torch.as_tensor(gradient, dtype=tensor.dtype).to(tensor.device)
    if tensor.layout == torch.strided:
        return found
    return found.sparse_mask(tensor.detach().coalesce() if tensor.is_sparse else tensor.detach())


def _problem(settings: Settings, given: Inputs) -> tuple[Problem, Grades]:
    grades = Grades.of(
        as_array(given.Y) if settings.preferences is None else settings.preferences, as_array(given.mask)
    )
    problem = Problem.from_data(
        _as_matrix(given.X),
        grades,
        float(as_array(given.lam)),
        as_term_weights(as_array(given.term_weights)).tolist(),
        settings.fit_intercept,
        as_array(given.sample_weight),
        loss=settings.loss,
        penalty=settings.penalty,
        penalty_ratio=settings.penalty_ratio,
        offset=as_array(given.offset),
    )
    return problem, grades


def _one_by_one(function: Any, count: int, axes: tuple, arguments: tuple) -> list[Any]:
    """The function's result for each member of a batch of `vmap`."""

    def member(place: int) -> list[Any]:
        pairs = zip(arguments, axes, strict=True)
        return [each.select(axis, place) if isinstance(axis, int) else each for each, axis in pairs]

    return [function.apply(*member(place)) for place in range(count)]


class _Derivatives(torch.autograd.Function):
    """From the derivative in the weights to those in the `wanted` inputs."""

    @staticmethod
    def forward(settings: Settings, wanted: str, incoming: torch.Tensor, weights: torch.Tensor, *tensors: Any) -> Any:
        try:
            gradient = as_array(incoming).copy()
        except RuntimeError as error:  # a batch of `vectorize=True` has no storage
            raise NotImplementedError(_ONLY_ONCE) from error
        given = Inputs(*tensors)
        problem, grades = _problem(settings, given)
        term_weights = as_term_weights(as_array(given.term_weights))
        row_weights = as_sample_weight(as_array(given.sample_weight), len(grades))
        with blas_threads(1):
            found = Sensitivity(Optimum(problem, as_array(weights)), gradient, 1e-8 if settings.is_double else 1e-5)
            derivatives = {
                "X": found.features,
                "lam": found.lam,
                "sample_weight": lambda: found.row_weights(grades, term_weights),
                "term_weights": lambda: found.term_weights(grades, row_weights),
                "offset": lambda: found.outputs[:, :-1].copy(),
            }
            return tuple(_like(derivatives[name](), getattr(given, name)) for name in wanted.split())

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        """It has no derivative, so it keeps nothing."""

    @staticmethod
    def backward(context: Any, *incoming: Any) -> Any:
        raise NotImplementedError(_ONLY_ONCE)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        raise NotImplementedError(_ONLY_ONCE)

    @staticmethod
    def vmap(info: Any, axes: tuple, *arguments: Any) -> Any:
        results = zip(*_one_by_one(_Derivatives, info.batch_size, axes, arguments), strict=True)
        return tuple(map(torch.stack, results)), 0


class Solve(torch.autograd.Function):
    """From `Settings` and `Inputs` to the weights of the solution: features × outputs, in double precision."""

    @staticmethod
    def forward(settings: Settings, *tensors: Any) -> torch.Tensor:
        problem, _ = _problem(settings, Inputs(*tensors))
        # On a tiny problem Newton's method is as quick as any, and leaves little to refine.
        is_tiny = problem.n_weights <= 500 and problem.n_constraints <= 1000 and problem.regulariser.is_ridge
        with blas_threads(1):
            found = solve(problem, "newton" if is_tiny else "auto", tol=settings.tol)
            optimum = Optimum(problem, problem.design.arrange(found.w))
            if settings.is_double and settings.refine:
                optimum = optimum.finished(1e-11)
            elif type(settings.loss) is not Logistic:  # its curvature may jump
                optimum = optimum.finished(1e-7)
        return torch.tensor(optimum.weights)

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: torch.Tensor) -> None:
        context.settings, *tensors = inputs
        context.save_for_backward(output, *tensors)

    @staticmethod
    def backward(context: Any, incoming: torch.Tensor) -> Any:
        needs = zip(Inputs._fields, context.needs_input_grad[1:], strict=True)
        wanted = [name for name, is_needed in needs if is_needed and name not in ("Y", "mask")]
        found = _Derivatives.apply(context.settings, " ".join(wanted), incoming, *context.saved_tensors)
        return None, *map(dict(zip(wanted, found, strict=True)).get, Inputs._fields)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        raise NotImplementedError(_ONLY_ONCE)

    @staticmethod
    def vmap(info: Any, axes: tuple, *arguments: Any) -> Any:
        return torch.stack(_one_by_one(Solve, info.batch_size, axes, arguments)), 0
