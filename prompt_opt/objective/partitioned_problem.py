"""A problem whose instances lie elsewhere."""

from dataclasses import dataclass
from typing import ClassVar

from prompt_opt.common.matrices import SPARSE_DENSITY
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.workers import Workers
from prompt_opt.objective.problem import Problem
from prompt_opt.objective.row_blocks import RowBlock


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PartitionedProblem(Problem):
    """`design` and `pairs` have no instances, and give only the shape of the weights."""

    parts: Partitions[RowBlock]
    sizes: tuple[float, ...]  # instances, rows of A, their cost, and the non-zeros of X
    is_local: ClassVar[bool] = False

    @property
    def n_instances(self) -> int:
        return int(self.sizes[0])

    @property
    def n_constraints(self) -> int:
        return int(self.sizes[1])

    @property
    def total_cost(self) -> float:
        return self.sizes[2]

    @property
    def is_thin(self) -> bool:
        """Whether X is mostly zeros."""
        return self.sizes[3] < SPARSE_DENSITY * self.n_instances * self.design.widths[0]

    @property
    def is_large(self) -> bool:
        return True

    def thread_blocks(self, workers: Workers | None = None) -> Partitions[RowBlock]:
        return self.parts
