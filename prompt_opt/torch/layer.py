"""The solution of a PROMPT problem as a differentiable function of its inputs."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse

from prompt_opt.common.checks import check_positive
from prompt_opt.objective import Loss, Penalty
from prompt_opt.objective.hessian import check_differentiable
from prompt_opt.objective.losses import as_loss
from prompt_opt.objective.penalties import as_penalty
from prompt_opt.targets import Grades, Preferences
from prompt_opt.torch.implicit import Inputs, Settings, Solve
from prompt_opt.torch.loss import as_array

_DIMENSIONS = Inputs(X=2, Y=2, lam=0, sample_weight=1, term_weights=1, offset=2, mask=2)  # of one problem's inputs


def _dimensions_of(value: Any) -> int:
    """Lists of tags may differ in length, so a list counts by its first item."""
    if isinstance(value, list | tuple):
        return 1 + (_dimensions_of(value[0]) if value else 0)
    return 2 if isinstance(value, Preferences) else getattr(value, "ndim", 0)


def _tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def _as_tensor(value: Any) -> torch.Tensor | None:
    """A tensor as it is, and anything else as a copy. The tensors in a list keep their gradients."""
    if value is None or isinstance(value, torch.Tensor):
        return value
    if _tensors_in(value):
        return torch.stack([_as_tensor(item).to("cpu").double() for item in value])  # type: ignore[union-attr]
    if sparse.issparse(value):
        cells = sparse.coo_matrix(value, dtype=np.float64)
        indices = torch.tensor(np.array(cells.coords))
        return torch.sparse_coo_tensor(indices, cells.data, cells.shape, check_invariants=True)
    return torch.tensor(np.array(value, dtype=np.float64))


def _split(inputs: Inputs) -> list[Inputs]:
    """A batch's problems. Each input either has a leading axis for the batch, or serves all of them."""
    batched = {
        name: value
        for name, value, dimensions in zip(Inputs._fields, inputs, _DIMENSIONS, strict=True)
        if _dimensions_of(value) > dimensions
    }
    count = len(next(iter(batched.values()), ()))
    for name, value in batched.items():
        if len(value) != count:
            raise ValueError(f"The batch has {count} problems, but {name} has {len(value)}.")
    return [inputs._replace(**{name: value[place] for name, value in batched.items()}) for place in range(count)]


def _with_shared_labels(problems: list[Inputs]) -> list[Inputs]:
    """Tags and named grades as numbers, in which a label has one place in all the problems."""
    if all(_tensors_in(each.Y) for each in problems):
        return problems
    grades = [
        Grades.of(each.Y if isinstance(each.Y, Grades) else as_array(each.Y), as_array(each.mask)) for each in problems
    ]
    names = [each.label_names or [] for each in grades]
    if any(each != names[0] for each in names):
        if not all(names):
            raise ValueError("In a batch, either all the problems or none must have names for their labels.")
        is_reordered = all(set(each) == set(names[0]) for each in names)
        shared = names[0] if is_reordered else sorted({name for each in names for name in each})
        grades = [each.with_labels(shared) for each in grades]
    pairs = zip(problems, grades, strict=True)
    if any(isinstance(each, Preferences) for each in grades):
        return [problem._replace(Y=own.masked()) for problem, own in pairs]
    return [problem._replace(Y=np.nan_to_num(own.values), mask=own.mask) for problem, own in pairs]


def _solved(settings: Settings, problem: Inputs) -> torch.Tensor:
    if isinstance(problem.Y, Preferences):
        settings = replace(settings, preferences=problem.Y)
        problem = problem._replace(Y=None)
    return Solve.apply(settings, *map(_as_tensor, problem))


class PROMPTLayer(torch.nn.Module):
    """Solve a PROMPT problem in the forward pass, and differentiate its solution in the backward one.

    The forward pass is a certified solve, and the backward pass one linear solve with the Hessian. Both run on the CPU.
    Gradients reach every input but Y and the mask. A second derivative, or one in forward mode, raises an error.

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
        In double precision, go on by Newton steps down to rounding, as finite differences need. Under any loss but the
        logistic one, steps are always taken until the active pairs are the true ones.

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

    @torch.compiler.disable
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
        inputs = Inputs(X, Y, lam, sample_weight, term_weights, offset, mask)
        floats = [each for each in _tensors_in([X, *inputs[2:], Y]) if each.is_floating_point()]
        like = floats[0] if floats else torch.empty(0)
        is_double = like.dtype == torch.float64
        objective = (self.loss, self.penalty, self.penalty_ratio, self.fit_intercept)
        settings = Settings(*objective, self.tol, is_double, self.refine)
        batch = _split(inputs)
        problems = _with_shared_labels(batch or [inputs])
        weights = [_solved(settings, problem) for problem in problems]
        outputs = torch.stack(weights) if batch else weights[0]
        # Each label's coefficients are its weights less the threshold's. The last feature may be the intercept's.
        scores = (outputs[..., :-1] - outputs[..., -1:]).mT.to(like.dtype).to(like.device)
        d = scores.shape[-1] - self.fit_intercept
        return scores[..., :d].contiguous(), scores[..., d:].sum(dim=-1)
