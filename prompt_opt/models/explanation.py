"""The features or words that put a tag where it is."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import gen_batches

from prompt_opt.common.cells import by_text
from prompt_opt.common.checks import check_count
from prompt_opt.common.estimator import readable_by
from prompt_opt.common.matrices import dense
from prompt_opt.common.tables import table_or_matrix
from prompt_opt.common.types import Matrix, MatrixLike
from prompt_opt.features.pretrained import embedding_spans
from prompt_opt.models.calibrated import Calibrated
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.models.tag_names import name_offset
from prompt_opt.objective.predictor import SparsePredictor
from prompt_opt.targets import label_scores
from prompt_opt.targets.grades import best_labels
from prompt_opt.targets.learners import label_answers
from prompt_opt.targets.names import fitted_label_names

Scorer = Callable[[Matrix], np.ndarray]


def _parts(model: BaseEstimator) -> tuple[Any, BaseEstimator, np.ndarray]:
    """The steps before the learner, the learner, and the names of its features."""
    if isinstance(model, TableRanker):
        return model.encoder_, model.learner_, model.encoder_.get_feature_names_out()
    head, learner = None, model
    if isinstance(model, Pipeline):
        if len(model) == 1:
            return _parts(model[0])
        head, learner = model[:-1], model[-1]
        if all(hasattr(step, "get_feature_names_out") for _, step in head.steps):
            columns = getattr(getattr(model, "layout_", None), "feature_names", None)
            return head, learner, head.get_feature_names_out(columns)
    numbered = [f"x{j + 1}" for j in range(learner.n_features_in_)]
    return head, learner, np.array(getattr(learner, "feature_names_in_", numbered), dtype=object)


def _scorer(learner: BaseEstimator, offset_of: Callable[[Matrix], Any]) -> Scorer:
    def scores(X: Matrix) -> np.ndarray:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            # A tuned threshold shifts a whole row, and says nothing of one tag.
            if isinstance(learner, Calibrated):
                return learner._raw_scores(X, learner._new_offset(X, offset_of(X)))
            return label_scores(learner, readable_by(learner, X))

    return scores


def _changes(scores: Scorer, row: sparse.csr_matrix, places: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each place, how the scores change when that feature alone moves by its step."""
    moves = sparse.csr_matrix((steps, places, np.arange(len(places) + 1)), (len(places), row.shape[1]))
    batches = gen_batches(len(places), 500) if len(places) else ()
    moved = [scores(moves[some] + row[np.zeros(some.stop - some.start, int)]) for some in batches]
    return np.vstack([scores(row), *moved])[1:] - scores(row)


def _strongest(effects: np.ndarray, top: int) -> Iterator[int]:
    """The `top` that most raise a score, then those that most lower it."""
    for sign in (1, -1):
        places = np.flatnonzero(sign * effects > 1e-12)
        yield from places[np.argsort(-sign * effects[places], kind="stable")[:top]]


def explain(
    model: BaseEstimator,
    X: MatrixLike | None = None,
    tags: Sequence[str] | None = None,
    top: int = 5,
    training: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """The features that most raise and most lower each tag's score, in the model or in each row of X.

    In a row, a feature's effect is the score less what it would be with that feature at 0 after scaling: at its
    mean, or with a word absent. In the model it is the effect of 1 against 0, with all other features at 0.
    For a linear model those are exactly weight × value and the weight. For others the effects do not add up.
    A row's embedding counts as one feature, such as `text: embedding`.

    Parameters
    ----------
    model : estimator
        Fitted: a `TableRanker`, a Pipeline or a learner.
    X : DataFrame or matrix, optional
    tags : sequence of str, optional
        By default all of them for the model, and the three best for a row.
    top : int
        Features in each direction.
    training : DataFrame, optional
        The training table. An embedding's line then has a column `similar`, with the identifiers of the training rows
        that are nearest to the row.

    Returns
    -------
    DataFrame
        With `tag`, `feature` and `effect`. Given X it also has `row` and the tag's `score`.

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> model = PROMPT(10).fit([[1, 0], [0, 1]], ["oak", "elm"])
    >>> explain(model, tags=["oak"])["feature"].tolist()
    ['x1', 'x2']
    """
    head, learner, features = _parts(model)
    is_table = isinstance(model, TableRanker)
    scores = _scorer(learner, partial(name_offset, model) if is_table else lambda X: None)
    spans = embedding_spans(model.encoder_.columns_) if is_table else {}
    is_single = np.ones(len(features), bool)
    for span in spans.values():
        is_single[span] = False
    origin = sparse.csr_matrix((1, len(features)))
    top = check_count("top", top)
    names = fitted_label_names(model) or [str(k) for k in range(scores(origin).shape[1])]
    tags = [tags] if isinstance(tags, str) else tags
    if strangers := [tag for tag in tags or () if tag not in names]:
        raise ValueError(f"The model has no tag {strangers[0]!r}.")
    wanted = [names.index(tag) for tag in tags] if tags else list(range(len(names)))
    if X is None:
        features = features[is_single]
        predictor = getattr(learner, "predictor_", None)
        by_tag: Iterable[np.ndarray]
        if isinstance(predictor, SparsePredictor) and not spans:
            by_tag = predictor.coef_rows(wanted)
        else:
            by_tag = _changes(scores, origin, np.flatnonzero(is_single), np.ones(len(features))).T[wanted]
        found = [
            (names[k], features[j], effects[j])
            for k, effects in zip(wanted, by_tag, strict=True)
            for j in _strongest(effects, top)
        ]
        return pd.DataFrame(found, columns=["tag", "feature", "effect"])
    if isinstance(model, TableRanker):
        rows = sparse.csr_matrix(model.encoder_.features(X))
    elif head is not None:
        rows = sparse.csr_matrix(head.transform(X))
    else:
        rows = sparse.csr_matrix(learner._new_features(X) if hasattr(learner, "_new_features") else X)
    similar = _similar_rows(model, rows, training, spans)
    index = X.index if isinstance(X, pd.DataFrame) else range(rows.shape[0])
    answers = label_answers(model, X)
    lines = []
    for i, (row, shown) in enumerate(zip(rows, answers.scores, strict=True)):
        places = row.indices[is_single[row.indices]]
        effects = -_changes(scores, row, places, -row.data[is_single[row.indices]])
        wholes = {name: (scores(row) - scores(_without(row, span)))[0] for name, span in spans.items()}
        for k in wanted if tags else best_labels(answers.ranking[[i]], 3)[0]:
            tag = (index[i], names[k], shown[k])
            lines += [(*tag, f"{name}: embedding", wholes[name][k], similar.get((name, i))) for name in spans]
            lines += [(*tag, features[places[j]], effects[j, k], None) for j in _strongest(effects[:, k], top)]
    table = pd.DataFrame(lines, columns=["row", "tag", "score", "feature", "effect", "similar"])
    return table if similar else table.drop(columns="similar")


def _without(row: sparse.csr_matrix, span: slice) -> sparse.csr_matrix:
    row = row.copy()
    row.data[(row.indices >= span.start) & (row.indices < span.stop)] = 0
    return row


def _similar_rows(
    model: BaseEstimator, rows: sparse.csr_matrix, training: pd.DataFrame | None, spans: Mapping[str, slice]
) -> dict[tuple[str, int], str]:
    """For each embedded column and row, the three nearest training rows, by their identifier or else their index."""
    if training is None:
        return {}
    if not spans:
        raise ValueError("Similar training rows are found by embeddings, and this model has no encoder.")
    training = table_or_matrix(training)
    known = model.encoder_.features(training)
    named = [name for name in model.encoder_.identifiers_ if name in training]
    identifiers = by_text(training[named[0]] if named else training.index.to_series(), str, object)
    found: dict = {}
    for name, span in spans.items():
        nearest = best_labels(dense(rows[:, span]) @ dense(known[:, span]).T, 3)
        found |= {(name, i): ", ".join(identifiers[places]) for i, places in enumerate(nearest)}
    return found
