"""A problem's instances in ranges, each of which answers with sums alone."""

from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from prompt_opt.common.partitions import Partitions
from prompt_opt.objective.design import Design
from prompt_opt.objective.loss import Loss
from prompt_opt.objective.pairs import Pairs


@dataclass(frozen=True, eq=False)
class RowBlock:
    """A range of instances, with their features, their pairs and any stored multipliers of those pairs.

    Nothing that it returns grows with its instances, so it can sit on another thread or another machine.
    `scaled_dual` is α/(lam·C) in stored order, and `span` is the range's place in the whole problem.
    """

    design: Design
    pairs: Pairs
    loss: Loss
    lam: float = 1.0
    scaled_dual: np.ndarray = field(default_factory=lambda: np.empty(0))
    span: slice = field(default_factory=lambda: slice(None))
    cache: dict[Any, Any] | None = None  # where passes may keep copies of the features

    def loss_sum(self, weights: np.ndarray) -> float:
        """lam · Σ C·ℓ(Aw + b)."""
        return self.lam * self.loss.total(self.pairs, self.design.outputs(weights))

    def dual_loss_sum(self, scale: float = 1.0) -> float:
        """−lam · Σ C·ℓ*(−scale·scaled_dual), less αᵀb."""
        return self.lam * self.loss.shifted_dual_total(self.pairs, self.scaled_dual, scale)

    def adjoint(self) -> np.ndarray:
        """Aᵀα, as the design arranges weights."""
        return self.design.adjoint(self.pairs.output_duals(self.scaled_dual, self.lam, self.loss.fill_range))


def with_multipliers(blocks: Partitions[RowBlock], scaled_dual: np.ndarray) -> Partitions[RowBlock]:
    """The same blocks over other multipliers, which they view and do not copy."""
    ends = pairwise(accumulate((len(block.pairs) for block in blocks.parts), initial=0))
    parts = [
        replace(block, scaled_dual=scaled_dual[first:end])
        for block, (first, end) in zip(blocks.parts, ends, strict=True)
    ]
    return Partitions(parts, blocks.workers)
