"""The 16 standard label-ranking sets under ten-fold cross-validation, beside the published results."""

import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import RepeatedKFold

from prompt_opt import AutoPROMPT
from prompt_opt.datasets import dataset_names
from prompt_opt.metrics import NAMED_METRICS
from prompt_opt.plotting import literal, save_figure
from prompt_opt.study.methods import tuned_prompt
from prompt_opt.study.plots import PAGE_INCHES, for_print, panels
from prompt_opt.study.report.summary import Summary
from prompt_opt.study.report.tables import Bold, Table, save_tables
from support.drawing import rule_differences
from support.harness import EVERY_SPLIT, parser, publish, study
from support.missing_labels import WithMissingLabels
from support.protocol import PUBLISHED

FOLDS = RepeatedKFold(n_splits=10, n_repeats=5, random_state=0)
SETS = [name for name in dataset_names() if name.startswith("kebi-")]
LARGE = [f"kebi-{name}" for name in ("calhousing", "cpu-small", "elevators", "fried", "pendigits")]  # over 3,000 rows
# Of the protocol's 50 folds, so many are run unless --splits or --paper is given.
FOLDS_RUN = dict.fromkeys(SETS, 10) | dict.fromkeys(LARGE, 2)
FOLDS_WITH_MISSING = dict.fromkeys(LARGE, 0) | {"kebi-segment": 2}
MISSING = (30, 60)  # per cent of the training labels
LEARNERS = {"AutoPROMPT": AutoPROMPT(), "Linear PROMPT": tuned_prompt(loss="squared_hinge")}
METRICS = {name: NAMED_METRICS[name] for name in ("kendall_tau", "ndcg")}


def method_name(learner: str, missing: int) -> str:
    return f"{learner}, {missing}% missing" if missing else learner


METHODS = LEARNERS | {
    method_name(name, missing): WithMissingLabels(learner, missing / 100)
    for missing in MISSING
    for name, learner in LEARNERS.items()
}
PROTOCOL_NOTE = (
    "Mean ± deviation over the folds of ten-fold cross-validation. The published figures have five repeats, which is "
    "50 folds, and other random folds, so a difference of about 0.01 on a small set means nothing. The highest is in "
    "bold. Linear PROMPT has the squared hinge. "
    "The five sets of over 3,000 rows have two of the ten folds. Ours make every "
    "choice within the training part."
)
SOURCES_NOTE = (
    "IBLR: Cheng, Hühn and Hüllermeier (2009). IB-PL and IB-Mal: Cheng, Dembczyński and Hüllermeier (2010). "
    "The others: Gkrinias (2023), where LW is label-wise, PW pairwise, RF a random forest and LR linear regression."
)
MISSING_NOTE = (
    "Each training label is hidden with this probability, and only the order of the others is kept. The test rankings "
    "are whole. Sets of over 3,000 rows are not run. IBLR (2009) is the one method whose published figures we have."
)


def published(missing: int) -> pd.DataFrame:
    """Kendall's tau, as data sets × methods."""
    table = pd.read_csv(PUBLISHED / "label_ranking.csv", index_col=["missing", "dataset"]).loc[missing]
    return table.dropna(axis=1).rename(index="kebi-{}".format)


def tau_table(records: pd.DataFrame, missing: int) -> Table:
    """Ours beside IBLR and, for whole rankings, the best single method and each set's best."""
    ours = [method_name(learner, missing) for learner in LEARNERS]
    summary = Summary(records[records["method"].isin(ours)], "kendall_tau", ours)
    theirs = published(missing).reindex(summary.datasets)
    shown = theirs[["IBLR"]] if missing else theirs[["IBLR", "PWRF"]].assign(**{"Best published": theirs.max(axis=1)})
    values = summary.means.join(shown)

    def with_bold(cells: list[str], found: pd.Series) -> list[str]:
        is_highest = found.round(3) == found.round(3).max()
        return [Bold(cell) if highest else cell for cell, highest in zip(cells, is_highest, strict=True)]

    rows = []
    for name, found in values.iterrows():
        cells = [summary.cell(name, method) for method in ours]
        cells += [f"{value:.3f}" if pd.notna(value) else "" for value in shown.loc[name]]
        if not missing and cells[-1]:
            cells[-1] += f", {theirs.loc[name].idxmax()}"
        rows.append([name.removeprefix("kebi-"), f"{summary.planned.loc[name].max():.0f}", *with_bold(cells, found)])
    whole = values.dropna()
    rows.append([f"Mean of {len(whole)}", "", *with_bold([f"{mean:.3f}" for mean in whole.mean()], whole.mean())])
    title = f"Kendall's tau with {missing}% of the labels missing" if missing else "Kendall's tau on whole rankings"
    notes = [PROTOCOL_NOTE, MISSING_NOTE if missing else SOURCES_NOTE, *summary.warning_note]
    return Table(title, ["Data set", "Folds of 50", *LEARNERS, *shown], rows, notes, footer=1)


def time_table(records: pd.DataFrame) -> Table:
    summary = Summary(records, "fit_seconds", list(LEARNERS))
    rows = [
        [name.removeprefix("kebi-"), *(summary.cell(name, each, 1) for each in LEARNERS)] for name in summary.datasets
    ]
    return Table("Seconds for one fit to whole rankings", ["Data set", *LEARNERS], rows, ["One core, with all tuning."])


@for_print
def lead_figure(records: pd.DataFrame) -> Figure:
    """AutoPROMPT's tau less the best published one, and less the best single method's."""
    ours = Summary(records, "kendall_tau").means["AutoPROMPT"]
    theirs = published(0).reindex(ours.index)
    over_best = (ours - theirs.max(axis=1)).sort_values()
    over_forests = (ours - theirs["PWRF"])[over_best.index]
    names = [literal(name.removeprefix("kebi-")) for name in over_best.index]
    figure, (ax,) = panels(1, 1, (PAGE_INCHES, 0.9 + 0.15 * len(names)))
    ax.plot(over_best, names, "o", color="#0072B2", label="less the best of nine published methods on that set")
    ax.plot(over_forests, names, "x", color="#D55E00", label="less published pairwise forests")
    rule_differences(ax, len(names))
    ax.set(
        xlabel="AutoPROMPT's Kendall's tau less another's: right of 0, ours is better", ylim=(-0.5, len(names) - 0.5)
    )
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def main() -> None:
    args = parser(__doc__).parse_args()

    def most_folds(name: str, method: str) -> int:
        is_whole = method in LEARNERS or (args.paper and name not in LARGE)
        return EVERY_SPLIT if is_whole else FOLDS_WITH_MISSING.get(name, 10)

    records = study(args, "label_ranking", FOLDS_RUN, METHODS, metrics=METRICS, most_splits=most_folds, splitter=FOLDS)
    shares = [each for each in (0, *MISSING) if method_name("AutoPROMPT", each) in set(records["method"])]
    print(*(tables := [*(tau_table(records, missing) for missing in shares), time_table(records)]), sep="\n\n")
    stem = args.out / "label_ranking"
    outputs = save_tables(tables, stem) + save_figure(lead_figure(records), stem)
    caption = (
        "AutoPROMPT beside published results on the standard label-ranking sets, by ten-fold cross-validation. Ours "
        "have other folds and fewer repeats, so a difference of about 0.01 on a small set means nothing."
    )
    publish(args, "label_ranking", outputs, records, {stem.name: caption})


if __name__ == "__main__":
    main()
