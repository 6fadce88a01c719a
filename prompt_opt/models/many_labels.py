"""`PROMPTCV` on many labels and sparse features: the problem that it turns to, and the samples that keep it quick."""

from collections.abc import Iterable, Iterator

import numpy as np

from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.workers import Workers, blas_threads, worker_count
from prompt_opt.models.prompt import PROMPT
from prompt_opt.objective.by_label import BLOCK, ByLabel
from prompt_opt.objective.losses import SquaredHinge, as_loss
from prompt_opt.objective.penalties import L2, as_penalty
from prompt_opt.objective.predictor import SparseWeights
from prompt_opt.selection.criteria import Criterion, label_balance, label_examples, term_weight_axis
from prompt_opt.selection.held_out import CALIBRATION_CELLS, Side
from prompt_opt.selection.search import Settings
from prompt_opt.solvers.working_set import WorkingSets
from prompt_opt.targets.instances import Instances

FEWEST_LABELS = 50
MOST_DENSE_COLUMNS = 50
SAMPLED_ROWS = 12_000
SAMPLED_LABELS = 6 * BLOCK
FEWEST_HELD_OUT = 300  # rows, for the probabilities
ROUGH_GAP = 0.03  # is enough to compare settings, but leaves the low scores too far out to calibrate on


def by_label_settings(model: PROMPT, criterion: Criterion, data: Partitions[Instances]) -> Settings:
    """What `surrogate="auto"` changes: nothing, or all that lets the working-set solver take the labels apart."""
    is_usual = type(as_loss(model.loss)) is SquaredHinge and type(as_penalty(model.penalty)) is L2
    if not (is_usual and model._is_linear() and model.solver in ("auto", "working-set") and data.is_local):
        return {}
    rows = data.only
    # Dense columns, as of an embedding, are far quicker in products with all the labels at once.
    is_like_words = is_sparse(rows.X) and np.sum(rows.X.getnnz(axis=0) > 0.9 * len(rows)) <= MOST_DENSE_COLUMNS
    is_suited = is_like_words and rows.grades.shape[1] >= FEWEST_LABELS and criterion.metric != "pro_loss"
    irrelevant, relevant = label_balance(rows)
    if not ((is_suited and irrelevant >= 10 * relevant) or model.solver == "working-set"):
        return {}
    # Term 3 keeps its first weight, m/r. A lower one gains little that lam does not, and activates most of the cells.
    first_weights = term_weight_axis(criterion, irrelevant, relevant).values[0]
    return {"surrogate": "adjacent", "flat_threshold": True, **first_weights}


def sampled_rows(rows: Instances, rng: np.random.Generator) -> tuple[np.ndarray, list[tuple[Side, Side]]] | None:
    """If the rows are many: those on which to search, and one fold of them all that holds out just a few others."""
    weighted = np.flatnonzero(rows.weights)
    if len(weighted) <= 1.5 * SAMPLED_ROWS:
        return None
    units = np.unique(rows.units(3), return_inverse=True)[1]
    places = rng.permutation(units.max() + 1)[units]  # whole units go together
    if places.max() < FEWEST_HELD_OUT:
        return None
    n_held_out = np.clip(CALIBRATION_CELLS // rows.grades.shape[1], FEWEST_HELD_OUT, len(weighted) // 4)
    last_searched, first_held_out = np.sort(places)[[SAMPLED_ROWS, -n_held_out]]
    test = np.bincount(weighted[places >= first_held_out], minlength=len(rows))
    return weighted[places <= last_searched], [(Partitions([1 - test]), Partitions([test]))]


def sampled_labels(rows: Instances) -> np.ndarray:
    """Evenly spaced in the running count of examples, so that the common labels are all there, with some rare ones."""
    counts = label_examples(rows)
    order = np.argsort(-counts, kind="stable")
    commonest, others = np.split(order, [BLOCK])
    if len(counts) <= SAMPLED_LABELS:
        return np.arange(len(counts))
    running = np.cumsum(counts[others])
    places = np.searchsorted(running, np.linspace(0, running[-1], SAMPLED_LABELS - BLOCK))
    return np.union1d(commonest, others[places])


def rough_path(form: ByLabel, lams: Iterable[float], tol: float, n_jobs: int | None) -> Iterator[SparseWeights]:
    """Weights near the optimum at each lam, each from the last, with no certificate."""
    sets = WorkingSets(form, 1.0, np.float32, np.random.default_rng(0))
    for sets.lam in lams:
        with Workers(worker_count(n_jobs)) as workers, blas_threads(1):
            next((gap for gap in sets.converge(tol, workers, most=30) if gap <= tol), None)
            weights = sets.weights(workers)
        yield weights
