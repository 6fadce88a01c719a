"""What `TableRanker` does with a pretrained text encoder beyond features: the tags' names, and fine-tuning."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from prompt_opt.common.cells import texts
from prompt_opt.common.estimator import draw_seeds
from prompt_opt.features.columns import other_slots
from prompt_opt.features.fine_tuning import fine_tuned
from prompt_opt.features.pretrained import EmbeddedText
from prompt_opt.features.slots import Words
from prompt_opt.features.table_encoder import TableEncoder
from prompt_opt.models.prompt_cv import PROMPTCV
from prompt_opt.selection.splits import make_folds
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.weights import as_term_weights

NAME_STRENGTHS = (0.0, 2.0, 4.0, 8.0)  # multiples of a cosine, in margins
HELD_OUT_SHARE = 6  # one row in so many stops the fine-tuning, and then tunes and calibrates the head


def text_slots(encoder: TableEncoder) -> dict[str, EmbeddedText]:
    return {name: slot for name, slot in other_slots(encoder.columns_).items() if isinstance(slot, EmbeddedText)}


def name_vectors(
    encoder: TableEncoder, learner: BaseEstimator, names: Sequence[str] | None, descriptions: Mapping[str, str] | None
) -> np.ndarray | None:
    """Each tag's embedding, or None if the names cannot be a prior.

    A fine-tuned encoder no longer puts a text near the words that describe it.
    """
    networks = [slot.encoder for slot in text_slots(encoder).values()]
    is_one_frozen = len({each.revision for each in networks}) == 1 and all(each.tuned is None for each in networks)
    if not (is_one_frozen and names and isinstance(learner, PROMPTCV)):
        if descriptions:
            raise ValueError("Descriptions of tags need named labels, one frozen text encoder and a search for lam.")
        return None
    if strangers := sorted(set(descriptions or ()) - set(names)):
        raise ValueError(
            f"There is a description for {strangers[0]!r}, which is no tag. Add it after the fit, with add_tags."
        )
    return networks[0].of_texts([(descriptions or {}).get(name) or re.sub(r"[-_]+", " ", name) for name in names])


def fine_tune_text(encoder: TableEncoder, learner: BaseEstimator, rows: Instances, loss: bool | Callable) -> None:
    """Put a fine-tuned encoder in the first text's slot, and set the learner to validate on the rows held out."""
    if not (slots := text_slots(encoder)):
        raise ValueError("Fine-tuning needs a text encoder (--encoder) and a column of text.")
    if not isinstance(learner, PROMPTCV):
        raise ValueError("Fine-tuning ends in a PROMPTCV, so it cannot go with --auto or a single --lam.")
    name, slot = next(iter(slots.items()))
    (seed,) = draw_seeds(learner.random_state or 0, 1)
    words = Words.__call__(slot, rows.X[name])
    fold = make_folds(HELD_OUT_SHARE, words, rows.grades, seed, rows.groups, rows.weights)[0]
    if not callable(loss):
        from prompt_opt.torch import PROLoss

        loss = PROLoss("logistic", as_term_weights(learner.term_weights).tolist())
    tuned = fine_tuned(slot.encoder, rows._replace(X=texts(rows.X[name])), fold, loss, seed)
    encoder.columns_ = {**encoder.columns_, name: replace(slot, encoder=tuned)}
    learner.cv = [fold]
