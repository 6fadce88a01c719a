"""The tags' names as a prior: a frozen text encoder gives each row's similarity to each name, which is an offset."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from prompt_opt.common.matrices import dense
from prompt_opt.common.types import Matrix
from prompt_opt.features.columns import other_slots
from prompt_opt.features.pretrained import EmbeddedText, embedding_spans
from prompt_opt.features.table_encoder import TableEncoder
from prompt_opt.models.prompt_cv import PROMPTCV
from prompt_opt.objective.predictor import LinearPredictor

NAME_STRENGTHS = (0.0, 2.0, 4.0, 8.0)  # multiples of a cosine, in margins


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


def name_offset(model: BaseEstimator, features: Matrix) -> np.ndarray | None:
    """Each row's cosine with each tag's name, if this `TableRanker` uses the names."""
    if model.names_ is None:
        return None
    spans = embedding_spans(model.encoder_.columns_)
    embeddings = [dense(features[:, spans[name]]) for name in text_slots(model.encoder_)]
    return np.mean(embeddings, axis=0) @ model.names_.T


def add_tags(model: BaseEstimator, tags: Sequence[str] | Mapping[str, str]) -> None:
    """`TableRanker.add_tags`."""
    if isinstance(tags, str):
        tags = [tags]
    described = dict(tags) if isinstance(tags, Mapping) else {tag: tag for tag in tags}
    vectors = name_vectors(model.encoder_, model.learner_, list(described), described)
    if model.names_ is None or vectors is None or not hasattr(model.learner_, "coef_"):
        raise ValueError("New tags need named labels, a frozen text encoder and a linear PROMPTCV.")
    if not model.learner_.best_params_["offset_scale"]:
        raise ValueError("Validation found that the tags' names say nothing, so they cannot rank a new tag.")
    if taken := [tag for tag in described if tag in model._names()]:
        raise ValueError(f"The model has the tag {taken[0]!r} already.")
    rarest = np.argsort(model.featureless_, kind="stable")[: max(1, len(model.classes_) // 10)]

    def extended(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, [values[rarest].mean(axis=0)] * len(described)])

    model.learner_.predictor_ = LinearPredictor(extended(model.learner_.coef_), extended(model.learner_.intercept_))
    calibration = model.learner_.calibration_
    model.learner_.calibration_ = replace(calibration, n_labels=calibration.n_labels or len(model.classes_))
    model.featureless_ = extended(model.featureless_)
    model.names_ = np.vstack([model.names_, vectors])
    model.label_names_ = model.learner_.label_names_ = [*model._names(), *described]
    model.classes_ = model.learner_.classes_ = np.arange(len(model.label_names_))
