"""The convex form of the PRO loss for PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from scipy.stats import rankdata

from prompt_opt.common.checks import check_choice
from prompt_opt.common.types import ArrayLike
from prompt_opt.objective import Loss
from prompt_opt.objective.losses import Hinge, Logistic, SquaredHinge, as_loss
from prompt_opt.targets import as_term_weights
from prompt_opt.targets.grades import Grades
from prompt_opt.targets.weights import as_sample_weight

_LOSSES: dict[type, Callable[[torch.Tensor], torch.Tensor]] = {
    Hinge: lambda z: torch.relu(1 - z),
    SquaredHinge: lambda z: torch.relu(1 - z).square(),
    Logistic: lambda z: torch.nn.functional.softplus(-z, threshold=40),
}


class _NumPyLoss(torch.autograd.Function):
    """A derivative of a user's `Loss`, which is written in NumPy. Order 0 is the loss itself."""

    @staticmethod
    def forward(context: Any, margins: torch.Tensor, loss: Loss, order: int) -> torch.Tensor:
        if order > 2:
            raise RuntimeError("A Loss of your own has only two derivatives.")
        context.save_for_backward(margins)
        context.following = (loss, order + 1)
        function = (loss.value, loss.derivative, loss.curvature)[order]
        values = function(margins.detach().cpu().double().numpy().ravel())
        return torch.as_tensor(values).to(margins).reshape(margins.shape)

    @staticmethod
    def backward(context: Any, incoming: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return incoming * _NumPyLoss.apply(*context.saved_tensors, *context.following), None, None


def as_array(values: Any) -> Any:
    """A tensor as NumPy's, which has no bfloat16. Anything else stays as it is."""
    if not isinstance(values, torch.Tensor):
        return values
    values = values.detach().cpu()
    return (values.double() if values.is_floating_point() else values).numpy()


@torch.compiler.disable
def _checked_grades(grades: Any, mask: Any, device: torch.device) -> torch.Tensor:
    """Grades in the same order on this device, with NaN for unknown. A plain tensor never leaves its device."""
    if isinstance(grades, torch.Tensor) and grades.ndim == 2 and mask is None and bool((grades >= 0).all()):
        return grades.to(device)
    values = Grades.of(as_array(grades), as_array(mask)).values
    # Not every device has double precision. A grade's place in its row is exact in single precision.
    places = np.where(values > 0, rankdata(np.nan_to_num(values), "dense", axis=1), values)
    return torch.as_tensor(places, dtype=torch.float32, device=device)


class PROLoss(torch.nn.Module):
    """`surrogate` as a PyTorch loss, for a network with q + 1 outputs of which the last is the threshold's.

    It is made of PyTorch's own operations, so it runs on the outputs' device and can be differentiated twice.
    A `Loss` of your own is computed on the CPU. Memory grows as the relevant labels times all labels.

    Parameters
    ----------
    loss, term_weights
        As in `Problem.from_data`.
    reduction : str
        "mean" over the rows, "sum", or "none" for each row's own loss.

    Examples
    --------
    >>> outputs = torch.zeros(1, 2, requires_grad=True)
    >>> PROLoss("squared_hinge")(outputs, torch.tensor([[1]])).backward()
    >>> outputs.grad.tolist()
    [[-2.0, 2.0]]
    """

    def __init__(
        self, loss: str | Loss = "logistic", term_weights: Sequence[float] = (1, 1, 1, 1), reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.loss = as_loss(loss)
        self.term_weights = as_term_weights(term_weights).tolist()
        self.reduction = check_choice("reduction", reduction, ("mean", "sum", "none"))

    def forward(
        self,
        outputs: torch.Tensor,
        grades: torch.Tensor | ArrayLike,
        sample_weight: torch.Tensor | ArrayLike | None = None,
        mask: torch.Tensor | ArrayLike | None = None,
    ) -> torch.Tensor:
        """The loss of n × (q + 1) outputs against n × q grades. `mask` is true where a label is unknown."""
        grades = torch.as_tensor(_checked_grades(grades, mask, outputs.device))
        n, q = grades.shape
        if outputs.shape != (n, q + 1):
            raise ValueError(
                f"outputs must have shape {(n, q + 1)}, with a column for each label and a last one for the "
                f"threshold; got {tuple(outputs.shape)}."
            )
        outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
        loss = _LOSSES.get(type(self.loss), lambda z: _NumPyLoss.apply(z, self.loss, 0))
        scores = outputs[:, :-1] - outputs[:, -1:]
        relevant = grades > 0
        irrelevant = grades == 0
        r = relevant.sum(dim=1).clamp(min=1)
        m = irrelevant.sum(dim=1).clamp(min=1)

        # One line for each relevant label, with its loss against every label of its row.
        row, label = relevant.nonzero(as_tuple=True)
        against = loss(scores[row, label, None] - scores[row])
        is_lesser = relevant[row] & (grades[row] < grades[row, label, None])

        def by_row(lower: torch.Tensor) -> torch.Tensor:
            return scores.new_zeros(n).index_add(0, row, (against * lower).sum(dim=1))

        terms = (
            by_row(irrelevant[row]) / (r * m),
            (loss(scores) * relevant).sum(dim=1) / r,
            (loss(-scores) * irrelevant).sum(dim=1) / m,
            by_row(is_lesser) / (r * (r - 1) // 2).clamp(min=1),
        )
        # Not as a product of matrices, which autocast would take in half precision.
        losses = (torch.stack(terms, dim=1) * scores.new_tensor(self.term_weights)).sum(dim=1)
        if sample_weight is not None:
            checked = as_sample_weight(as_array(sample_weight), n)
            is_tensor = isinstance(sample_weight, torch.Tensor)
            losses = losses * torch.as_tensor(sample_weight if is_tensor else checked).to(losses)
        if self.reduction == "none":
            return losses
        return losses.mean() if self.reduction == "mean" else losses.sum()
