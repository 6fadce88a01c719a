"""Choosing by validation how `TableRanker` codes its text."""

from collections.abc import Callable
from typing import NamedTuple

from sklearn.base import clone

from prompt_opt.features.columns import other_slots
from prompt_opt.features.slots import MAX_WORDS, RichText, Words
from prompt_opt.features.table_encoder import TableEncoder
from prompt_opt.models.prompt_cv import PROMPTCV
from prompt_opt.selection.held_out import TrainingData
from prompt_opt.selection.search import NEGLIGIBLE
from prompt_opt.targets.instances import Instances

MOST_WEIGHTS = 20_000_000  # that character n-grams may add


class Searched(NamedTuple):
    """A coding of the table, and a learner whose search on it is done."""

    encoder: TableEncoder
    learner: PROMPTCV
    losses: list[float]  # under its metric, and then under any that took its place
    finish: Callable[[], PROMPTCV]


def _searched(learner: PROMPTCV, encoder: TableEncoder, data: TrainingData) -> Searched:
    learner = clone(learner)
    if not isinstance(data, Instances):
        return Searched(encoder, learner, *learner._searched(data, None))
    weights = data.weights if (data.weights != 1).any() else None
    return Searched(encoder, learner, *learner._searched(data.X, data.grades, weights, groups=data.groups))


def _beats(losses: list[float], earlier: list[float]) -> bool:
    """The first measure in which they differ decides. Under the last, a negligible gain is not worth more features."""
    if losses[:-1] != earlier[:-1]:
        return losses < earlier
    # The share is for a loss that is small, or on a scale of its own.
    return losses[-1] < earlier[-1] - min(NEGLIGIBLE, 0.02 * abs(earlier[-1]))


def best_coding(
    learner: PROMPTCV,
    encoder: TableEncoder,
    data: TrainingData,
    code: Callable[[TableEncoder], TrainingData],
    undecided: list[str],
) -> Searched:
    """Turn on each of the encoder's `undecided` settings that applies, and keep it if validation gains.

    `data` is as this encoder codes it, and `code` fits another encoder and gives its data.
    """
    best = _searched(learner, encoder, data)
    n_texts = sum(type(slot) in (Words, RichText) for slot in other_slots(encoder.columns_).values())
    for name in undecided:
        most_ngrams = min(MAX_WORDS, MOST_WEIGHTS // len(best.learner.classes_)) * bool(best.encoder.short_texts_)
        value = {"ngrams": most_ngrams, "shared_vocabulary": n_texts > 1}[name]
        if value:
            other = clone(best.encoder).set_params(**{name: value})
            tried = _searched(learner, other, code(other))
            best = tried if _beats(tried.losses, best.losses) else best
    return best
