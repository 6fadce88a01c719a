"""The solution of a PROMPT problem as a differentiable function of its inputs."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch.autograd.function import once_differentiable

from prompt_opt.common.checks import check_positive
from prompt_opt.common.workers import blas_threads
from prompt_opt.objective import Loss, Penalty, Problem
from prompt_opt.objective.hessian import check_differentiable
from prompt_opt.objective.losses import as_loss
from prompt_opt.objective.penalties import as_penalty
from prompt_opt.solvers import solve
from prompt_opt.solvers.sensitivity import Optimum, Sensitivity
from prompt_opt.targets import Grades, as_sample_weight, as_term_weights
from prompt_opt.torch.loss import as_array


class _Inputs(NamedTuple):
    """Of one problem, in the order in which `_Solve` takes them."""

    X: Any
    lam: Any
    sample_weight: Any
    term_weights: Any
    offset: Any


_DIMENSIONS = _Inputs(X=2, lam=0, sample_weight=1, term_weights=1, offset=2)


def _as_matrix(X: Any) -> Any:
    if not isinstance(X, torch.Tensor) or X.layout == torch.strided:
        return as_array(X)
    cells = X.detach().to_sparse_coo().coalesce()
    return sparse.csr_matrix((as_array(cells.values()), tuple(as_array(cells.indices()))), tuple(X.shape))


def _like(gradient: Any, tensor: torch.Tensor) -> torch.Tensor:
    """In the tensor's type and place. For a sparse one it covers the stored entries."""
    found = torch.as_tensor(gradient, dtype=tensor.dtype).to(tensor.device)
    if tensor.layout == torch.strided:
        return found
    return found.sparse_mask(tensor.detach().coalesce() if tensor.is_sparse else tensor.detach())


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, layer: "PROMPTLayer", grades: Grades, like: torch.Tensor, *tensors: Any) -> Any:
        given = _Inputs(*tensors)
        term_weights = as_term_weights(as_array(given.term_weights))
        row_weights = as_sample_weight(as_array(given.sample_weight), len(grades))
        problem = Problem.from_data(
            _as_matrix(given.X),
            grades,
            float(as_array(given.lam)),
            term_weights.tolist(),
            layer.fit_intercept,
            row_weights,
            loss=layer.loss,
            penalty=layer.penalty,
            penalty_ratio=layer.penalty_ratio,
            offset=as_array(given.offset),
        )
        # On a tiny problem Newton's method is as quick as any, and leaves little to refine.
        is_tiny = problem.n_weights <= 500 and problem.n_constraints <= 1000 and problem.regulariser.is_ridge
        with blas_threads(1):
            found = solve(problem, "newton" if is_tiny else "auto", tol=layer.tol)
            optimum = Optimum(problem, problem.design.arrange(found.w))
            is_double = like.dtype == torch.float64
            optimum = optimum.refined() if is_double and layer.refine else optimum
        context.state = optimum, grades, row_weights, term_weights, min(layer.tol, 1e-8 if is_double else 1e-5)
        context.save_for_backward(*(each if isinstance(each, torch.Tensor) else None for each in given))
        scores = (optimum.weights[:, :-1] - optimum.weights[:, -1:]).T
        d = scores.shape[1] - layer.fit_intercept
        return _like(scores[:, :d].copy(), like), _like(scores[:, d:].sum(axis=1), like)

    @staticmethod
    @once_differentiable
    def backward(context: Any, of_coef: torch.Tensor, of_intercept: torch.Tensor) -> Any:
        optimum, grades, row_weights, term_weights, tol = context.state
        by_label = np.column_stack([as_array(of_coef), as_array(of_intercept)]).T[: len(optimum.weights)]
        # Each label's coefficients are its weights less the threshold's.
        gradient = np.column_stack([by_label, -by_label.sum(axis=1)])
        with blas_threads(1):
            found = Sensitivity(optimum, gradient, tol)
            derivatives = _Inputs(
                X=found.features,
                lam=found.lam,
                sample_weight=lambda: found.row_weights(grades, term_weights),
                term_weights=lambda: found.term_weights(grades, row_weights),
                offset=lambda: found.outputs[:, :-1],
            )
            wanted = zip(derivatives, context.saved_tensors, context.needs_input_grad[3:], strict=True)
            return None, None, None, *(_like(each(), tensor) if needed else None for each, tensor, needed in wanted)


def _dimensions_of(value: Any) -> int:
    """Lists of tags may differ in length, so a list counts by its first item."""
    if isinstance(value, list | tuple):
        return 1 + (_dimensions_of(value[0]) if value else 0)
    return getattr(value, "ndim", 0)


def _of_problem(value: Any, dimensions: int, name: str, place: int, count: int) -> Any:
    """One problem's share of an input, which either has a leading axis for the batch or serves them all."""
    if _dimensions_of(value) <= dimensions:
        return value
    if len(value) != count:
        raise ValueError(f"The batch has {count} problems, but {name} has {len(value)}.")
    return value[place]


class PROMPTLayer(torch.nn.Module):
    """Solve a PROMPT problem in the forward pass, and differentiate its solution in the backward one.

    The forward pass is a certified solve, and the backward pass one linear solve with the Hessian. Both run on the CPU.
    Gradients reach every input but Y and the mask. It can be differentiated once.

    Parameters
    ----------
    loss : str or Loss
        "logistic", "squared_hinge", or a smooth loss of your own.
    tol : float
        The relative duality gap to reach.
    penalty : str or Penalty
        "l2" or a `LabelGraph`.
    penalty_ratio, fit_intercept
        As in `Problem.from_data`.
    refine : bool
        In double precision, go on by Newton steps down to rounding, as finite differences need.

    Examples
    --------
    >>> lam = torch.tensor(1.0, requires_grad=True)
    >>> coef, intercept = PROMPTLayer()(torch.tensor([[1.0], [-1.0]]), torch.tensor([[1], [0]]), lam)
    >>> coef.sum().backward()
    >>> bool(lam.grad > 0)
    True
    """

    def __init__(
        self,
        loss: str | Loss = "logistic",
        tol: float = 1e-6,
        *,
        penalty: str | Penalty = "l2",
        penalty_ratio: float = 1.0,
        fit_intercept: bool = True,
        refine: bool = True,
    ) -> None:
        super().__init__()
        self.loss = as_loss(loss)
        self.tol = check_positive("tol", tol)
        self.penalty = as_penalty(penalty)
        self.penalty_ratio = penalty_ratio
        self.fit_intercept = bool(fit_intercept)
        self.refine = refine
        check_differentiable(self.loss, self.penalty, penalty_ratio)

    def forward(
        self,
        X: Any,
        Y: Any,
        lam: Any = 1.0,
        sample_weight: Any = None,
        term_weights: Any = None,
        offset: Any = None,
        mask: Any = None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The q × d `coef` and the q `intercept`, so that the scores of new rows are `X @ coef.mT + intercept`.

        X is n × d, dense or sparse, and the others are as in `Problem.from_data`. For a batch of problems, give any of
        them a leading axis; the results then have one too. They have the type and device of the first float tensor.
        """
        inputs = {**_Inputs(X, lam, sample_weight, term_weights, offset)._asdict(), "Y": Y, "mask": mask}
        dimensions = {**_DIMENSIONS._asdict(), "Y": 2, "mask": 2}
        floats = (each for each in inputs.values() if isinstance(each, torch.Tensor) and each.is_floating_point())
        first = next(floats, torch.empty(0))
        like = torch.empty(0, dtype=first.dtype, device=first.device)

        def solved(place: int, count: int) -> tuple[torch.Tensor, torch.Tensor]:
            own = {name: _of_problem(value, dimensions[name], name, place, count) for name, value in inputs.items()}
            grades = Grades.of(as_array(own.pop("Y")), as_array(own.pop("mask")))
            return _Solve.apply(self, grades, like, *own.values())

        counts = [len(value) for name, value in inputs.items() if _dimensions_of(value) > dimensions[name]]
        if not counts:
            return solved(0, 1)
        coefs, intercepts = zip(*(solved(place, counts[0]) for place in range(counts[0])), strict=True)
        return torch.stack(coefs), torch.stack(intercepts)
