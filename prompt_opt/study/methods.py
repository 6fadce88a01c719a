"""Methods ready for a comparison by PRO loss: all with the same scaling, folds, grid and criterion."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline

from lift import LIFT, LIFTFeatures
from prompt_opt.baselines import BinaryRelevance, RankSVM
from prompt_opt.baselines.rivals import Rival
from prompt_opt.common.checks import check_choice
from prompt_opt.ensemble.auto_prompt import AutoPROMPT
from prompt_opt.ensemble.base import BlendBase
from prompt_opt.models import PROMPTCV, Standardiser, TunedByPROLoss
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.solvers.paths import DEFAULT_LAMS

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


# The one registry of methods. The PROMPT methods take settings of `PROMPTCV`.
NAMED_METHODS: dict[str, Callable[..., BaseEstimator]] = {
    "PROMPT": tuned_prompt,
    "RankSVM": lambda: tuned(RankSVM()),
    "BSVM": lambda: tuned(BinaryRelevance()),
    "BSVM-threshold": lambda: tuned(BinaryRelevance(), threshold=True),
    "PROMPT-LIFT": partial(tuned_prompt, features=LIFTFeatures()),
    "PROMPT-RBF": partial(tuned_prompt, kernel="rbf"),
    "LIFT": lambda: tuned(LIFT(progress=False), "ratio", (0.05, 0.1, 0.2), threshold=True),
    "AutoPROMPT": AutoPROMPT,
    "Kernel ridge": partial(Rival, "ridge"),
    "SVM": partial(Rival, "svm"),
    "Pairwise": partial(Rival, "pairwise"),
    "LSEP": partial(Rival, "lsep"),
    "Max-ent LDL": partial(Rival, "maximum_entropy"),
    "Extra trees": partial(Rival, "extra_trees"),
    "Boosted trees": partial(Rival, "boosted_trees"),
    "LambdaMART": partial(Rival, "lambdamart"),
    "Margins only": partial(AutoPROMPT, members=("margin",)),
    "No order term": partial(AutoPROMPT, members=("margin",), term_weights=(1, 1, 1, 0)),
}
ABLATIONS = ("Margins only", "No order term")
BLENDS = tuple(NAMED_METHODS)[7:]  # AutoPROMPT, and all that share its protocol


def is_tuned_by_us(method: BaseEstimator) -> bool:
    """Whether a method holds one of our own scalers or searches, as one from `tuned` or `tuned_prompt` does."""
    parts = [method, *(method.get_params().values() if hasattr(method, "get_params") else ())]
    return any(isinstance(part, Standardiser | TableRanker | TunedByPROLoss | PROMPTCV | BlendBase) for part in parts)


def _own_method(name: str) -> BaseEstimator:
    """`module:name` is an estimator, or a class or function that makes one. The working folder is searched."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = resolve_name(name.replace(".py:", ":"))
        method = found() if isinstance(found, type) or not hasattr(found, "fit") else found
    except (AttributeError, TypeError, ImportError, SyntaxError) as error:
        raise ValueError(f"The method {name!r} cannot be made: {error}.") from error
    if not hasattr(method, "fit"):
        raise ValueError(f"The method {name!r} has no fit.")
    return method


def named_methods(words: Iterable[str], **objective: Any) -> dict[str, BaseEstimator]:
    """Methods by our names for them, in any case, or as `module:name`. `objective` goes to the PROMPT methods."""
    spelled = {name.lower().replace(" ", "-"): name for name in NAMED_METHODS}
    methods: dict[str, BaseEstimator] = {}
    for word in filter(None, ",".join(words).split(",")):
        if ":" in word:
            short = word.rpartition(":")[2]
            methods[word if short in (*methods, *NAMED_METHODS) else short] = _own_method(word)
        else:
            name = check_choice("Each of --methods", spelled.get(word.lower().replace(" ", "-"), word), NAMED_METHODS)
            methods[name] = NAMED_METHODS[name](**objective if name.startswith("PROMPT") else {})
    return methods
