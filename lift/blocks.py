"""The frame of a transformer that gives each label a block of features of its own."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from prompt_opt.common.estimator import MatrixEstimator, atomic_fit, draw_seeds
from prompt_opt.common.frames import check_same_order
from prompt_opt.common.matrices import compact, side_by_side
from prompt_opt.common.processes import map_labels
from prompt_opt.common.types import Matrix, MatrixLike
from prompt_opt.targets import Grades, GradesLike


class BlockTransformer(TransformerMixin, MatrixEstimator):
    """The frame of a transformer that gives each label a block of features of its own.

    Subclasses have `append_original`, `n_jobs` and `random_state`, and write `learn` and `apply`.

    Attributes
    ----------
    learned_ : list
        What `learn` returned for each label.

    Examples
    --------
    >>> class DistanceToMean(BlockTransformer):
    ...     append_original, n_jobs, random_state = False, None, None
    ...     def learn(self, X, positives, negatives, seed): return X[positives].mean(axis=0)
    ...     def apply(self, X, learned, positives=None): return np.abs(X - learned)
    >>> DistanceToMean().fit([[1], [3], [9]], [[1], [1], [0]]).transform([[5]]).tolist()
    [[3.0]]
    """

    def check_parameters(self) -> None:
        """Raise if a parameter is wrong."""

    def learn(self, X: Matrix, positives: np.ndarray, negatives: np.ndarray, seed: int) -> Any:
        """Return what one label's block needs, from the row numbers of its positives and negatives."""
        raise NotImplementedError

    def apply(self, X: Matrix, learned: Any, positives: np.ndarray | None = None) -> np.ndarray:
        """One label's block. `positives` is given when X is the training set."""
        raise NotImplementedError

    def block(self, X: Matrix, learned: Any, positives: np.ndarray | None = None) -> Matrix:
        """`apply`, with X appended if asked."""
        block = self.apply(X, learned, positives)
        return side_by_side(block, X) if self.append_original else block

    @atomic_fit
    def fit(self, X: MatrixLike, y: GradesLike) -> Self:
        """Learn each label's block. An unknown label is neither positive nor negative."""
        self.check_parameters()
        check_same_order(X, y)
        packed = compact(self._training_features(X))
        grades = Grades.of(y, X=X).values
        tasks = [
            (packed, np.flatnonzero(column > 0), np.flatnonzero(column == 0), seed)
            for column, seed in zip(grades.T, draw_seeds(self.random_state, grades.shape[1]), strict=True)
        ]
        self.learned_ = map_labels(self.learn, tasks, self.n_jobs, type(self).__name__)
        return self

    def iter_blocks(self, X: MatrixLike) -> Iterator[Matrix]:
        """Yield one label's block at a time."""
        X = compact(self._new_features(X))
        return (self.block(X, learned) for learned in self.learned_)

    def training_blocks(self, X: MatrixLike, y: GradesLike) -> Iterator[Matrix]:
        """`iter_blocks` for the very rows that `fit` saw, where no row may be its own neighbour."""
        grades = Grades.of(y, X=X).values
        X = compact(self._new_features(X))
        for learned, column in zip(self.learned_, grades.T, strict=True):
            yield self.block(X, learned, np.flatnonzero(column > 0))

    def transform_blocks(self, X: MatrixLike) -> list[Matrix]:
        """One array per label."""
        return list(self.iter_blocks(X))

    def transform(self, X: MatrixLike) -> Matrix:
        """All labels' blocks side by side, then X once if it is appended."""
        X = self._new_features(X)
        packed = compact(X)
        blocks = [self.apply(packed, learned) for learned in self.learned_]
        return side_by_side(*blocks, *([X] if self.append_original else []))

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """`label3_0` is the first feature of label 3's block."""
        check_is_fitted(self)
        probe = np.zeros((1, self.n_features_in_))
        widths = [self.apply(probe, learned).shape[1] for learned in self.learned_]
        names = [f"label{k}_{j}" for k, width in enumerate(widths) for j in range(width)]
        if self.append_original:
            known = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
            names += list(known if input_features is None else input_features)
        return np.array(names, dtype=object)
