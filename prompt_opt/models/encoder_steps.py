"""Fine-tuning the encoder of a table's text before its learner is fitted."""

from collections.abc import Callable
from dataclasses import replace

from sklearn.base import BaseEstimator

from prompt_opt.common.cells import texts
from prompt_opt.common.estimator import fixed_seed
from prompt_opt.features.fine_tuning import fine_tuned
from prompt_opt.features.slots import Words
from prompt_opt.features.table_encoder import TableEncoder
from prompt_opt.models.prompt_cv import PROMPTCV
from prompt_opt.models.tag_names import text_slots
from prompt_opt.selection.splits import make_folds
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.weights import as_term_weights

HELD_OUT_SHARE = 6  # one row in so many stops the fine-tuning, and then tunes and calibrates the head


def fine_tune_text(encoder: TableEncoder, learner: BaseEstimator, rows: Instances, loss: bool | Callable) -> None:
    """Put a fine-tuned encoder in the first text's slot, and set the learner to validate on the rows held out."""
    if not (slots := text_slots(encoder)):
        raise ValueError("Fine-tuning needs a text encoder (--encoder) and a column of text.")
    if not isinstance(learner, PROMPTCV):
        raise ValueError("Fine-tuning ends in a PROMPTCV, so it cannot go with --auto or a single --lam.")
    name, slot = next(iter(slots.items()))
    seed = fixed_seed(learner.random_state)
    words = Words.__call__(slot, rows.X[name])
    fold = make_folds(HELD_OUT_SHARE, rows.with_features(words), seed)[0]
    if not callable(loss):
        from prompt_opt.torch import PROLoss

        loss = PROLoss("logistic", as_term_weights(learner.term_weights).tolist())
    tuned = fine_tuned(slot.encoder, rows.with_features(texts(rows.X[name])), fold, loss, seed)
    encoder.columns_ = {**encoder.columns_, name: replace(slot, encoder=tuned)}
    learner.cv = [fold]
