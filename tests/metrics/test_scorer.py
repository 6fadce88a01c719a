import numpy as np
import pytest
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate

from lift import LIFT
from prompt_opt import PROMPT
from prompt_opt.metrics import pro_loss, pro_loss_scorer


def test_an_unseen_tag_is_a_miss_where_it_is_relevant_and_counts_nowhere_else(data):
    X, Y = data
    tags = [[name for name, grade in zip("abcd", row, strict=True) if grade] for row in Y]
    model, spoilt = PROMPT().fit(X, tags), [[*row, f"typo {i}"] if i < 8 else row for i, row in enumerate(tags)]
    by_row = [model.score(X[[i]], spoilt[i : i + 1]) for i in range(60)]
    assert model.score(X, spoilt) == pytest.approx(np.mean(by_row))
    assert model.score(X, spoilt) < model.score(X, tags)
    lift = LIFT(random_state=0).fit(X, tags)
    assert lift.score(X, spoilt) < lift.score(X, tags)


def by_hand(X, Y, weights=None, mask=None):
    """The scores of KFold(2)."""
    scores = []
    for train, test in KFold(2).split(X):
        fitting, scoring = ({} if weights is None else {"sample_weight": weights[rows]} for rows in (train, test))
        hidden = np.ma.array(Y, mask=False if mask is None else mask)
        model = PROMPT().fit(X[train], hidden[train], **fitting)
        scores.append(-pro_loss(hidden[test], model.decision_function(X[test]), **scoring))
    return pytest.approx(scores)


@pytest.mark.parametrize("scoring", [pro_loss_scorer, {"score": pro_loss_scorer}], ids=["alone", "in a dict"])
def test_routing_takes_weights_and_masks_to_the_scorer(data, scoring):
    rng = np.random.default_rng(0)
    weights, mask = rng.random(60) ** 4, rng.random(data[1].shape) < 0.3
    with config_context(enable_metadata_routing=True):
        model, params = (
            PROMPT().set_fit_request(sample_weight=True, mask=True),
            {"sample_weight": weights, "mask": mask},
        )
        found = cross_validate(model, *data, cv=KFold(2), scoring=scoring, params=params)
    assert found["test_score"] == by_hand(*data, weights, mask)


def test_a_dict_of_scorers_is_weighted_without_routing(data):
    weights = np.random.default_rng(0).random(60) ** 4
    search = GridSearchCV(PROMPT(), {}, scoring={"pro": pro_loss_scorer}, refit=False, cv=KFold(2))
    results = search.fit(*data, sample_weight=weights).cv_results_
    assert [results[f"split{fold}_test_pro"][0] for fold in (0, 1)] == by_hand(*data, weights)


def test_a_search_never_scores_hidden_cells(data):
    X, Y = data
    mask = np.random.default_rng(0).random(Y.shape) < 0.3
    with pytest.raises(ValueError, match="would score the hidden cells"):
        GridSearchCV(PROMPT(), {}, cv=KFold(2)).fit(X, Y, mask=mask)
    assert cross_val_score(PROMPT(), X, np.ma.array(Y, mask=mask), cv=KFold(2)) == by_hand(X, Y, mask=mask)
