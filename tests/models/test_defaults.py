"""What the default fit tries by itself, and the forms in which a model takes new rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from prompt_opt import PROMPT, PROMPTCV, TableRanker, explain, load_model, save_model
from prompt_opt.cli import main
from prompt_opt.datasets import make_tickets
from prompt_opt.metrics import f1
from prompt_opt.models import TableEncoder, fold_fits
from prompt_opt.selection.held_out import held_out

RNG = np.random.default_rng(0)
TICKETS = make_tickets(150)
TOPICS = RNG.choice(["garden", "paint", "cycl"], 200)
RINGS = pd.DataFrame(RNG.normal(size=(300, 2)), columns=["u", "v"])
RINGS["tags"] = np.where(RINGS["u"] ** 2 + RINGS["v"] ** 2 > 1.4, "far", "near")


def test_character_ngrams_are_scikit_learns():
    encoder = TableEncoder(ngrams=True).fit(TICKETS[["text"]][:100])
    texts = ["passwords locked", "refunded! twice twice"]
    vectoriser = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
    expected = vectoriser.fit(TICKETS["text"][:100]).transform(texts).toarray()
    found = encoder.transform(pd.DataFrame({"text": texts})).toarray()[:, -expected.shape[1] :]
    assert np.sqrt(2) * found == pytest.approx(expected)


def test_ngrams_are_kept_where_words_never_recur(tmp_path):
    endings = ["".join(RNG.choice(list("abcdefgh"), 5)) for _ in TOPICS]
    table = pd.DataFrame({"text": [f"my {t}{e} today" for t, e in zip(TOPICS, endings, strict=True)], "tags": TOPICS})
    model = load_model(save_model(TableRanker().fit(table[:150], "tags"), tmp_path / "m"))
    assert model.predict_tags(table[150:]) == list(TOPICS[150:])
    assert "letters" in explain(model, tags="paint")["feature"][0]
    assert "n-grams" not in TableRanker(ngrams=False).fit(table, "tags").describe()


def test_long_texts_get_no_ngrams():
    table = pd.DataFrame({"text": TICKETS["text"].map(lambda text: (text + " ") * 20)})
    assert "n-grams" not in TableEncoder(ngrams=True).fit(table).describe()


def test_columns_share_a_vocabulary_where_a_word_may_be_in_either(tmp_path):
    words = RNG.integers(40, size=200)
    is_in_title = RNG.random(200) < 0.5
    table = pd.DataFrame({"tags": np.where(words % 2, "odd", "even")})
    for name, has_word in (("title", is_in_title), ("body", ~is_in_title)):
        table[name] = np.where(has_word, [f"about w{word}" for word in words], "about nothing")
    model = TableRanker(text="title,body", ngrams=False).fit(table, "tags")
    loaded = load_model(save_model(model, tmp_path / "m"))
    assert "body: text, joined to title" in loaded.describe()
    assert loaded.decision_function(table.rename(columns={"title": "body", "body": "title"})).equals(
        model.decision_function(table)
    )


def test_numbers_get_a_kernel_only_where_it_gains():
    model = TableRanker().fit(RINGS[:200], "tags")
    assert f1(pd.get_dummies(RINGS["tags"][200:]), model.decision_function(RINGS[200:])) > 0.9
    assert set(explain(model, RINGS[:1])["feature"]) == {"u", "v"}
    flat = RINGS.assign(tags=np.where(RINGS["u"] + RNG.normal(size=300) > 0, "east", "west"))
    assert TableRanker().fit(flat, "tags").coef_.shape == (2, 2)


def test_a_kernel_leaves_a_date_linear(tmp_path):
    dated = RINGS.assign(day=pd.date_range("2024-01-01", periods=300))
    model = load_model(save_model(TableRanker().fit(dated, "tags"), tmp_path / "m")).set_threshold("pro_loss")
    moved = [model.decision_function(dated.assign(day=day)).to_numpy() for day in ("2024-02-01", "2024-07-04")]
    assert "kernel" in model.best_params_
    assert np.ptp(moved[0] - moved[1], axis=0) == pytest.approx(0, abs=1e-6)


def test_a_flag_keeps_the_model_linear(tmp_path):
    RINGS.to_csv(tmp_path / "t.csv", index=False)
    for flags, is_linear in (([], False), (["--kernel", "linear"], True)):
        assert main(["fit", str(tmp_path / "t.csv"), "--out", str(tmp_path / "m"), *flags]) == 0
        assert hasattr(load_model(tmp_path / "m"), "coef_") == is_linear


@pytest.fixture(scope="module")
def models():
    return [TableRanker(PROMPT(10)).fit(TICKETS[columns], "tags") for columns in (list(TICKETS), ["text", "tags"])]


@pytest.mark.parametrize("method", ["decision_function", "predict", "predict_grades", "predict_tags", "top_tags"])
def test_new_rows_as_dicts_or_strings(models, method):
    whole, of_text = (getattr(model, method) for model in models)
    np.testing.assert_equal(np.asarray(whole(TICKETS[:3].to_dict("records"))), np.asarray(whole(TICKETS[:3])))
    np.testing.assert_equal(np.asarray(of_text(TICKETS["text"][:3].tolist())), np.asarray(of_text(TICKETS[:3])))


def test_one_dict_or_string_is_one_row(models):
    assert models[0].predict_tags(TICKETS.iloc[0].to_dict()) == models[0].predict_tags(TICKETS[:1])
    assert models[1].predict_tags(TICKETS["text"][0]) == models[1].predict_tags(TICKETS[:1])


def test_beside_a_string_the_other_columns_are_missing(models):
    blank = TICKETS[["text"]][:2].reindex(columns=list(TICKETS))
    assert models[0].decision_function(blank["text"].tolist()) == pytest.approx(
        models[0].decision_function(blank).to_numpy()
    )


@pytest.mark.parametrize("method", ["decision_function", "predict", "predict_tags", "top_tags"])
def test_a_table_ranker_says_that_it_takes_no_offset(models, method):
    with pytest.raises(ValueError, match="takes no offset"):
        getattr(models[0], method)(TICKETS[:2], offset=np.zeros((2, 7)))


def test_a_measure_that_is_perfect_at_once_is_left_at_once(monkeypatch):
    X = np.random.default_rng(0).normal(size=(200, 3))
    nested = X[:, :1] > [-0.5, 0, 0.5]
    measures = []
    monkeypatch.setattr(
        fold_fits, "held_out", lambda criterion, *rest: measures.append(criterion.name) or held_out(criterion, *rest)
    )
    model = PROMPTCV(loss="squared_hinge", metric="ndcg", cv=2).fit(X, nested)
    assert model.metric_ == "f1"
    assert measures.count("ndcg") == 2
