"""`prompt-opt fit`."""

import warnings
from argparse import Namespace

import numpy as np

from lift import LIFTFeatures
from prompt_opt.cli.data import inputs, read_labelled
from prompt_opt.cli.flags import build_parser
from prompt_opt.common.output import check_output
from prompt_opt.datasets.reading import Layout
from prompt_opt.metrics import pro_loss
from prompt_opt.models import PROMPT, PROMPTCV, AutoPROMPT, TableEncoder, TableRanker
from prompt_opt.models.kernels import WITH_GAMMA
from prompt_opt.objective.spectrum import outsized_column
from prompt_opt.persistence import save_model
from prompt_opt.targets import Grades, as_grades


def _automatic(args: Namespace) -> AutoPROMPT:
    defaults = vars(build_parser().parse_args(["fit", "DATA", "--out", "MODEL"]))
    chosen = (
        "lam lift ratio append_original kernel gamma degree surrogate solver tol no_scale loss penalty penalty_ratio"
    )
    if given := [f"--{name.replace('_', '-')}" for name in chosen.split() if getattr(args, name) != defaults[name]]:
        raise ValueError(f"--auto makes its own choices, so it cannot go with {', '.join(given)}.")
    return AutoPROMPT(args.seed, cv=args.cv, threshold=args.threshold, term_weights=args.term_weights, n_jobs=args.jobs)


def _learner(args: Namespace) -> PROMPT:
    settings = {
        name: getattr(args, name) for name in ("term_weights", "kernel", "degree", "surrogate", "solver", "tol")
    }
    settings.update(loss=args.loss, penalty=args.penalty, penalty_ratio=args.penalty_ratio)
    settings.update(random_state=args.seed, n_jobs=args.jobs)
    if args.lift or args.append_original or args.ratio is not None:
        ratio = 0.1 if args.ratio is None else args.ratio
        settings["features"] = LIFTFeatures(ratio, append_original=args.append_original)
    if args.gamma and args.kernel not in WITH_GAMMA:
        raise ValueError("--gamma needs a --kernel of rbf, poly, laplacian or chi2.")
    gammas = [gamma if gamma.endswith("scale") else float(gamma) for gamma in args.gamma or ["scale"]]
    if args.lam and len(args.lam) == len(gammas) == 1 and args.threshold == "pro_loss":
        return PROMPT(args.lam[0], gamma=gammas[0], **settings)
    return PROMPTCV(args.lam, cv=5 if args.cv is None else args.cv, gammas=gammas, threshold=args.threshold, **settings)


def fit(args: Namespace) -> None:
    check_output(args.out, *inputs(args))
    learner, data = (_automatic if args.auto else _learner)(args), read_labelled(args.data, args)
    if not (np.ma.filled(data.Y, 0) > 0).any():
        raise ValueError(f"{args.data} has no relevant label in any row, so there is nothing to learn.")
    units, folds = (len(data.Y), "rows") if data.groups is None else (len(set(data.groups)), "groups"), args.cv or 5
    if isinstance(learner, PROMPTCV | AutoPROMPT) and units[0] < folds:
        raise ValueError(f"{units[0]} {units[1]} are too few for {folds} folds. Lower --cv, or give one --lam.")
    scale = not args.no_scale and args.kernel not in ("precomputed", "chi2")
    # Arrays for answers, since programs index what earlier releases' models gave.
    model, encoder = (
        TableRanker(learner, scale=scale, named=False, **data.roles()),
        TableEncoder(scale=scale, **data.roles()),
    )
    features = encoder.fit_coded(data.X, data.columns or dict.fromkeys(data.feature_names), list(data.identifiers))
    if found := outsized_column(features):
        size, name = found[1], data.feature_names[found[0]]
        warnings.warn(f"The feature {name!r} is about {size:.0e} times the size of the others; scale it.", stacklevel=1)
    model.fit_encoded(encoder, features, Grades(as_grades(data.Y), data.label_names), data.weights, data.groups)
    save_model(model, args.out, Layout.of(data, args.ranks, args.tag_separator, args.ordered_tags, args.relevant_from))
    if isinstance(learner, AutoPROMPT):
        print(model.learner_.describe())
    else:
        _report(model.learner_, args)
    constant = np.tile(model.featureless_, (len(data.Y), 1))
    print(f"PRO loss with no features {pro_loss(data.Y, constant, args.term_weights, sample_weight=data.weights):.4f}")
    print(f"wrote {args.out}")


def _report(learner: PROMPT, args: Namespace) -> None:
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
