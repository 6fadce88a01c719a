"""The PRO loss as a scikit-learn scorer."""

from collections.abc import Sequence
from typing import Self

from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest

from prompt_opt.common.frames import weights_like
from prompt_opt.common.types import ArrayLike, MatrixLike
from prompt_opt.metrics.pro import pro_loss
from prompt_opt.targets import GradesLike
from prompt_opt.targets.names import matched_by_rows


class PROLossScorer:
    """A scikit-learn scorer: minus the PRO loss of an estimator's scores.

    Named labels are matched by name. A tag that the estimator never saw is a miss where it is relevant, and
    counts nowhere else. Under metadata routing it asks for `sample_weight` and `mask`.

    Parameters
    ----------
    term_weights, ties
        As in `pro_loss`.

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> model = PROMPT(100).fit([[1, 0], [0, 1]], ["oak", "elm"])
    >>> PROLossScorer()(model, [[1, 0], [0, 1]], ["oak", "oak"])
    -1.5
    """

    def __init__(self, term_weights: Sequence[float] = (1, 1, 1, 1), ties: str = "half") -> None:
        self.term_weights = term_weights
        self.ties = ties
        self._requests: dict[str, bool | str | None] = {"sample_weight": True, "mask": True}

    def __call__(
        self,
        estimator: BaseEstimator,
        X: MatrixLike,
        Y: GradesLike,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
    ) -> float:
        grades, scores = matched_by_rows(estimator, X, Y, mask)
        weights = weights_like(sample_weight, X, Y)
        return -pro_loss(grades, scores, self.term_weights, sample_weight=weights, ties=self.ties)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Change what metadata routing passes, as on scikit-learn's own scorers."""
        self._requests = {**self._requests, **requests}
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        for name, alias in self._requests.items():
            request.score.add_request(param=name, alias=alias)
        return request

    def _accept_sample_weight(self) -> bool:
        """Without routing, scikit-learn asks this of each member of a dict of scorers."""
        return True

    def __repr__(self) -> str:
        return f"PROLossScorer({self.term_weights}, {self.ties!r})"


pro_loss_scorer = PROLossScorer()
