"""The README's figures, worked out afresh from the committed records."""

import json
import re
from pathlib import Path
from statistics import geometric_mean, mean, median

import pandas as pd
import pytest

from prompt_opt.study import load_study

ROOT = Path(__file__).parents[2]
RECORDS = ROOT / "paper_figs" / "records"
SECTION = (ROOT / "README.md").read_text("utf-8").split("## Results")[1].split("\n## ")[0]
RESULTS = " ".join(re.sub(r"\]\([^)]*\)|[][*]", "", SECTION).split())  # without links and emphasis


def cases(benchmark, pattern):
    record = json.loads((RECORDS / "benchmarks" / f"{benchmark}.json").read_bytes())
    return [found for case, found in record.items() if re.fullmatch(pattern, case)]


def times_faster(benchmark, pattern):
    ratios = [found["theirs"] / found["ours"] for found in cases(benchmark, pattern)]
    assert len(ratios) == 7
    return geometric_mean(ratios)


def solvers():
    squared, logistic = (times_faster("speed_smooth", f".* {loss}") for loss in ("squared_hinge", "logistic"))
    yield f"{times_faster('speed_duel', 'duel .*'):.0f} times faster than LIBLINEAR"
    yield f"{squared:.1f} times faster than that with the squared hinge, and {logistic:.1f} times with the logistic"


def layer():
    ratios = [min(found["peer"]) / found["seconds"] for found in cases("derivatives", "layer generated 100 10 .*")]
    yield f"at least {min(ratios):.0f} times faster than cvxpylayers on 100 rows with 10 labels"


def label_ranking():
    taus = load_study(RECORDS, "label_ranking").groupby(["method", "dataset"])["kendall_tau"].mean()
    published = pd.read_csv(ROOT / "experiments/support/published/label_ranking.csv").query("missing == 0")
    best = published.iloc[:, 2:].mean().max()
    yield f"mean Kendall's tau of {taus['AutoPROMPT'].mean():.3f}"
    yield f"published methods has {best:.3f}, and linear PROMPT only {taus['Linear PROMPT'].mean():.3f}"


def algorithm_selection():
    ours, *forests = (
        median(found["par10"] for found in cases("algorithm_selection", f".* {method}"))
        for method in ("AutoPROMPT", "Forest on PAR10", "Pairwise forests")
    )
    yield f"PAR10 is {ours:.3f}, where the better of two forests has {min(forests):.3f}"


def many_labels():
    for words, case in {
        "P@1 of": ".* codiesp Our .*",
        "label has": ".* codiesp One-.*",
        "with": "pecos codiesp",
    }.items():
        (found,) = cases("many_labels", case)
        yield f"{words} {100 * found['precision'][0]:.1f} in {found['seconds']:.0f} s"


def text():
    def f1(case, who):
        return f"{mean(found[who][1] for found in cases('default_fit', f'{case} .*')):.3f}"

    yield f"mean micro-F1 of {f1('beside_svm', 'ours')}, where a tuned SVM on words has {f1('beside_svm', 'peer')}"
    yield f"the SVM has {f1('svm_on_ngrams', 'peer')}"


HEADLINES = (solvers, layer, label_ranking, algorithm_selection, many_labels, text)


@pytest.mark.parametrize("headline", HEADLINES)
def test_the_readme_has_the_records_figures(headline):
    assert [phrase for phrase in headline() if phrase not in RESULTS] == []


def test_the_readme_has_no_other_figure():
    rest = RESULTS
    for headline in HEADLINES:
        for phrase in headline():
            rest = rest.replace(phrase, "")
    assert re.findall(r"(?<![\w@])\d[\d.,]*", rest) == []


def test_the_readmes_verdicts_on_the_pro_loss_hold():
    paper = load_study(RECORDS, "pro_loss").pivot_table("pro_loss", "dataset", "method")
    assert (paper["PROMPT"] < paper[["RankSVM", "BSVM"]].min(axis=1)).all()
    rivals = load_study(RECORDS, "pro_loss_rivals").pivot_table("pro_loss", "dataset", "method")
    ranks = rivals.drop(columns=["Margins only", "No order term"]).rank(axis=1).mean()
    assert ranks.idxmin() == "AutoPROMPT"
