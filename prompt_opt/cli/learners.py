"""From the flags of `prompt-opt fit` to a learner."""

from argparse import Namespace

from sklearn.base import BaseEstimator

from lift.features import LIFTFeatures
from prompt_opt.cli.flags import build_parser
from prompt_opt.ensemble.auto_prompt import AutoPROMPT
from prompt_opt.features.kernels import WITH_GAMMA
from prompt_opt.models.prompt import PROMPT
from prompt_opt.models.table_ranker import default_learner

_OWN_CHOICES = "lam lift ratio append_original kernel gamma degree surrogate solver tol max_iter no_scale loss penalty"
_OWN_CHOICES += " penalty_ratio max_centres ties"


def _automatic(args: Namespace) -> AutoPROMPT:
    defaults = vars(build_parser().parse_args(["fit", "DATA", "--out", "MODEL"]))
    if given := [
        f"--{name.replace('_', '-')}" for name in _OWN_CHOICES.split() if getattr(args, name) != defaults[name]
    ]:
        raise ValueError(f"--auto makes its own choices, so it cannot go with {', '.join(given)}.")
    settings = {"threshold": args.threshold, "term_weights": args.term_weights, "max_landmarks": args.landmarks}
    return AutoPROMPT(args.seed, cv=args.cv, metric=args.metric or "ndcg", n_jobs=args.jobs, **settings)


def learner_of(args: Namespace) -> BaseEstimator:
    """One `--lam` with nothing to tune gives one solve of the paper's problem. Anything else is a search."""
    if args.auto:
        return _automatic(args)
    names = ("kernel", "degree", "solver", "tol", "penalty", "penalty_ratio", "max_iter")
    settings = {name: getattr(args, name) for name in names} | {"random_state": args.seed, "n_jobs": args.jobs}
    # Whoever names an objective, a solver or lam means one problem, so only the plain command tries kernels.
    is_plain = not (args.lam or args.loss or args.metric == "pro_loss") and args.solver == "auto"
    is_plain = is_plain and args.surrogate in (None, "full")
    settings["kernel"] = args.kernel or ("auto" if is_plain else "linear")
    optional = {"term_weights": args.term_weights, "max_landmarks": args.landmarks, "loss": args.loss}
    optional["surrogate"] = args.surrogate
    settings |= {name: value for name, value in optional.items() if value is not None}
    if args.lift or args.append_original or args.ratio is not None or args.max_centres is not None:
        ratio = 0.1 if args.ratio is None else args.ratio
        settings["features"] = LIFTFeatures(ratio, append_original=args.append_original, max_centres=args.max_centres)
    if args.gamma and args.kernel not in WITH_GAMMA:
        raise ValueError("--gamma needs a --kernel of rbf, poly, laplacian or chi2.")
    gammas = [gamma if gamma.endswith("scale") else float(gamma) for gamma in args.gamma or ["scale"]]
    if (
        len(args.lam or ()) == len(gammas) == 1
        and args.kernel != "auto"
        and not args.ties
        and {args.threshold, args.metric} <= {None, "pro_loss"}
    ):
        return PROMPT(args.lam[0], gamma=gammas[0], **settings)
    settings |= {"lams": args.lam, "cv": args.cv, "gammas": gammas if args.gamma else None, "threshold": args.threshold}
    if args.metric == "pro_loss" or args.solver == "ipm":  # the paper's loss, which is the only one that ipm takes
        settings.setdefault("loss", "hinge")
    return default_learner(metric=args.metric or "ndcg", **settings)
