"""Fixed scores that are added to the labels' outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from prompt_opt.common.frames import columns_named, rows_like
from prompt_opt.common.matrices import dense


def as_offset(offset: Any, shape: tuple[int, ...], label_names: Sequence[str] | None = None) -> np.ndarray | None:
    """Validate an offset. A DataFrame's columns are matched with the labels by name."""
    if offset is None:
        return None
    values = np.asarray(
        dense(columns_named(offset, label_names, "offset") if label_names else offset), dtype=np.float64
    )
    if values.shape != shape or not np.isfinite(values).all():
        raise ValueError(
            f"offset must be a finite matrix of shape {shape}, with a column for each label; got {values.shape}."
        )
    return values


@dataclass(frozen=True, eq=False)
class WithOffset:
    """Features and their offset as one X, so that folds and blocks take the same rows of both."""

    X: Any
    offset: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.X)

    def __getitem__(self, rows: Any) -> "WithOffset":
        rows = rows[0] if isinstance(rows, tuple) else rows  # scikit-learn asks for [rows, ...]
        return WithOffset(_safe_indexing(self.X, rows), _safe_indexing(self.offset, rows))


def with_offset(X: Any, offset: Any) -> Any:
    """X, carrying its offset if it has one."""
    if offset is None:
        return X
    if hasattr(type(X), "to_delayed"):
        raise ValueError("An offset needs X in this process.")
    return WithOffset(X, rows_like(offset, X, "X and offset"))


def split_offset(X: Any) -> tuple[Any, Any]:
    """Undo `with_offset`."""
    return (X.X, X.offset) if isinstance(X, WithOffset) else (X, None)
