"""`fit_file`, which is what `prompt-opt fit` does."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator, clone

from prompt_opt.cluster.partitions import ClusterPartitions, connect
from prompt_opt.common.cells import CellError
from prompt_opt.common.output import check_output
from prompt_opt.common.partitions import Partitions
from prompt_opt.datasets.label_files import read_descriptions
from prompt_opt.datasets.multi_file import expanded_patterns, read_partitions, stacked
from prompt_opt.datasets.readers.files import located
from prompt_opt.datasets.reading import OPTIONS, Reading
from prompt_opt.datasets.sources import check_labelled, input_files, is_public, load_examples
from prompt_opt.features.columns import other_slots
from prompt_opt.features.examples import Examples
from prompt_opt.features.slots import RichText
from prompt_opt.metrics.pro import pro_loss
from prompt_opt.models.predictors import KernelPredictor
from prompt_opt.models.prompt import PROMPT
from prompt_opt.models.prompt_cv import PROMPTCV
from prompt_opt.models.rare_tags import without_rare_tags
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.persistence.model_files import load_model, save_model
from prompt_opt.selection.criteria import Criterion, describe_loss, label_balance
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.preferences import Preferences
from prompt_opt.targets.weights import as_term_weights


def _read(files: list[str], how: Reading, part: str | None, client: Any) -> tuple[Partitions[Examples], Examples]:
    """The examples in partitions, and the whole or, on a cluster, its outline."""
    if client is None and len(files) == 1:
        whole = load_examples(files[0], how, part)
        return Partitions([whole]), whole
    if how.labels_file or part or any(map(is_public, files)):
        raise ValueError(
            "Several files, or --scheduler, cannot go with a public set, --part or a second file of labels."
        )
    if client is not None:
        return read_partitions(ClusterPartitions.of_values([Path(name).absolute() for name in files], client), how)
    parts, outline = read_partitions(Partitions(list(map(Path, files))), how)
    whole = stacked(parts.parts, outline)
    return Partitions([whole]), whole


def _resumed(model: TableRanker, out: str | Path | None) -> None:
    """Give the model the fitted state of the one at `out`, if there is one, and ask its learner to go on from it."""
    if type(model.learner) is not PROMPT or out is None:
        raise ValueError(
            "--resume goes on with one fit, so it needs --out, one --lam, and no --auto, --metric or --threshold."
        )
    model.learner.warm_start = True
    if Path(out).is_file():
        earlier = load_model(out)
        if not isinstance(earlier, TableRanker):
            raise ValueError(f"{out} is no model of a table, so it cannot be resumed.")
        model.learner_ = earlier.learner_
        model.encoder_ = earlier.encoder_
        model.label_names_ = earlier.label_names_


def _constant_loss(scores: np.ndarray, criterion: Criterion, rows: Instances) -> np.ndarray:
    """The weighted sum of the rows' losses, and the sum of their weights."""
    constant = np.broadcast_to(scores, rows.grades.shape)
    if isinstance(rows.grades, Preferences):
        return criterion.sums_for(rows.grades, constant, rows.weights)
    weight = rows.weights.sum()
    terms = as_term_weights(criterion.term_weights).tolist()
    return weight * np.array([weight and pro_loss(rows.grades, constant, terms, sample_weight=rows.weights), 1])


def fit_file(
    data: str | Path | Sequence[str | Path],
    model: TableRanker | None = None,
    out: str | Path | None = None,
    *,
    resume: bool = False,
    scheduler: str | None = None,
    part: str | None = None,
    verbose: bool = False,
    **reading: Any,
) -> TableRanker:
    """Fit a model to a file, several files or a public set. The model remembers how the file was written.

    Parameters
    ----------
    data : path, pattern or sequence of them
    model : TableRanker, optional
        It is cloned. By default, `TableRanker()`. Its `descriptions` may be a file of tags and their descriptions.
    out : path, optional
        Where to save the model.
    resume : bool
        Go on from the model at `out`, and save to it if the fit is interrupted. The learner must be a `PROMPT`.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then read the files and fit a linear model.
    part : str, optional
        "train" or "test", for data that has both.
    verbose : bool
        Print what was read and what was chosen.
    **reading
        The arguments of `read_dataset`, such as `labels`.

    Returns
    -------
    TableRanker

    Examples
    --------
    >>> from prompt_opt.datasets import make_tickets
    >>> make_tickets(60).to_csv("tickets.csv", index=False)
    >>> fit_file("tickets.csv", out="tickets.model").converged_
    True
    """
    model = TableRanker() if model is None else clone(model)
    if isinstance(model.descriptions, str | Path):
        model.descriptions = read_descriptions(model.descriptions)
    settings = model.get_params(deep=False)
    given = {name: settings[name] for name in OPTIONS & settings.keys() if settings[name] not in (None, ())}
    given |= {name: value for name, value in reading.items() if value is not None}
    how = Reading.of(**given)
    model.set_params(**{name: given[name] for name in given.keys() & settings.keys()})  # so that a refit does the same
    files = expanded_patterns([data] if isinstance(data, str | Path) else data)
    if out is not None:
        check_output(out, *input_files(how, *files))
    if scheduler and not (model.learner is None or (isinstance(model.learner, PROMPT) and model.learner._is_linear())):
        raise ValueError("--scheduler fits a linear model, so it cannot go with --auto, --kernel or --lift.")
    if resume:
        _resumed(model, out)
    earlier = vars(model).get("learner_")

    with connect(scheduler) if scheduler else nullcontext() as client:
        parts, whole = _read(files, how, part, client)
        if verbose:
            print(whole.describe(), file=sys.stderr)
        if client is None:
            check_labelled(files[0], whole.grades)
        if not parts.total(label_balance)[1]:
            raise ValueError(f"{files[0]} has no relevant label in any row, so there is nothing to learn.")
        model.verbose = verbose
        try:
            with located(whole.name if len(files) > 1 else files[0], whole.X if client is None else None, CellError):
                model.fit_examples(parts, whole)
        finally:
            model.verbose = settings["verbose"]
            model.set_params(
                **{
                    role: whole.roles[role]
                    for role in ("text", "drop")
                    if whole.roles.get(role) and not given.get(role)
                }
            )
            if vars(model).get("learner_") is not earlier:  # it has finished, or was interrupted under `resume`
                if out is not None:
                    save_model(model, out)
                if verbose:
                    title = "Preference loss" if isinstance(whole.grades, Preferences) else "PRO loss"
                    n_left_out = whole.grades.shape[1] - len(model.classes_)
                    kept = without_rare_tags(cast(Partitions, parts), model.min_count)[0]
                    loss, weight = kept.total(
                        partial(_constant_loss, model.featureless_, Criterion(term_weights=model.term_weights))
                    )
                    print(
                        *[f"left out {n_left_out} rare tags, which the figures below do not count"] * bool(n_left_out),
                        *_text_choices(model),
                        describe_fit(model.learner_),
                        f"{title} with no features {loss / weight:.4f}",
                        sep="\n",
                    )
    return model


def _text_choices(model: TableRanker) -> list[str]:
    slots = [slot for slot in other_slots(model.encoder_.columns_).values() if isinstance(slot, RichText)]
    lines = ["the columns of text share one vocabulary"] * any(slot.joined for slot in slots)
    count = sum(len(slot.ngrams) for slot in slots)
    return lines + [f"{count} character n-grams stand beside the words"] * bool(count)


def describe_fit(learner: BaseEstimator) -> str:
    """What a fitted learner chose, and its certificate."""
    if not isinstance(learner, PROMPT):
        return learner.describe() if hasattr(learner, "describe") else f"fitted {learner!r}"
    lines = []
    if isinstance(learner.predictor_, KernelPredictor):
        lines.append(
            f"the kernel has {len(learner.predictor_.dual_coef)} rows as its landmarks; --landmarks is the limit"
        )
    if isinstance(learner, PROMPTCV):
        best: dict[str, Any] = learner.best_params_
        losses = learner.cv_losses_[learner.candidates_.index({name: v for name, v in best.items() if name != "lam"})]
        chosen = [f"the {best['kernel']} kernel"] if best.get("kernel", "linear") != "linear" else []
        chosen += [f"gamma {best['gamma']}"] if "gamma" in best else []
        chosen += [f"a weight of {best['term_weights'][2]:g} on term 3"] if "term_weights" in best else []
        chosen += [f"a strength of {best['offset_scale']:g} for the tags' names"] if "offset_scale" in best else []
        if learner.ties and learner.calibration_:
            chosen += [f"a gap of {learner.calibration_.gap:.3g} for ties"]
        edge = ", at an end of the range; --lam widens it" * (learner.lam_ in learner.lams_[[0, -1]])
        lines.append(f"chose {' and '.join([*chosen, f'lam {learner.lam_:.4g}'])}{edge}")
        measures = [describe_loss(learner.metric_, learner.metric, losses.mean(axis=1).min())]
        if best.get("flat_threshold"):  # that loss is of a sample of the labels
            measures = [""]
        held_out = learner.calibration_.held_out if learner.calibration_ else {}
        measures += [f"{name} {value:.4f}" for name, value in held_out.items() if not measures[0].startswith(name)]
        lines.append(f"cross-validated {', '.join(filter(None, measures))}")
    if learner.penalty != "l2" and hasattr(learner, "coef_"):
        coef = learner.coef_
        lines.append(
            f"kept {np.count_nonzero(coef)} of {coef.size} weights and {coef.any(axis=0).sum()} of {coef.shape[1]} "
            f"features; the rank is {np.linalg.matrix_rank(coef)}"
        )
    solved = learner._chosen()
    if solved.surrogate != "full" or solved.flat_threshold:
        changes = ["term 1 folded into terms 2 and 3"] * (solved.surrogate == "adjacent")
        changes += ["a threshold that has its intercept alone"] * solved.flat_threshold
        lines.append(f"the certificate is for the problem with {' and '.join(changes)}")
    lines.append(
        f"certificate: objective {learner.objective_:.6g}, lower bound {learner.lower_bound_:.6g}, "
        f"gap {learner.gap_:.2e}, {'converged' if learner.converged_ else 'NOT converged'} "
        f"({learner.solver_}, {learner.n_iter_} iterations)"
    )
    return "\n".join(lines)
