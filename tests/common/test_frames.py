import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

from prompt_opt import PROMPT, PROMPTCV, Problem, out_of_fold_scores
from prompt_opt.metrics import pro_loss
from prompt_opt.models import Standardiser


@pytest.fixture
def frames(data):
    index = pd.Index(np.random.default_rng(0).permutation(60) + 100)
    return pd.DataFrame(data[0], index).add_prefix("x"), pd.DataFrame(data[1], index, list("abcd"))


def test_masks_weights_and_scores_are_matched_by_name(frames):
    X, Y = frames
    mask, weights = Y.map(lambda _: False), pd.Series(np.arange(60.0), Y.index)
    mask.iloc[::2, 0] = True
    plain = {"sample_weight": weights.to_numpy(), "mask": mask.to_numpy()}
    mixed = {"sample_weight": weights[::-1], "mask": mask.iloc[::-1, ::-1]}
    for model in (PROMPT(), PROMPTCV([0.1, 1], cv=2)):
        expected = clone(model).fit(X, Y, **plain)
        assert (model.fit(X, Y.sort_index(), **mixed).w_ == expected.w_).all()
        assert model.score(X, Y.iloc[::-1, ::-1], **mixed) == expected.score(X, Y, **plain)
    assert (Problem.from_data(X, Y.sort_index(), **mixed).costs == Problem.from_data(X, Y, **plain).costs).all()
    scores = pd.DataFrame(out_of_fold_scores(PROMPT(), X, Y.sort_index(), 2), Y.index, Y.columns)
    assert pro_loss(Y, scores.iloc[::-1, ::-1], **mixed) == pro_loss(Y, out_of_fold_scores(PROMPT(), X, Y, 2), **plain)


def test_numbered_labels_are_names_too(data):
    X, Y = data
    for columns in (range(4), [7, 3, 11, 5]):
        table = pd.DataFrame(Y, columns=columns)
        model = PROMPT().fit(X, table)
        assert model.score(X, table.iloc[:, ::-1]) == model.score(X, Y)


def test_what_cannot_be_matched_is_refused(frames):
    X, Y = frames
    attempts = [
        lambda: PROMPT().fit(X[:40], Y[20:]),
        lambda: PROMPT().fit(X.reset_index(drop=True), Y.set_axis(Y.index - 100)),
        lambda: make_pipeline(Standardiser(), PROMPT()).fit(X, Y.sort_index()),
        lambda: GridSearchCV(PROMPT(), {}, cv=KFold(2)).fit(X, Y.sort_index()),
    ]
    for attempt in attempts:
        with pytest.raises(ValueError, match="rows of X and Y"):
            attempt()


def test_a_reset_index_pairs_by_position(frames):
    X, Y = frames
    assert (PROMPT().fit(X.reset_index(drop=True), Y).w_ == PROMPT().fit(X, Y).w_).all()
