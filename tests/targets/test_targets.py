import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prompt_opt.targets import Grades, format_tags, grades_from_ranks, grades_from_scores, grades_from_tags, parse_tags


def test_tags_in_every_form():
    rows = ["cattle > mountain = road", "road, cattle", "", ["road", ("cattle", "mountain")], {"road", "mountain"}]
    grades, names = grades_from_tags(rows)
    assert names == ["cattle", "mountain", "road"]
    assert grades.tolist() == [[2, 1, 1], [1, 0, 1], [0, 0, 0], [1, 1, 2], [0, 1, 1]]


@pytest.mark.parametrize("text, cause", [("a > b, c", "mixes"), ("a > > b", "empty tag"), ("a > b > a", "two places")])
def test_ambiguous_tags_are_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        grades_from_tags([text])


@given(st.lists(st.text('ab >=,"$', min_size=1, max_size=4), min_size=1, max_size=4, unique=True))
def test_any_name_survives_writing_and_reading(names):
    assert parse_tags(format_tags(np.arange(len(names), 0, -1), names)) == [[name] for name in names]


def test_rank_one_becomes_the_highest_grade():
    assert grades_from_ranks([[1, 3, 0, 2], [np.nan, 1, 1, 0]]).tolist() == [[3, 1, 0, 2], [0, 1, 1, 0]]


def test_grades_count_up_from_the_least_relevant():
    assert grades_from_scores(np.array([[0.1, -1, 3, 0, 2]])).tolist() == [[1, 0, 3, 0, 2]]


def test_ranks_keep_their_names_and_mask():
    table = grades_from_ranks(pd.DataFrame([[1, 2]], ["x"], ["b", "a"]))
    assert table.to_dict() == {"b": {"x": 2}, "a": {"x": 1}}
    assert grades_from_ranks(np.ma.array([[1, 2, 9]], mask=[[0, 0, 1]])).tolist() == [[2, 1, None]]


@pytest.mark.parametrize(
    "cell",
    [
        "['oak', 'elm']",
        '["oak","elm"]',
        "['oak' 'elm']",
        "[oak, elm]",
        "{'oak', 'elm'}",
        'c("oak", "elm")',
        "oak|elm",
        "oak | elm |",
        "oak; elm",
    ],
)
@pytest.mark.parametrize("empty", ["", None, np.nan, pd.NA])
def test_tags_as_public_tables_write_them(cell, empty):
    column = pd.Series([cell, empty], dtype=object)
    grades = Grades.of(column)
    assert grades.label_names == ["elm", "oak"]
    assert grades.values.tolist() == [[1, 1], [0, 0]]
    assert grades_from_tags(column, ordered_tags=True)[0].tolist() == [[1, 2], [0, 0]]


@pytest.mark.parametrize("cells", [["oak elm", "oak", "elm"], ["a|b", "a, c"], ["oak/elm", "oak", "elm"]])
def test_a_doubtful_separator_is_asked_for(cells):
    with pytest.raises(ValueError, match="tag_separator"):
        grades_from_tags(cells)
    assert cells[0] in grades_from_tags(cells, tag_separator=">")[1]


@pytest.mark.parametrize(
    "cells", [["sea lion", "sea", "polar bear"], ["sea lion > sea", "lion"], ["[draft] note", "x"], ["(a)", "(b)"]]
)
def test_a_tag_may_hold_spaces_and_brackets(cells):
    assert cells[0].split(" > ")[0] in grades_from_tags(cells)[1]


@given(st.lists(st.text("ab |;[]'(", min_size=1, max_size=4), min_size=1, max_size=3, unique=True))
def test_written_tags_read_back_as_a_column(names):
    grades = np.arange(len(names), 0, -1)
    assert grades_from_tags([format_tags(grades, names)], names)[0].tolist() == [grades.tolist()]


@pytest.mark.parametrize("write", [json.dumps, repr])
def test_a_printed_list_keeps_any_tag(write):
    tags = ["a, b", "it's", 'say "x"', "é", "🌳", "x > y"]
    assert grades_from_tags([write(tags)])[1] == sorted(tags)
