"""The features that each output's weights act on, as a linear map from w to the n × (q + 1) outputs."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, Protocol, Self

import numpy as np

from prompt_opt.common.matrices import is_sparse, squared_column_norms
from prompt_opt.common.types import Matrix
from prompt_opt.objective.curvature import Curvature, Preconditioner
from prompt_opt.objective.spectrum import LARGEST_DECOMPOSITION, Spectrum, outsized_column


class Ridge(Protocol):
    """Minimises ½‖w‖² + Σₖ (ρₖ/2)‖Xₖwₖ − targetₖ‖², for any penalties ρ.

    The solve has three parts, so that blocks of rows can share the first and last: `project` the targets, `update`
    the solution from the summed projections, and read its `outputs`.
    """

    width: int  # of the targets and outputs, which may be padded
    work: float

    def set_penalty(self, penalty: np.ndarray) -> None: ...
    def project(self, targets: np.ndarray, span: slice) -> np.ndarray: ...
    def update(self, projection: np.ndarray) -> None: ...
    def outputs(self, span: slice) -> np.ndarray: ...
    def exact_weights(self) -> np.ndarray: ...
    def weights(self) -> np.ndarray: ...  # the same margins, with what changes none of them taken out


class Design(ABC):
    """A linear map from weights to outputs. Solvers hold weights as `arrange` lays them out."""

    n_instances: int
    fit_intercept: bool
    widths: np.ndarray  # each output's count of weights
    work: float  # multiply-adds in one product
    common: Matrix  # the features that the labels have in common
    all_common: ClassVar[bool]  # whether those are all the features, of the threshold too
    column_names: Sequence[str] | None = None  # of `common`, for messages
    derived: bool = False  # the columns are not the user's own, so no message should name one

    @property
    def given(self) -> Matrix:
        """`common` as it lies in memory, which may be of another type and lack the column of ones."""
        return self.common

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum(self.common)

    @abstractmethod
    def block(self, output: int) -> Matrix:
        """The features of one output."""

    @abstractmethod
    def distinct_blocks(self) -> list[Matrix]:
        """Every output's features, or just one matrix if they are all the same."""

    @abstractmethod
    def arrange(self, w: np.ndarray) -> np.ndarray:
        """Lay stacked weights out as `outputs` takes them."""

    @abstractmethod
    def zeros(self) -> np.ndarray:
        """Arranged weights of 0."""

    @abstractmethod
    def stack(self, weights: np.ndarray) -> np.ndarray:
        """Undo `arrange`."""

    @abstractmethod
    def split(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From arranged weights: the matrix W that a penalty acts on, and the intercepts."""

    @abstractmethod
    def join(self, W: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """Undo `split`."""

    @abstractmethod
    def outputs(self, weights: np.ndarray, span: slice = slice(None)) -> np.ndarray:
        """Each output's features times its weights, on a span of instances."""

    @abstractmethod
    def adjoint(self, output_duals: np.ndarray, span: slice = slice(None)) -> np.ndarray:
        """The transpose of `outputs`."""

    @abstractmethod
    def ridge(self, dtype: np.dtype) -> Ridge:
        """A ridge solver on these features, working in `dtype`."""

    @abstractmethod
    def preconditioner(self) -> Preconditioner:
        """Roughly inverts σI + Σₖ ρₖXₖᵀXₖ on arranged weights."""

    def _common_curvature(self) -> Curvature:
        """Dense features tend to be correlated. For sparse ones, the spectrum would cost more than it saves."""
        largest = 300 if is_sparse(self.common) else LARGEST_DECOMPOSITION // 3
        is_worth_it = min(self.common.shape) <= largest and not self.derived  # a kernel's are orthogonal already
        return Curvature.of(self.common, self.spectrum if is_worth_it else None)

    @cached_property
    def mean_squared_norm(self) -> float:
        """Of a column of the features."""
        return float(np.concatenate([squared_column_norms(block) for block in self.distinct_blocks()]).mean()) or 1.0

    @abstractmethod
    def _keep_rows(self, span: slice | np.ndarray) -> None: ...

    def part(self, span: slice | np.ndarray) -> Self:
        """The same map on a span of the instances, or on those with these numbers."""
        if isinstance(span, slice) and span == slice(0, self.n_instances):
            return self
        part = copy.copy(self)
        vars(part).pop("spectrum", None)
        part._keep_rows(span)
        part.n_instances = span.stop - span.start if isinstance(span, slice) else len(span)
        part.work = self.work * part.n_instances / self.n_instances
        return part

    def in_precision(self, dtype: np.dtype) -> Self:
        """The same map with the common features in `dtype`, for products of small changes."""
        rounded = copy.copy(self)
        rounded.common = self.common.astype(dtype, copy=False)
        return rounded

    def outsized_column(self) -> str | None:
        """Name a column that is so much larger than the others that rounding may swamp them."""
        if self.derived or (found := outsized_column(self.given)) is None:
            return None
        j, ratio = found
        if self.all_common and self.fit_intercept and j == self.widths[0] - 1:
            return None
        name = repr(self.column_names[j]) if self.column_names else f"{j} (counted from 0)"
        return f"column {name} is about {ratio:.0e} times the size of the others"
