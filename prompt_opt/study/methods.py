"""Methods ready for a comparison by PRO loss: all with the same scaling, folds, grid and criterion."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline, make_pipeline

from lift import LIFT, LIFTFeatures
from prompt_opt.baselines import BinaryRelevance, RankSVM
from prompt_opt.ensemble.base import BlendBase
from prompt_opt.models import PROMPTCV, Standardiser, TunedByPROLoss
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.solvers.paths import DEFAULT_LAMS
from prompt_opt.study.benchmark import METHODS

INNER_FOLDS = 3
TUNING_NOTE = f"Every method is tuned by {INNER_FOLDS}-fold cross-validation on PRO loss within the training half."


def tuned_prompt(**parameters: Any) -> Pipeline:
    """Scaling, then `PROMPTCV` with these parameters.

    Parameters
    ----------
    **parameters
        Those of `PROMPTCV`, but for `lams` and `cv`.

    Returns
    -------
    Pipeline

    Examples
    --------
    >>> tuned_prompt(kernel="rbf")[-1].cv
    3
    """
    lams = DEFAULT_LAMS if parameters.get("penalty", "l2") == "l2" else None
    return make_pipeline(Standardiser(), PROMPTCV(lams, cv=INNER_FOLDS, **parameters))


def tuned(
    estimator: BaseEstimator,
    parameter: str | Mapping[str, Sequence[object]] = "C",
    values: Sequence[object] = DEFAULT_LAMS,
    threshold: bool = False,
) -> Pipeline:
    """Any other learner, with a parameter or a grid, and optionally its threshold, chosen as `tuned_prompt` does.

    Parameters
    ----------
    estimator, parameter, values
        As in `TunedByPROLoss`.
    threshold : bool

    Returns
    -------
    Pipeline

    Examples
    --------
    >>> tuned(RankSVM())[-1].parameter
    'C'
    """
    search = TunedByPROLoss(estimator, parameter, values, tune_threshold=threshold, cv=INNER_FOLDS)
    return make_pipeline(Standardiser(), search)


NAMED_METHODS: dict[str, Callable[..., BaseEstimator]] = {
    "PROMPT": tuned_prompt,
    "RankSVM": lambda: tuned(RankSVM()),
    "BSVM": lambda: tuned(BinaryRelevance()),
    "BSVM-threshold": lambda: tuned(BinaryRelevance(), threshold=True),
    "PROMPT-LIFT": partial(tuned_prompt, features=LIFTFeatures()),
    "PROMPT-RBF": partial(tuned_prompt, kernel="rbf"),
    "LIFT": lambda: tuned(LIFT(progress=False), "ratio", (0.05, 0.1, 0.2), threshold=True),
    **{name.replace(" ", "-"): partial(clone, method) for name, method in METHODS.items()},
}


def is_tuned_by_us(method: BaseEstimator) -> bool:
    """Whether a method holds one of our own scalers or searches, as one from `tuned` or `tuned_prompt` does."""
    parts = [method, *(method.get_params().values() if hasattr(method, "get_params") else ())]
    return any(isinstance(part, Standardiser | TableRanker | TunedByPROLoss | PROMPTCV | BlendBase) for part in parts)
