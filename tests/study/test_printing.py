"""Tables and figures that go into a paper unedited."""

import re
import shutil
import subprocess
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

from prompt_opt.plotting import save_figure
from prompt_opt.study import Summary, Table, bonferroni_dunn, comparison_table, nemenyi
from prompt_opt.study.benchmark import MEASURES
from prompt_opt.study.plots import cd_figure, loss_terms_figure, plot_cd_diagram
from prompt_opt.study.report.tables import Bold, save_tables

COMMITTED = Path(__file__).parents[2] / "paper_figs"


def records_of(values, metric="pro_loss"):
    """From {data set: {method: its values on the splits}}."""
    rows = [
        (name, method, split, value, "ok", [])
        for name, methods in values.items()
        for method, each in methods.items()
        for split, value in enumerate(each)
    ]
    return pd.DataFrame(rows, columns=["dataset", "method", "split", metric, "status", "warnings"])


def table_of(values, metric="pro_loss", **options):
    return comparison_table(Summary(records_of(values, metric), metric), **options)


def test_a_table_by_hand():
    values = {"x": {"a": [1, 3], "b": [5, 5]}, "y": {"a": [2, 2], "b": [1, 3]}}
    table = table_of(values, "macro_auc", published={("x", "a"): 0.5})
    assert table.header == ["Data set", "Splits", "a", "b", "a, paper"]
    assert table.rows[0] == ["x", "2", "2.000 ± 1.414", "5.000 ± 0.000", "0.500"]
    assert table.rows[-1] == ["Mean rank", "", "1.75", "1.25", ""]
    assert [[isinstance(cell, Bold) for cell in row[2:4]] for row in table.rows[:2]] == [[False, True], [True, True]]


@pytest.mark.parametrize("metric, worse, better", [("pro_loss", "•", "★"), ("ndcg", "★", "•")])
def test_marks_follow_the_corrected_t_test(metric, worse, better):
    noise = np.array([1, -1] * 5) / np.std([1, -1] * 5, ddof=1)
    # By Holm's method, the smallest of three p-values must be under 0.05/3, the next 0.05/2, and the last 0.05.
    first, second, last = stats.t.isf(0.025 / np.array([3, 2, 1]), 9) * np.sqrt(1 / 10 + 1)
    values = {"x": {"a": 0 * noise, "b": noise + 1.01 * first, "c": noise + 0.99 * last, "d": noise - 1.01 * second}}
    assert [cell.lstrip("-0123456789. ±") for cell in table_of(values, metric).rows[0][2:]] == ["", worse, "", better]
    assert table_of(values, metric, test_share=0.1).rows[0][4].endswith(worse)


@given(st.lists(st.integers(0, 3000), min_size=2, max_size=6))
@pytest.mark.slow
def test_means_print_in_the_order_of_their_ranks(millionths):
    summary = Summary(records_of({"x": {f"m{j}": [0.5 + v / 1e6] for j, v in enumerate(millionths)}}), "pro_loss")
    printed = [float(cell) for cell in comparison_table(summary).rows[0][2:]]
    assert stats.rankdata(printed).tolist() == summary.ranks().iloc[0].tolist()


def test_only_means_that_would_print_alike_get_more_digits():
    row = table_of({"x": {"a": [0.6712], "b": [0.6708], "c": [0.7], "d": [0.7]}}).rows[0]
    assert row[2:] == ["0.6712", "0.6708", "0.700", "0.700"]


def test_names_stay_text_unless_latex_is_asked_for():
    table = Table("t", ["a_b & c%", "$x$"], [["[1]", "a|b"], ["$x$ versus 1e-3", "1e-03"]])
    assert r"a\_b \& c\% & \$x\$ \\" in table.latex()
    assert r"{[}1{]} & a\textbar{}b" in table.latex()
    assert r"| \$x\$ |" in table.markdown()
    assert r"a\|b" in table.markdown()
    named = table.latex(latex_names={"$x$": r"$\ell_1$"})
    assert r"c\% & $\ell_1$ \\" in named
    assert r"$\ell_1$ versus 1e-3 & $1{\times}10^{-3}$ \\" in named


def test_each_table_has_rules_and_a_label_of_its_own(tmp_path):
    table = table_of({"x": {"a": [1], "b": [2]}})
    text = save_tables([table, table], tmp_path / "My results")[1].read_text()
    assert re.findall(r"\\label{(.*?)}", text) == ["tab:my-results:pro-loss", "tab:my-results:pro-loss:2"]
    assert re.findall(r"^\\(\w+)rule$", text, re.MULTILINE) == ["top", "mid", "mid", "bottom"] * 2


def wide_table():
    rng = np.random.default_rng(0)
    return table_of({"water-quality": {f"Method_{j} & Co": rng.random(3) for j in range(14)}})


def test_a_wide_table_is_split_with_no_cell_lost():
    table = wide_table()
    code = table.latex()
    assert code.count(r"\toprule" + "\n") == code.count("water-quality &") > 1
    assert all(cell.split(" ± ")[0] in code for cell in table.rows[0])


def twelve_methods():
    rng = np.random.default_rng(0)
    values = {name: {f"Method number {j}": [j / 9 + rng.random()] for j in range(12)} for name in "abcdefghijk"}
    records = records_of(values)
    return cd_figure(records.assign(**dict.fromkeys(MEASURES, records["pro_loss"])), MEASURES, list(values["a"]))


@pytest.mark.filterwarnings("error:constrained_layout")
def test_the_ticks_of_a_cd_diagram_do_not_overprint():
    figure = twelve_methods()
    figure.draw_without_rendering()
    for ax in figure.axes:
        shown = [text for text in ax.findobj(Text) if text.get_visible() and text.get_text().isdigit()]
        boxes = [text.get_window_extent() for text in shown]
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert sum(text.isdigit() for text in texts(figure)) >= 4 * len(MEASURES)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize(
    "columns, packages, width",
    [
        ("twocolumn", "", None),
        ("twocolumn", "booktabs,graphicx", None),
        ("onecolumn", "booktabs,graphicx", None),
        ("onecolumn", "", 345),
    ],
)
def test_the_tables_compile_and_fit_their_page(tmp_path, columns, packages, width):
    awkward = Table(
        "50% of #1", ["a", "~^\\ `b` --c"], [["[x]*", "many words " * 40]], ["<a|b> {λ} α-SVM Ω Α ℓ₁ ς ά x⁴ ≤"]
    )
    paths = [save_tables([wide_table(), awkward], tmp_path / "own", width=width)[1]]
    paths += [] if width else sorted(COMMITTED.glob("*.tex"))
    floats = [path.read_text() for path in paths]
    if packages:
        save_figure(twelve_methods(), tmp_path / "cd", ["pdf"])
        floats.append(r"\begin{figure*}\includegraphics[width=\linewidth]{cd}\caption{Ranks}\end{figure*}")
    opening = rf"\documentclass[{columns}]{{article}}" + rf"\usepackage{{{packages}}}" * bool(packages)
    body = r"\clearpage".join(floats)
    (tmp_path / "paper.tex").write_text(f"{opening}\\begin{{document}}\n{body}\n\\end{{document}}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True)
    assert not re.findall(rb"^!.*|Overfull.*|Float too large.*", done.stdout, re.MULTILINE)
    assert done.returncode == 0


def test_no_committed_caption_has_a_name_from_the_code():
    captions = [found for path in COMMITTED.glob("*.tex") for found in re.findall(r"\\caption.*", path.read_text())]
    assert captions
    assert not [each for each in captions if re.search(r"\\_|\blam\b|\bstd\b|\.md|grave|-{}-", each)]


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_text()]


@pytest.mark.parametrize("test, name", [(bonferroni_dunn, "Bonferroni-Dunn at 10%"), (nemenyi, "Nemenyi at 10%")])
def test_a_cd_diagram_names_its_test_and_level(test, name):
    ax = plot_cd_diagram(test([[1, 2, 3], [1, 3, 2]], alpha=0.1), "abc", Figure().subplots())
    assert any(name in text for text in texts(ax))


def test_figures_are_as_wide_as_a_page_with_nothing_cut_off(tmp_path):
    records = records_of({name: {"A long name of a method": [0.1], "b": [0.2]} for name in "uvwxyz"})
    records = records.assign(**{f"pro_loss_terms_{term}": 0.1 for term in (1, 2, 3, 4)}, ndcg=0.5)
    for figure in (loss_terms_figure(records), cd_figure(records, ["pro_loss", "ndcg"], list(records["method"][:2]))):
        content = save_figure(figure, tmp_path / "figure", ["pdf"])[0].read_bytes()
        drawn = figure.get_tightbbox()
        assert figure.get_figwidth() == 6.5
        assert 0 <= drawn.x0 < drawn.x1 <= 6.5
        assert not figure.texts
        assert b"/CIDFontType2" in content
        assert b"/Type3" not in content


def test_the_committed_figures_have_truetype_fonts_and_a_pages_width():
    contents = [path.read_bytes() for path in COMMITTED.glob("*.pdf")]
    assert contents
    assert all(b"/Type3" not in each and b"/MediaBox [ 0 0 468 " in each for each in contents)
