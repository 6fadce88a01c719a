import numpy as np
import pandas as pd
import pytest

from prompt_opt import PROMPT
from prompt_opt.targets import Grades, grades_from_ratings

LONG = pd.DataFrame(
    [
        *(("a", tree, stars, "Ann") for tree, stars in (("oak", 5), ("elm", 1), ("ash", 2))),
        *(("a", tree, stars, rater) for rater in ("Bo", "Cy") for tree, stars in (("oak", 3), ("elm", 4), ("ash", 1))),
        ("b", "elm", 4, "Ann"),
        ("b", "oak", None, "Ann"),
    ],
    columns=["photo", "tree", "stars", "who"],
)
NAMES = {"item": "photo", "label": "tree", "rating": "stars", "rater": "who"}


@pytest.mark.parametrize(
    "options, first, second",
    [
        ({}, [4 / 3, 3, 11 / 3], 4),
        ({"relevant_from": 3}, [0, 3, 11 / 3], 4),
        ({"combine": "borda"}, [4 / 3, 7 / 3, 7 / 3], 1),
        ({"combine": "borda", "relevant_from": 3.5}, [0, 0, 7 / 3], 1),
        ({"ranks": True}, [14 / 3, 3, 7 / 3], 1),
        ({"ranks": True, "relevant_from": 3}, [14 / 3, 3, 0], 0),
    ],
)
def test_raters_are_combined(options, first, second):
    grades = grades_from_ratings(LONG, **NAMES, **options)
    assert list(grades) == ["ash", "elm", "oak"]
    assert list(grades.index) == ["a", "b"]
    np.testing.assert_allclose(grades, [first, [np.nan, second, np.nan]])


def test_what_nobody_rated_is_unknown_to_a_learner():
    grades, X = grades_from_ratings(LONG, **NAMES, relevant_from=4), pd.DataFrame({"u": [1.0, 0.0]}, ["b", "a"])
    assert Grades.of(grades, X=X).mask.tolist() == [[True, False, True], [False] * 3]
    assert PROMPT(100).fit(X, grades).predict(X)[:, 1].tolist() == [1, 0]


def test_a_scale_round_zero():
    centred = LONG.assign(stars=LONG["stars"] - 3)
    assert grades_from_ratings(centred, **NAMES, relevant_from=0).loc["a"].tolist() == pytest.approx([0, 1, 5 / 3])
    with pytest.raises(ValueError, match="negative"):
        grades_from_ratings(centred, **NAMES)


@pytest.mark.parametrize(
    "table, cause",
    [
        (pd.concat([LONG, LONG[:1]]), "'oak' of item 'a' is rated twice"),
        (LONG.assign(stars="good"), "'good', is no number"),
        (LONG.assign(photo=None), "has no item"),
        (LONG.drop(columns="who"), "no column 'who'"),
    ],
)
def test_a_bad_table(table, cause):
    with pytest.raises(ValueError, match=cause):
        grades_from_ratings(table, **NAMES)
