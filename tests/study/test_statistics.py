import numpy as np
import pandas as pd
import pytest
import scikit_posthocs
from matplotlib.figure import Figure
from scipy import stats

from prompt_opt.metrics import LIFT_METRICS
from prompt_opt.study import bonferroni_dunn, friedman_test, nemenyi, wilcoxon_table, wilcoxon_test
from prompt_opt.study.plots import plot_cd_diagram
from prompt_opt.study.report.statistics import PostHocResult, rank_methods
from support.protocol import published_lift

TABLE_5 = dict(zip(LIFT_METRICS, [9.0555, 52.1503, 256.8024, 256.8024, 115.3636, 77.6981], strict=True))
RANDOM = np.random.default_rng(0).normal(size=(12, 4)) + [0, 0.3, 1.2, 2]


def means(metric):
    paper = published_lift()
    return paper[paper["metric"] == metric].pivot(index="dataset", columns="method", values="mean")


@pytest.mark.parametrize("metric", TABLE_5)
def test_table_5_from_the_published_means(metric):
    values = means(metric)[["LIFT", "BR", "CLR", "ECC", "RAkEL"]]
    test = friedman_test(values, not LIFT_METRICS[metric].higher_is_better)
    assert (round(test.statistic, 4), round(test.critical_value, 4)) == (TABLE_5[metric], 2.5153)
    assert round(bonferroni_dunn(values).critical_difference, 4) == 1.3546


def test_table_7_from_the_published_means():
    values = means("ranking_loss")
    lift = wilcoxon_test(values["LIFT"], values["BR"])
    assert (lift.outcome, lift.wins, lift.p_value) == ("win", 17, pytest.approx(2.9e-4, abs=1e-5))
    assert wilcoxon_test(values["LIFTed-CLR"], values["CLR"]).outcome == "tie"
    assert wilcoxon_test(values["LIFTed-ECC"], values["ECC"]).outcome == "loss"


def test_agreement_with_scipy_and_scikit_posthocs():
    assert friedman_test(RANDOM).chi_square == pytest.approx(stats.friedmanchisquare(*RANDOM.T).statistic)
    assert wilcoxon_test(*RANDOM.T[:2]).p_value == pytest.approx(stats.wilcoxon(*RANDOM.T[:2]).pvalue)
    result = nemenyi(RANDOM)
    apart = np.abs(np.subtract.outer(result.mean_ranks, result.mean_ranks)) > result.critical_difference
    assert apart.any()
    assert (apart == (scikit_posthocs.posthoc_nemenyi_friedman(pd.DataFrame(RANDOM)) < 0.05)).all(axis=None)


def test_degenerate_results():
    assert (friedman_test(np.ones((5, 3))).statistic, friedman_test(np.ones((5, 3))).p_value) == (0, 1)
    assert friedman_test(np.tile([1, 2, 3], (7, 1))).statistic == np.inf
    assert rank_methods([[0.1 + 0.2, 0.3, 0.4]]).tolist() == [[1.5, 1.5, 3]]
    same = wilcoxon_test([0.1 + 0.2] * 9, [0.3] * 9)
    assert (same.outcome, same.p_value, same.ties) == ("tie", 1, 9)


@pytest.mark.parametrize("test", [friedman_test, bonferroni_dunn, nemenyi])
def test_a_missing_cell_is_never_ranked(test):
    with pytest.raises(ValueError, match="row 1, column 0 is missing"):
        test([[1, 2], [np.nan, 1]])


def test_the_control_diagram_joins_only_the_controls_neighbours():
    ranks = np.array([1.2, 2.0, 3.1, 3.7])
    ax = plot_cd_diagram(PostHocResult(1.35, ranks, control=0), list("abcd"), Figure().add_subplot())
    (bar,) = [line for line in ax.lines if line.get_gid() == "group"]
    assert bar.get_xdata() == pytest.approx([1.2, 2.0], abs=0.05)
    assert PostHocResult(1.35, ranks).groups == [[0, 1], [1, 2], [2, 3]]


@pytest.mark.parametrize("n_rivals, fewest", [(1, 6), (2, 7), (8, 9)])
def test_the_note_gives_the_fewest_sets_on_which_a_test_can_be_won(n_rivals, fewest):
    def table(n_sets):
        rows = [(f"set{i}", f"m{k}", 0, "ok", 1 + k * (i + 1)) for i in range(n_sets) for k in range(n_rivals + 1)]
        records = pd.DataFrame(rows, columns=["dataset", "method", "split", "status", "pro_loss"])
        records["warnings"] = [[] for _ in rows]
        return wilcoxon_table(records, [("m0", f"m{k + 1}") for k in range(n_rivals)], ["pro_loss"], "Tests")

    assert f"fewer than {fewest} sets" in table(fewest).notes[0]
    assert table(fewest).rows[0][1].startswith("win")
    assert table(fewest - 1).rows[0][1].startswith("tie")
