"""From tidy records to means, ranks and the tables that print them."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from prompt_opt.metrics.registry import NAMED_METRICS, metric_title
from prompt_opt.study.report.statistics import corrected_t_test, holm_correction, rank_methods, wilcoxon_test
from prompt_opt.study.report.tables import Bold, Table


def _lower_is_better(records: pd.DataFrame, metric: str) -> bool | None:
    """The direction that the records give, or else that of our own metric or time of this name."""
    known: dict[str, bool | None] = {name: each.higher_is_better for name, each in NAMED_METRICS.items()}
    known |= dict.fromkeys(("fit_seconds", "predict_seconds", "nonzero_weights", "features_kept", "rank"), False)
    for directions in records.get("higher_is_better", ()):
        known |= directions if isinstance(directions, dict) else {}
    higher = known.get(metric, known.get(re.sub(r"_\d+$", "", metric)))  # a vector's entries are NAME_1, NAME_2 …
    return None if higher is None else not higher


def _p_values(differences: Mapping[str, np.ndarray], test_share: float) -> dict[str, float]:
    """The tests on one data set are a family, so Holm's method corrects them. One split gives no p-value."""
    tested = {method: corrected_t_test(each, test_share) for method, each in differences.items() if len(each) > 1}
    return dict(zip(tested, holm_correction(list(tested.values())), strict=True))


class Summary:
    """One metric as data sets × methods. A mean is NaN unless every planned run gave a value.

    Parameters
    ----------
    records : DataFrame
        From `run_study` or `load_study`.
    metric : str
    methods : sequence of str, optional
    lower_is_better : bool, optional
        Needed only for a metric whose direction the records do not have.
    family : sequence of str
        Further methods whose tests Holm's method counts, so that tables of different methods agree.

    Attributes
    ----------
    means, stds, planned, finished, failed : DataFrame
        Data sets × methods.

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> from prompt_opt.study import run_study
    >>> methods = {"a": PROMPT(0.01), "b": PROMPT(1)}
    >>> records = run_study({"digits": load_ranked_digits(40)}, methods, 2, progress=False)
    >>> Summary(records, "pro_loss").means.shape
    (1, 2)
    """

    def __init__(
        self,
        records: pd.DataFrame,
        metric: str,
        methods: Sequence[str] | None = None,
        lower_is_better: bool | None = None,
        family: Sequence[str] = (),
    ) -> None:
        self._family = family
        self.metric = metric
        self._lower_is_better = _lower_is_better(records, metric) if lower_is_better is None else lower_is_better
        self.datasets = list(records["dataset"].unique())
        self.methods = list(methods or records["method"].unique())
        if metric not in records and (records["status"] == "ok").any():
            raise ValueError(f"The records have no metric {metric!r}.")
        self._records = records.assign(
            value=pd.to_numeric(records.get(metric, np.nan)),
            failed=records["status"] == "failed",
            warned=records["warnings"].map(lambda messages: any("Convergence" in text for text in messages)),
        )
        cells = self._records.groupby(["dataset", "method"])

        def grid(series: pd.Series) -> pd.DataFrame:
            return series.astype(float).unstack().reindex(index=self.datasets, columns=self.methods)

        self.planned = grid(cells.size()).fillna(0)
        self.finished = grid(cells["value"].count()).fillna(0)
        self.failed = grid(cells["failed"].sum())
        self.warned = grid(cells["warned"].sum())
        self.means = grid(cells["value"].mean()).where(self.finished == self.planned)
        self.stds = grid(cells["value"].std()).where(self.finished == self.planned)

    @property
    def lower_is_better(self) -> bool:
        """Every rank and verdict asks this, so none is given where the direction is unknown."""
        if self._lower_is_better is None:
            raise ValueError(
                f"It is not known whether a higher {self.metric!r} is better. Give run_study the metric as "
                "Metric(f, higher_is_better=...), or give Summary its lower_is_better."
            )
        return self._lower_is_better

    @property
    def complete(self) -> pd.DataFrame:
        """The means on the data sets where every method has one. `unranked_note` names the others."""
        return self.means.dropna()

    @property
    def unranked_note(self) -> list[str]:
        left = [name for name in self.datasets if name not in self.complete.index]
        return [f"Not ranked, since runs failed or were not made: {', '.join(left)}."] if left else []

    def ranks(self) -> pd.DataFrame:
        complete = self.complete
        ranks = rank_methods(complete, self.lower_is_better) if len(complete) and len(self.methods) > 1 else 1.0
        return pd.DataFrame(ranks, complete.index, complete.columns)

    def digits(self, dataset: str, least: int = 3) -> dict[str, int]:
        """Each method's decimals: `least`, or as many as keep its mean from printing like a different one."""
        means = self.means.loc[dataset].dropna()
        counts = dict.fromkeys(self.methods, least)
        ranks = pd.Series(rank_methods([means])[0] if len(means) > 1 else 1, means.index)
        for count in range(least, least + 9):
            printed = [float(f"{mean:.{counts[method]}f}") for method, mean in means.items()]
            alike = ranks.groupby(printed).transform("nunique") > 1
            if not alike.any():
                break
            counts |= dict.fromkeys(means.index[alike], count + 1)
        return counts

    def marks(self, dataset: str, test_share: float = 0.5) -> dict[str, str]:
        """• for each method that is significantly worse than the first on this set, and ★ for each that is better."""
        if "split" not in self._records:
            return {}
        runs = self._records[self._records["dataset"] == dataset]
        values = runs.pivot_table("value", "split", "method")
        whole = self.means.loc[dataset].dropna().index
        unshown = [method for method in self._family if method in values and method not in self.methods]
        others = [*whole[1:], *unshown] if self.methods[0] in whole else ()
        excess = {method: (values[method] - values[whole[0]]).dropna().to_numpy() for method in others}
        significant = (method for method, p in _p_values(excess, test_share).items() if p < 0.05)
        return {method: "•" if (excess[method].mean() > 0) == self.lower_is_better else "★" for method in significant}

    def cell(self, dataset: str, method: str, digits: int = 3) -> str:
        """`mean ± std`, or why there is none."""
        at = (dataset, method)
        mean = self.means.loc[at]
        std = self.stds.loc[at]
        planned = self.planned.loc[at]
        if np.isnan(mean):
            state = "failed" if self.failed.loc[at] > 0 else "incomplete"
            return f"{state} ({self.finished.loc[at]:.0f} of {planned:.0f} runs gave a value)" if planned else "not run"
        text = f"{mean:.{digits}f}" + ("" if np.isnan(std) else f" ± {std:.{digits}f}")
        fewer = f" on {planned:.0f} split{'s' * bool(planned > 1)}" if planned < self.planned.loc[dataset].max() else ""
        return text + "†" * bool(self.warned.loc[at]) + fewer

    @property
    def warning_note(self) -> list[str]:
        return ["† A solver stopped short of its tolerance in some fit."] * bool(self.warned.any(axis=None))


def _quoted(value: float, digits: int) -> str:
    """A published value keeps a further decimal, if it has one."""
    return f"{value:.{digits + 1}f}".removesuffix("0").removesuffix(".")


def comparison_table(
    summary: Summary,
    title: str | None = None,
    published: Mapping[tuple[str, str], float] | None = None,
    notes: Sequence[str] = (),
    *,
    test_share: float = 0.5,
    digits: int = 3,
) -> Table:
    """Mean ± deviation for each data set and method, with the best in bold, significance marks and mean ranks.

    Parameters
    ----------
    summary : Summary
    title : str, optional
    published : mapping, optional
        From (data set, method) to a value from elsewhere. Each such method gets a further column.
    notes : sequence of str
    test_share : float
        Of the rows, in a split. The marks come from `corrected_t_test` against the first method.
    digits : int
        Decimals. Different means that would print alike get more.

    Returns
    -------
    Table

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> from prompt_opt.study import run_study
    >>> methods = {"a": PROMPT(0.01), "b": PROMPT(1)}
    >>> records = run_study({"digits": load_ranked_digits(40)}, methods, 2, progress=False)
    >>> comparison_table(Summary(records, "pro_loss")).header
    ['Data set', 'Splits', 'a', 'b']
    """
    ranks = summary.ranks()
    rows = []
    theirs = published or {}
    quoted = [method for method in summary.methods if any((name, method) in theirs for name in summary.datasets)]
    for dataset in summary.datasets:
        row = [dataset, f"{summary.planned.loc[dataset].max():.0f}"]
        decimals = summary.digits(dataset, digits)
        marks = summary.marks(dataset, test_share)
        for method in summary.methods:
            text = summary.cell(dataset, method, decimals[method]) + marks.get(method, "")
            best = dataset in ranks.index and ranks.loc[dataset, method] == ranks.loc[dataset].min()
            row.append(Bold(text) if best else text)
        rows.append(row + [_quoted(theirs[dataset, m], digits) if (dataset, m) in theirs else "" for m in quoted])
    rows.append(["Mean rank", "", *(f"{rank:.2f}" if len(ranks) else "" for rank in ranks.mean()), *[""] * len(quoted)])
    direction = "lower" if summary.lower_is_better else "higher"
    legend = [
        "The best is in bold. • marks a method that is significantly worse than the first, and ★ one that is better "
        "(corrected resampled t-test, at 5% for each data set by Holm's method)."
    ] * bool(len(summary.methods) > 1 and summary.planned.max(axis=None) > 1)
    return Table(
        f"{title or metric_title(summary.metric)}: mean ± deviation over splits, {direction} is better",
        ["Data set", "Splits", *summary.methods, *(f"{method}, paper" for method in quoted)],
        rows,
        [*legend, *notes, *summary.unranked_note, *summary.warning_note],
        footer=1,
    )


def wilcoxon_table(
    records: pd.DataFrame, pairs: Sequence[tuple[str, str]], metrics: Sequence[str], title: str, *, holm: bool = True
) -> Table:
    """For each pair and metric: the first method's outcome at the 5% level, p, and sets won/tied/lost.

    Parameters
    ----------
    records : DataFrame
        From `run_study` or `load_study`.
    pairs : sequence of (str, str)
    metrics : sequence of str
    title : str
    holm : bool
        Correct each metric's p-values for the number of pairs, by Holm's method.

    Returns
    -------
    Table

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> from prompt_opt.study import run_study
    >>> methods = {"a": PROMPT(0.01), "b": PROMPT(1)}
    >>> records = run_study({"digits": load_ranked_digits(40)}, methods, 2, progress=False)
    >>> wilcoxon_table(records, [("a", "b")], ["pro_loss"], "Tests").rows[0][0]
    'a versus b'
    """
    cells: dict[tuple[tuple[str, ...], str], str] = {}
    notes = []
    for metric in metrics:
        tests = {}
        for first, second in pairs:
            summary = Summary(records, metric, (first, second))
            notes += [f"{first} versus {second}. {note}" for note in summary.unranked_note]
            if not (means := summary.complete).empty:
                tests[first, second] = wilcoxon_test(means[first], means[second], summary.lower_is_better)
        p_values = [test.p_value for test in tests.values()]
        for (pair, test), p in zip(tests.items(), holm_correction(p_values) if holm else p_values, strict=True):
            outcome = test.outcome if p < 0.05 else "tie"
            cells[pair, metric] = f"{outcome} (p = {p:.2g}) {test.wins}/{test.ties}/{test.losses}"
    rows = [[" versus ".join(pair), *(cells.get((tuple(pair), m), "no result") for m in metrics)] for pair in pairs]
    # The least p-value on n sets is 2/2ⁿ, and Holm's method multiplies it by the number of tests.
    fewest = int(np.log2(2 * (len(pairs) if holm else 1) / 0.05)) + 1
    legend = (
        f"Each cell ends with the data sets won/tied/lost. With fewer than {fewest} sets, no p-value can be under 0.05."
    )
    if holm and len(pairs) > 1:
        legend += f" Each column's p-values are corrected for its {len(pairs)} tests by Holm's method."
    return Table(title, ["Methods", *map(metric_title, metrics)], rows, [legend, *dict.fromkeys(notes)])


def paired_differences(records: pd.DataFrame, metric: str, first: str, second: str) -> dict[str, np.ndarray]:
    """For each data set where both have every value: the first method's less the second's, on each split."""
    values = records.assign(value=pd.to_numeric(records.get(metric, np.nan))).set_index(["method", "dataset", "split"])[
        "value"
    ]
    differences = (values[first] - values[second]).groupby("dataset", sort=False)
    return {str(name): found.to_numpy() for name, found in differences if found.notna().all()}


def paired_table(records: pd.DataFrame, first: str, metric: str = "pro_loss", test_share: float = 0.5) -> Table:
    """One method against each other on each data set, by `corrected_t_test` over the splits.

    Parameters
    ----------
    records : DataFrame
        From `run_study` or `load_study`.
    first, metric : str
    test_share : float

    Returns
    -------
    Table

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> from prompt_opt.study import run_study
    >>> methods = {"a": PROMPT(0.01), "b": PROMPT(1)}
    >>> paired_table(run_study({"digits": load_ranked_digits(40)}, methods, 2, progress=False), "a").header
    ['Data set', 'b']
    """
    summary = Summary(records, metric)
    others = {
        method: paired_differences(records, metric, first, method) for method in summary.methods if method != first
    }

    def cell(differences: np.ndarray, p: float) -> str:
        ahead = (differences.mean() < 0) == summary.lower_is_better
        outcome = "untested" if np.isnan(p) else f"{'tie' if p >= 0.05 else 'win' if ahead else 'loss'} (p = {p:.2g})"
        return f"{differences.mean():+.3f} {outcome}"

    def row(name: str) -> list[str]:
        found = {method: by_set[name] for method, by_set in others.items() if name in by_set}
        p_values = _p_values(found, test_share)
        return [name, *(cell(found[m], p_values.get(m, np.nan)) if m in found else "no result" for m in others)]

    rows = list(map(row, summary.datasets))
    note = "Corrected resampled t-test over the splits, at the 5% level. Holm's method corrects each data set's tests."
    return Table(f"{metric_title(metric)} of {first} less each other method's", ["Data set", *others], rows, [note])
