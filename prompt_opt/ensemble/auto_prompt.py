"""The one call for the best result."""

from collections.abc import Sequence

from prompt_opt.common.checks import check_choice
from prompt_opt.common.types import Folds, Seed
from prompt_opt.ensemble.context import Family
from prompt_opt.ensemble.kernel_blend import KernelBlend
from prompt_opt.ensemble.members import FAMILIES
from prompt_opt.metrics.registry import Metric
from prompt_opt.selection.thresholds import Threshold


class AutoPROMPT(KernelBlend):
    """A blend of linear models, kernel models and trees, with every setting chosen on out-of-fold scores.

    It scales the features, and picks its kernels by whether they are sparse. On each it fits PROMPT with the
    logistic loss, and ridge regression, choosing lam along a path. Dense features also get one forest of extra
    trees. Weights and a threshold then follow as in `Blend`, with a coupling between labels if that gains. The
    blend as a whole has no certificate; each PROMPT in it is solved to a gap of 1e-3.

    Parameters
    ----------
    random_state : int, optional
        Seeds the folds and the landmarks. None acts as 0.
    members : sequence of str
        Any of "margin" for PROMPT, "least_squares" for ridge regression, and "trees" for extra trees.
    cv, metric, threshold, term_weights, n_jobs
        As in `PROMPTCV`. Each row must be in exactly one test fold.
    max_landmarks : int, optional
        By default all of up to 3,000 rows, and fewer for more rows, down to 600 from 15,000 rows on.
    progress : bool
        Show a bar on a terminal once a fit has taken two seconds.

    Attributes
    ----------
    members_ : list of dict
        Each model's `kernel`, `kind`, `lam`, and `share` of the blend. `describe()` prints them. For the trees,
        `lam` is the fewest rows in a node that is split.
    cv_loss_ : float
        The blend's out-of-fold PRO loss, or 1 less the metric. It is a little optimistic, since the choices were
        made on those scores.

    Examples
    --------
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(40)
    >>> model = AutoPROMPT(cv=2).fit(data.X, data.Y)
    >>> round(sum(member["share"] for member in model.members_), 6)
    1.0
    """

    def __init__(
        self,
        random_state: Seed = None,
        *,
        members: Sequence[str] = ("margin", "least_squares", "trees"),
        cv: Folds | None = None,
        metric: str | Metric = "pro_loss",
        threshold: Threshold = None,
        term_weights: Sequence[float] | None = None,
        max_landmarks: int | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.random_state = random_state
        self.members = members
        self.cv = cv
        self.metric = metric
        self.term_weights = term_weights
        self.max_landmarks = max_landmarks
        self.n_jobs = n_jobs
        self.progress = progress
        self.threshold = threshold

    def _families(self) -> Sequence[Family]:
        if not (names := [self.members] if isinstance(self.members, str) else self.members):
            raise ValueError("members must not be empty.")
        return [FAMILIES[check_choice("Each of members", name, FAMILIES)] for name in names]
