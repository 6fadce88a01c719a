"""A problem's instances in ranges, each of which answers with sums alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from prompt_opt.common.workers import Workers
from prompt_opt.objective.design import Design
from prompt_opt.objective.loss import Loss
from prompt_opt.objective.pairs import Pairs

Sum = TypeVar("Sum")


@dataclass(frozen=True, eq=False)
class Shard:
    """A range of instances, with their features, their rows and those rows' multipliers.

    Nothing that it returns grows with its instances, so it can sit on another thread or another machine.
    `scaled_dual` is α/(lam·C) in stored order, and `span` is the range's place in the whole problem.
    """

    design: Design
    pairs: Pairs
    loss: Loss
    lam: float
    scaled_dual: np.ndarray
    span: slice

    def loss_sum(self, weights: np.ndarray) -> float:
        """lam · Σ C·ℓ(Aw)."""
        return self.lam * self.loss.total(self.pairs, self.design.outputs(weights))

    def dual_loss_sum(self, scale: float = 1.0) -> float:
        """−lam · Σ C·ℓ*(−scale·scaled_dual), less αᵀb."""
        return self.lam * self.loss.shifted_dual_total(self.pairs, self.scaled_dual, scale)

    def adjoint(self) -> np.ndarray:
        """Aᵀα, as the design arranges weights."""
        return self.design.adjoint(self.pairs.output_duals(self.scaled_dual, self.lam, self.loss.fill_range))


class Shards:
    """All of a problem's shards, and the workers that visit them."""

    def __init__(self, shards: list[Shard], workers: Workers) -> None:
        self.shards = shards
        self.workers = workers

    def __iter__(self) -> Iterator[Shard]:
        return iter(self.shards)

    def total(self, function: Callable[[Shard], Sum]) -> Sum:
        """Add up `function` over the shards, always in the same order."""
        return self.workers.total(function, self.shards)

    def holding(self, scaled_dual: np.ndarray) -> "Shards":
        """The same shards over other multipliers, which they view and do not copy."""
        ends = pairwise(accumulate((len(shard.pairs) for shard in self), initial=0))
        return Shards(
            [replace(shard, scaled_dual=scaled_dual[a:b]) for shard, (a, b) in zip(self, ends, strict=True)],
            self.workers,
        )
