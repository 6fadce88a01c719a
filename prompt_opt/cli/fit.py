"""`prompt-opt fit`."""

import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from lift import LIFTFeatures
from prompt_opt.cli.data import inputs, read_labelled
from prompt_opt.cli.files import encoded, named_files, read_files
from prompt_opt.cli.flags import build_parser
from prompt_opt.cluster.partitions import connect
from prompt_opt.common.output import check_output
from prompt_opt.common.partitions import Partitions
from prompt_opt.datasets import Dataset
from prompt_opt.datasets.multi_file import stacked
from prompt_opt.datasets.reading import Layout
from prompt_opt.ensemble.auto_prompt import AutoPROMPT
from prompt_opt.features.kernels import WITH_GAMMA
from prompt_opt.metrics import pro_loss
from prompt_opt.models import PROMPT, PROMPTCV, TableEncoder, TableRanker
from prompt_opt.models.featureless import featureless_like
from prompt_opt.models.predictors import KernelPredictor
from prompt_opt.objective.spectrum import outsized_column
from prompt_opt.persistence import load_model, save_model
from prompt_opt.targets import Grades, as_sample_weight
from prompt_opt.targets.instances import Instances

if TYPE_CHECKING:
    from distributed import Client


def _automatic(args: Namespace) -> AutoPROMPT:
    defaults = vars(build_parser().parse_args(["fit", "DATA", "--out", "MODEL"]))
    chosen = "lam lift ratio append_original kernel gamma degree surrogate solver tol max_iter no_scale loss penalty"
    chosen += " penalty_ratio max_centres"
    if given := [f"--{name.replace('_', '-')}" for name in chosen.split() if getattr(args, name) != defaults[name]]:
        raise ValueError(f"--auto makes its own choices, so it cannot go with {', '.join(given)}.")
    settings = {"threshold": args.threshold, "term_weights": args.term_weights, "max_landmarks": args.landmarks}
    return AutoPROMPT(args.seed, cv=args.cv, n_jobs=args.jobs, **settings)


def _learner(args: Namespace) -> PROMPT:
    settings = {
        name: getattr(args, name) for name in ("term_weights", "kernel", "degree", "surrogate", "solver", "tol")
    }
    settings.update(loss=args.loss, penalty=args.penalty, penalty_ratio=args.penalty_ratio)
    settings.update(random_state=args.seed, n_jobs=args.jobs, max_iter=args.max_iter, max_landmarks=args.landmarks)
    if args.lift or args.append_original or args.ratio is not None or args.max_centres is not None:
        ratio = 0.1 if args.ratio is None else args.ratio
        settings["features"] = LIFTFeatures(ratio, append_original=args.append_original, max_centres=args.max_centres)
    if args.gamma and args.kernel not in WITH_GAMMA:
        raise ValueError("--gamma needs a --kernel of rbf, poly, laplacian or chi2.")
    gammas = [gamma if gamma.endswith("scale") else float(gamma) for gamma in args.gamma or ["scale"]]
    if args.lam and len(args.lam) == len(gammas) == 1 and args.threshold == "pro_loss":
        return PROMPT(args.lam[0], gamma=gammas[0], **settings)
    return PROMPTCV(args.lam, cv=5 if args.cv is None else args.cv, gammas=gammas, threshold=args.threshold, **settings)


def _resumed(learner: BaseEstimator, args: Namespace, data: Dataset) -> None:
    """Give the learner the weights of the model at --out."""
    if type(learner) is not PROMPT:
        raise ValueError("--resume goes on with one fit, so it needs one --lam, and no --auto or --threshold.")
    learner.warm_start = True
    if args.out.is_file():
        earlier = load_model(args.out)
        layout = getattr(earlier, "layout_", None)
        if not (layout and hasattr(earlier[-1], "w_") and layout.label_names == data.label_names) or (
            layout.feature_names != Layout.of(data).feature_names
        ):
            raise ValueError(f"{args.out} is no PROMPT model of these columns and labels, so it cannot be resumed.")
        learner.w_ = earlier[-1].w_


def _checked_rows(data: Dataset, args: Namespace, learner: BaseEstimator, encoder: TableEncoder) -> Instances:
    units = (data.X.shape[0], "rows") if data.groups is None else (len(set(data.groups)), "groups")
    folds = args.cv or 5
    if isinstance(learner, PROMPTCV | AutoPROMPT) and units[0] < folds:
        raise ValueError(f"{units[0]} {units[1]} are too few for {folds} folds. Lower --cv, or give one --lam.")
    features = encoder.fit_coded(data.X, data.columns or dict.fromkeys(data.feature_names), list(data.identifiers))
    if found := outsized_column(features):
        size = found[1]
        name = data.feature_names[found[0]]
        warnings.warn(f"The feature {name!r} is about {size:.0e} times the size of the others; scale it.", stacklevel=1)
    groups = None if data.groups is None else pd.factorize(data.groups, use_na_sentinel=False)[0]
    return Instances(features, Grades.of(data.grades), as_sample_weight(data.weights, features.shape[0]), groups)


def _constant_loss(scores: np.ndarray, term_weights: Sequence[float], rows: Instances) -> np.ndarray:
    """The weighted sum of the rows' losses, and the sum of their weights."""
    constant = np.broadcast_to(scores, rows.grades.shape)
    weight = rows.weights.sum()
    return weight * np.array([weight and pro_loss(rows.grades, constant, term_weights, sample_weight=rows.weights), 1])


def _fit(args: Namespace, files: list[str], learner: BaseEstimator, client: "Client | None") -> None:
    if client or len(files) > 1:
        read, data = read_files(files, args, client)
        data = data if client else stacked(read.parts, data)
    else:
        data = read_labelled(files[0], args)
    if args.resume:
        _resumed(learner, args, data)
    settings = {"scale": not args.no_scale and args.kernel not in ("precomputed", "chi2"), **data.roles()}
    # Arrays for answers, since programs index what earlier releases' models gave.
    encoder = TableEncoder(**settings)
    model = TableRanker(clone(learner), named=False, **settings)
    given: dict[str, object]
    if client:
        spread = encoded(read, data, encoder)
        parts = spread.parts
        labels = spread.extremes
        given = {"X": spread, "y": None}
    else:
        rows = _checked_rows(data, args, learner, encoder)
        parts = Partitions([rows])
        labels = rows.grades
        given = {"X": rows.X, "y": rows.grades}
        given |= {"sample_weight": rows.weights} if data.weights is not None else {}
        given |= {"groups": rows.groups} if hasattr(learner, "cv") else {}
    if not (labels.extremes() > 0).any():
        raise ValueError(f"{args.data} has no relevant label in any row, so there is nothing to learn.")
    featureless = featureless_like(learner, parts)
    try:
        learner.fit(**given)
    finally:
        if hasattr(learner, "predictor_"):  # after Ctrl-C, only with --resume
            layout = Layout.of(data, args.ranks, args.tag_separator, args.ordered_tags, args.relevant_from)
            save_model(model.adopt(encoder, learner, labels, featureless), args.out, layout)
            _report(learner, args)
            loss, weight = parts.total(partial(_constant_loss, featureless, args.term_weights))
            print(f"PRO loss with no features {loss / weight:.4f}\nwrote {args.out}")


def fit(args: Namespace) -> None:
    files = named_files(args)
    check_output(args.out, *files, *inputs(args))
    learner = (_automatic if args.auto else _learner)(args)
    if args.scheduler and not (isinstance(learner, PROMPT) and learner._reads_partitions()):
        raise ValueError("--scheduler fits a linear model, so it cannot go with --auto, --kernel or --lift.")
    with connect(args.scheduler) if args.scheduler else nullcontext() as client:
        _fit(args, files, learner, client)


def _report(learner: PROMPT | AutoPROMPT, args: Namespace) -> None:
    if isinstance(learner, AutoPROMPT):
        print(learner.describe())
        return
    if isinstance(learner.predictor_, KernelPredictor):
        print(f"the kernel has {len(learner.predictor_.dual_coef)} rows as its landmarks; --landmarks is the limit")
    if isinstance(learner, PROMPTCV):
        edge = ", at an end of the range; --lam widens it" * (learner.lam_ in learner.lams_[[0, -1]])
        gamma = f"gamma {learner.best_params_['gamma']} and " if args.gamma else ""
        print(f"chose {gamma}lam {learner.lam_:.4g}{edge}")
        print(f"cross-validated PRO loss {learner.cv_losses_.mean(axis=2).min():.4f}")
    if args.penalty != "l2" and hasattr(learner, "coef_"):
        coef = learner.coef_
        print(
            f"kept {np.count_nonzero(coef)} of {coef.size} weights and {coef.any(axis=0).sum()} of {coef.shape[1]} "
            f"features; the rank is {np.linalg.matrix_rank(coef)}"
        )
    print(
        f"certificate: objective {learner.objective_:.6g}, lower bound {learner.lower_bound_:.6g}, "
        f"gap {learner.gap_:.2e}, {'converged' if learner.converged_ else 'NOT converged'} "
        f"({learner.solver_}, {learner.n_iter_} iterations)"
    )
