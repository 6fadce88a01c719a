import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score

from prompt_opt import PROMPT, PROMPTCV, TableRanker, explain, load_model, save_model
from prompt_opt.common.matrices import dense, is_sparse
from prompt_opt.datasets import make_tickets
from prompt_opt.metrics import pro_loss
from prompt_opt.models import TableEncoder

TICKETS = make_tickets(400)
TRAIN, TEST = TICKETS[:300], TICKETS[300:]


@pytest.fixture(scope="module")
def model():
    return TableRanker(PROMPTCV([1, 10], cv=2, threshold="f1")).fit(TRAIN, "tags")


def coded(cells, later=None, **settings):
    encoder = TableEncoder(scale=False, **settings).fit(pd.DataFrame({"c": cells}))
    found = encoder.transform(pd.DataFrame({"c": cells if later is None else later}))
    return pd.DataFrame(dense(found), columns=encoder.get_feature_names_out())


def test_tickets_are_learned_and_answered_by_name(model):
    scores = model.decision_function(TEST.iloc[::-1, ::-1].drop(columns="tags"))
    assert list(scores) == model.label_names_
    assert scores.loc[TEST.index].equals(model.decision_function(TEST))
    assert -model.score(TEST, "tags") < 0.3
    assert model.converged_
    for method in (model.predict, model.predict_grades, model.predict_proba):
        assert method(TEST).index.equals(TEST.index)
        assert list(method(TEST)) == list(scores)
    assert model.top_tags(TEST, 1)["tag"].tolist() == scores.idxmax(axis=1)[TEST.index].tolist()
    roles = dict(line.split(": ") for line in model.describe().splitlines())
    assert (roles["id"], roles["plan"], roles["messages"]) == ("identifier", "category, width 3", "number, width 1")
    assert roles["text"].startswith("text")
    assert roles["opened"] == "date, width 10"
    assert "tags" not in roles
    assert {"text: password", "text: locked", "text: sign", "text: rejected"} & set(
        explain(model, tags="login")["feature"]
    )
    with pytest.raises(ValueError, match="lacks 1 of the model's feature columns: plan"):
        model.predict(TEST.drop(columns="plan"))


def test_it_saves_pickles_and_cross_validates(model, tmp_path):
    for copy in (load_model(save_model(model, tmp_path / "m")), pickle.loads(pickle.dumps(model))):
        assert copy.top_tags(TEST).equals(model.top_tags(TEST))
        assert copy.describe() == model.describe()
    assert cross_val_score(TableRanker(PROMPT()), TRAIN, TRAIN["tags"], cv=[(range(200), range(200, 300))])[0] > -0.5


def test_the_labels_groups_and_weights_are_no_features():
    grades = pd.DataFrame({"late": TRAIN["hours_waiting"] > 40, "long": TRAIN["messages"] > 3})
    table = TRAIN[["hours_waiting", "messages"]].join(grades).assign(w=np.arange(300) % 2, shop=np.arange(300) % 7)
    model = TableRanker(PROMPT(tol=1e-7), weights="w", groups="shop", scale=False).fit(table, grades)
    expected = PROMPT(tol=1e-7).fit(table.iloc[1::2, :2], grades[1::2])
    assert list(model.encoder_.columns_) == ["hours_waiting", "messages"]
    assert model.coef_ == pytest.approx(expected.coef_, abs=0.02)
    table, grades = table.rename(index=str), grades.rename(index=str)
    assert pro_loss(grades, clone(model).fit(table, grades[::-1]).decision_function(table)) < 0.2


def test_text_is_scikit_learns_tf_idf():
    expected = (
        TfidfVectorizer(min_df=2, sublinear_tf=True, token_pattern=r"\w+")
        .fit(TRAIN["text"])
        .transform([*TEST["text"], ""])
    )
    assert coded(TRAIN["text"], [*TEST["text"], None]).to_numpy() == pytest.approx(expected.toarray())


def test_a_category_of_many_values_stays_sparse_and_pools_the_rare():
    cells = [f"v{k}" for k in range(60)] * 3 + ["once", "twice", "twice"]
    assert is_sparse(TableEncoder().fit_transform(pd.DataFrame({"c": cells, "n": range(183)})))
    found = coded(cells, ["v7", "twice", "new", None])
    assert found.shape == (4, 61)
    assert found["c=v7"].tolist() == [1, 0, 0, 0]
    assert found["c=(rare)"].tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%d-%b-%y", None],
)
def test_a_date_however_it_is_written(form):
    days = pd.Series(pd.to_datetime(["2025-01-13", "2025-02-03", "2025-03-01"]))
    found = coded(days.dt.strftime(form) if form else days)
    assert found["c: days"].tolist() == [-21, 0, 26]
    assert found["c: Monday"].tolist() == [1, 1, 0]


def test_a_doubtful_date_is_asked_about_and_the_answer_kept():
    cells = ["01/02/2025", "01/03/2025"]
    with pytest.raises(ValueError, match="Row 1, column 'c'.*date_order"):
        coded(cells)
    assert coded(cells, date_order="dmy")["c: days"].tolist() == [-14, 14]
    assert coded(["13/01/2025", "13/03/2025"], ["01/02/2025"])["c: days"].tolist() == [-10.5]
    for later in ("01/13/2025", "31/02/2025", "soon"):
        with pytest.raises(ValueError, match="is no date"):
            coded(["13/01/2025", "15/01/2025"], [later])


def test_roles_that_only_look_like_others():
    assert list(coded(["1.2.10", "1.3.11", "1.2.10", "2.0.10"], nominal="c")) == ["c=1.2.10", "c=1.3.11", "c=2.0.10"]
    assert coded([10115, 80331, 10115], [80331.0], nominal="c").to_numpy().tolist() == [[1]]
    assert coded(["yes", "no", None])["c"].tolist() == [1, 0, 0.5]
    with pytest.raises(ValueError, match="Row 2, column 'c': '2o' is no plain number"):
        coded(["1", "2o", "3"])
    with pytest.warns(UserWarning, match="'pink' is new"):
        coded(["red", "blue", "red"], ["pink"])
