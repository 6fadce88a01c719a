"""The convex form of the PRO loss for PyTorch. It needs the `torch` extra."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from prompt_opt.common.checks import check_choice
from prompt_opt.objective import Loss
from prompt_opt.objective.losses import as_loss
from prompt_opt.objective.surrogates import Surrogate
from prompt_opt.targets import as_term_weights

try:
    import torch
except ImportError as error:
    raise ImportError("prompt_opt.torch needs PyTorch: install the 'torch' extra of this package.") from error


class _Summed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, outputs: torch.Tensor, surrogate: Surrogate) -> torch.Tensor:
        values = outputs.detach().cpu().double().numpy()
        if values.shape == surrogate.shape and not np.isfinite(values).all():
            # As PyTorch's own losses do, so that a gradient scaler can skip the step.
            value, gradient = np.nan, np.full(values.shape, np.nan)
        else:
            value, gradient, _ = surrogate(values)
        context.save_for_backward(torch.as_tensor(gradient).to(outputs))
        return torch.tensor(value, dtype=torch.promote_types(outputs.dtype, torch.float32), device=outputs.device)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, incoming: torch.Tensor) -> tuple[torch.Tensor, None]:
        return incoming * context.saved_tensors[0], None


def _as_array(values: torch.Tensor | ArrayLike | None) -> ArrayLike | None:
    return values.detach().cpu().double().numpy() if isinstance(values, torch.Tensor) else values


class PROLoss(torch.nn.Module):
    """`surrogate` as a PyTorch loss, for a network with q + 1 outputs of which the last is the threshold's.

    The pairs are summed on the CPU, whatever the outputs' device, and there is no second derivative.

    Parameters
    ----------
    loss, term_weights
        As in `Problem.from_data`.
    reduction : str
        "mean" over the rows, or "sum".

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
        self.loss, self.term_weights = as_loss(loss), as_term_weights(term_weights).tolist()
        self.reduction = check_choice("reduction", reduction, ("mean", "sum"))

    def forward(
        self,
        outputs: torch.Tensor,
        grades: torch.Tensor | ArrayLike,
        sample_weight: torch.Tensor | ArrayLike | None = None,
        mask: torch.Tensor | ArrayLike | None = None,
    ) -> torch.Tensor:
        """The loss of n × (q + 1) outputs against n × q grades. `mask` is true where a label is unknown."""
        surrogate = Surrogate(
            _as_array(grades), self.loss, self.term_weights, _as_array(sample_weight), _as_array(mask)
        )
        total = _Summed.apply(outputs, surrogate)
        return total / len(outputs) if self.reduction == "mean" else total
