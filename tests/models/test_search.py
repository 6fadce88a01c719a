import numpy as np
import pytest

from prompt_opt.selection.search import Axis, Path, search
from prompt_opt.targets.instances import Instances


def bowl(settings, neighbour):
    """Two folds whose loss is least at the path's place 2, with a = 1 and b = 2."""
    losses = [(place - 2) ** 2 + (settings["a"] - 1) ** 2 + (settings["b"] - 2) ** 2 + 1 for place in range(5)]
    return Path([iter(losses), iter(losses)], 5)


def test_the_search_finds_the_bottom_of_a_bowl_and_stops_each_ordered_axis_past_it():
    axes = [Axis([{"a": a} for a in range(9)], is_ordered=True), Axis([{"b": b} for b in (0, 7, 2, 9)])]
    found = search(bowl, list, axes)
    assert (found.best.settings, found.best.place, found.best.loss) == ({"a": 1, "b": 2}, 2, 1)
    assert [(each["a"], each["b"]) for each in found.settings] == [(0, 0), (1, 0), (2, 0), (1, 7), (1, 2), (1, 9)]
    assert np.array(found.losses).shape == (6, 5, 2)


@pytest.mark.parametrize(("share", "chosen"), [(0.1, 1), (0.6, 0)])
def test_a_value_must_gain_more_than_the_margin(share, chosen):
    axes = [Axis([{"b": 2}]), Axis([{"a": 0}, {"a": 1}], share)]
    assert search(bowl, list, axes).best.settings["a"] == chosen


def test_an_earlier_axis_overrules_a_later_one():
    found = search(bowl, list, [Axis([{"a": 3, "b": 2}]), Axis([{"a": 0}, {"a": 1}])])
    assert found.settings == [{"a": 3, "b": 2}]


def test_rows_of_instances_keep_all_that_goes_with_them():
    rng = np.random.default_rng(0)
    X, Y, offset, weights = rng.normal(size=(6, 3)), rng.random((6, 2)), rng.normal(size=(6, 2)), rng.random(6)
    rows = Instances.of(X, Y, weights, groups=list("abcabc"), offset=offset)[np.array([4, 1])]
    for part, whole in ((rows.X, X), (rows.grades.values, Y), (rows.offset, offset), (rows.weights, weights)):
        assert np.array_equal(part, whole[[4, 1]])
    assert list(rows.groups) == ["b", "b"]


def test_a_unit_is_a_group_joined_with_the_copies_of_its_rows():
    X = np.random.default_rng(0).normal(size=(12, 8))
    X[5] = X[0]
    units = Instances.of(X, X > 0, groups=np.arange(12) // 2).units(3)
    assert len(set(units[[0, 1, 4, 5]])) == 1
    assert len(set(units)) == 5
