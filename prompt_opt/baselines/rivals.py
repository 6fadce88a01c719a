"""Other methods under AutoPROMPT's protocol."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from prompt_opt.baselines.smooth_rivals import lsep_members, maximum_entropy_members
from prompt_opt.baselines.svm_rivals import pairwise_members, svm_members
from prompt_opt.baselines.tree_rivals import boosted_members, forest_members, lambdamart_members
from prompt_opt.common.checks import check_choice
from prompt_opt.common.types import Folds, Matrix, Seed
from prompt_opt.ensemble.context import Family, FoldContext, KernelFeatures
from prompt_opt.ensemble.kernel_blend import KernelBlend
from prompt_opt.ensemble.kernel_features import linear_view
from prompt_opt.ensemble.members import least_squares_members
from prompt_opt.targets import as_relevance

RIVALS: dict[str, Family] = {
    "ridge": least_squares_members,
    "svm": svm_members,
    "pairwise": pairwise_members,
    "lsep": lsep_members,
    "maximum_entropy": maximum_entropy_members,
    "extra_trees": forest_members,
    "boosted_trees": boosted_members,
    "lambdamart": lambdamart_members,
}
_TREES = ("extra_trees", "boosted_trees", "lambdamart")


class Rival(KernelBlend):
    """Another method, with all that AutoPROMPT has: its scaling, kernels, folds, blend, coupling and threshold.

    Parameters
    ----------
    method : str
        "ridge" on relevance and on the grades; "svm", one a label; "pairwise" label ranking on the grades;
        "lsep"; "maximum_entropy" label-distribution learning; "extra_trees"; or, with the `lightgbm` extra,
        "boosted_trees" or "lambdamart". Trees use no kernel. Only "ridge" takes unknown labels.
    random_state, cv, metric, threshold, term_weights, max_landmarks, n_jobs, progress
        As in `AutoPROMPT`.

    Attributes
    ----------
    members_, cv_loss_
        As in `AutoPROMPT`. For trees, `lam` is the size of a leaf or the number of rounds.

    Examples
    --------
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(40)
    >>> Rival("ridge", cv=2).fit(data.X, data.Y).decision_function(data.X).shape
    (40, 10)
    """

    def __init__(
        self,
        method: str = "ridge",
        random_state: Seed = None,
        *,
        cv: Folds | None = None,
        metric: str = "pro_loss",
        threshold: str | None = None,
        term_weights: Sequence[float] | None = None,
        max_landmarks: int | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.method = method
        self.random_state = random_state
        self.cv = cv
        self.metric = metric
        self.threshold = threshold
        self.term_weights = term_weights
        self.max_landmarks = max_landmarks
        self.n_jobs = n_jobs
        self.progress = progress

    def _families(self) -> Sequence[Family]:
        return [RIVALS[check_choice("method", self.method, RIVALS)]]

    def _views(self, X: Matrix, training: FoldContext) -> Mapping[str, Callable[[], KernelFeatures]]:
        if self.method != "ridge":
            as_relevance(training.grades)
        return {"linear": partial(linear_view, X, training)} if self.method in _TREES else super()._views(X, training)
