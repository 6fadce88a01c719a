import io

import matplotlib
import pytest
from matplotlib.figure import Figure

from prompt_opt import PROMPT, PROMPTCV, Problem, solve, solve_path
from prompt_opt.plotting import plot_convergence, plot_cv_curve, plot_instance, plot_loss_terms, plot_path
from prompt_opt.solvers import default_lams


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_convergence_ends_at_the_certified_gap(data, ax):
    model = PROMPT().fit(*data)
    assert plot_convergence(model, ax) is ax
    assert ax.lines[0].get_xydata()[-1].tolist() == [model.n_iter_, model.gap_]


def test_the_curve_is_lowest_at_the_chosen_lam(data):
    model = PROMPTCV([1e-3, 0.1, 1], cv=2).fit(*data)
    lams, losses = plot_cv_curve(model).lines[0].get_data()
    assert lams[losses.argmin()] == model.lam_


def test_terms_are_stacked(ax):
    bars = plot_loss_terms([1, 2, 3, 4], ax).patches
    assert [(bar.get_x(), bar.get_width()) for bar in bars] == [(0, 1), (1, 2), (3, 3), (6, 4)]


def test_an_instance_is_sorted_and_its_names_stay_text(ax):
    plot_instance([-1, 2, 0.5], None, ["=cmd", "$x$", r"$\bad{$"], ax)
    drawing = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(drawing, format="svg")
    assert [bar.get_width() for bar in ax.patches] == [2, 0.5, -1]
    assert ">$x$<" in drawing.getvalue()


def test_a_path_shows_each_features_weight(data):
    problem = Problem.from_data(*data, loss="logistic", penalty="l1")
    path = solve_path(problem, default_lams(problem)[:3])
    lines = {
        line.get_label(): line.get_ydata() for line in plot_path(problem, path, label=1, feature_names="vwxyz").lines
    }
    W = path[-1].w.reshape(5, 6)
    assert [lines[name][-1] for name in "vwxyz"] == (W[1] - W[4])[:5].tolist()
    assert not any(y[0] for y in lines.values())


def test_the_lines_of_a_race_differ_without_their_colours(data):
    found = solve(Problem.from_data(*data))
    lines = plot_convergence({"a": found, "b": found, "c": found}, Figure().subplots()).get_lines()
    for style in ("linestyle", "marker", "markevery"):
        assert len({getattr(line, f"get_{style}")() for line in lines}) == 3
    assert lines[0].get_linewidth() > lines[1].get_linewidth() > lines[2].get_linewidth()
