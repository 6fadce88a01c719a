"""The README's figures, worked out afresh from the committed records."""

import json
import re
from pathlib import Path
from statistics import geometric_mean, mean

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
    ratios = [found["theirs"] / found["ours"] for found in cases("speed_duel", "tuned_duel .*")]
    yield f"{times_faster('speed_duel', 'duel .*'):.0f} times faster than LIBLINEAR at a lam of 1"
    yield f"{min(ratios):.0f} to {max(ratios):.0f} times at the lam that validation chooses"


def layer():
    def span(rows):
        layers = cases("derivatives", f"layer generated {rows} .*")
        ratios = [min(found["peer"]) / found["seconds"] for found in layers]
        return f"{min(ratios):.0f} to {max(ratios):.0f} times"

    yield f"{span(100)} faster than cvxpylayers on 100 rows, and {span(25)} on 25"


def ties():
    ours, ridge = (cases("preferences", f".* political-ties {method}")[0]["tau_x"] for method in ("ties.*", "Ridge.*"))
    published = pd.read_csv(ROOT / "experiments/support/published/ties.csv").query("dataset == 'political-ties'")
    yield f"tau_x is {ours:.3f}, where the best published is {published['score'].max():.3f}"
    yield f"ridge regression has {ridge:.3f}"


def label_ranking():
    taus = load_study(RECORDS, "label_ranking").groupby(["method", "dataset"])["kendall_tau"].mean()
    published = pd.read_csv(ROOT / "experiments/support/published/label_ranking.csv").query("missing == 0")
    best = published.iloc[:, 2:].mean().max()
    yield f"mean Kendall's tau of {taus['AutoPROMPT'].mean():.3f}"
    yield f"published methods has {best:.3f}, and linear PROMPT only {taus['Linear PROMPT'].mean():.3f}"
    (gain,) = re.findall(r"loses only (\S+) without its margin", (ROOT / "docs/published.md").read_text("utf-8"))
    yield f"The margin adds {gain}"


def many_labels():
    for words, case in {
        "1,940 labels the default fit has a P@1 of": ".* debian-common Our .*",
        "PECOS": "pecos debian-common",
        "we have": ".* codiesp Our .*",
        "beats us with": ".* codiesp Ridge.*",
    }.items():
        (found,) = cases("many_labels", case)
        yield f"{words} {100 * found['precision'][0]:.1f} in {found['seconds']:.0f} s"


def text():
    def f1(case, who):
        return f"{mean(found[who][1] for found in cases('default_fit', f'{case} .*')):.3f}"

    yield f"mean micro-F1 of {f1('beside_svm', 'ours')}, where a tuned SVM on words has {f1('beside_svm', 'peer')}"
    yield f"the SVM has {f1('svm_on_ngrams', 'peer')}"


HEADLINES = (solvers, layer, ties, label_ranking, many_labels, text)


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


def test_no_rival_is_significantly_better_or_worse_than_the_blend_where_it_is_the_best():
    table = (ROOT / "paper_figs/pro_loss_rivals.md").read_text("utf-8").split("against the best rival")[1]
    assert table.split("###")[0].count(" tie ") == 11
