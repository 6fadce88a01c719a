"""The tables and figures of a comparison."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from prompt_opt.common.output import csv_text, write_atomically
from prompt_opt.plotting import save_figure
from prompt_opt.study.plots import cd_figure, loss_terms_figure
from prompt_opt.study.report.statistics import bonferroni_dunn
from prompt_opt.study.report.summary import Summary, comparison_table, paired_table, wilcoxon_table
from prompt_opt.study.report.tables import Table, save_tables

OUTPUTS = (
    "runs.csv",
    "tables.md",
    "tables.tex",
    "captions.txt",
    *(f"{stem}.{kind}" for stem in ("loss_terms", "critical_difference") for kind in ("pdf", "png")),
)


class Comparison(NamedTuple):
    records: pd.DataFrame
    tables: list[Table]  # the first metric's means, and the first method's tests
    paths: list[Path]


def _figures(records: pd.DataFrame, out: Path, metrics: Sequence[str], notes: Sequence[str]) -> list[Path]:
    """A critical-difference diagram is drawn only if it could separate two methods."""
    first, *others = list(records["method"].unique())
    paths = save_figure(loss_terms_figure(records), out / "loss_terms")
    captions = {"loss_terms": "Each method's mean PRO loss, split into its four terms."}
    summary = Summary(records, "pro_loss")
    if others and len(summary.complete) > 1 and bonferroni_dunn(summary.complete).critical_difference < len(others):
        paths += save_figure(cd_figure(records, metrics, [first, *others]), out / "critical_difference")
        caption = f"Mean ranks. The bar joins the methods that do not differ from {first}."
        captions["critical_difference"] = " ".join([caption, *summary.unranked_note])
    else:
        for kind in ("pdf", "png"):  # an earlier run's would pass for this one's
            (out / f"critical_difference.{kind}").unlink(missing_ok=True)
    text = "".join(f"{name}: {' '.join([caption, *notes])}\n" for name, caption in captions.items())
    return [*paths, write_atomically(out / "captions.txt", text)]


def write_comparison(
    records: pd.DataFrame,
    out: Path,
    metrics: Sequence[str],
    notes: Sequence[str],
    test_share: float,
    latex_names: Mapping[str, str] | None,
    width: float | None,
) -> Comparison:
    """Write `OUTPUTS`. Each set is tested over its splits, and six or more sets are also tested together."""
    first, *others = list(records["method"].unique())
    tuning = "Our methods are tuned by cross-validation within the training part."
    means = [
        comparison_table(Summary(records, each), notes=[tuning, *notes], test_share=test_share) for each in metrics
    ]
    tests = [paired_table(records, first, test_share=test_share)] if others else []
    if others and records["dataset"].nunique() >= 6:
        tests.append(wilcoxon_table(records, [(first, other) for other in others], metrics, "Wilcoxon tests"))
    runs = records.reindex(
        columns=["dataset", "method", "split", "status", *metrics[:7], "fit_seconds", "error", *metrics[7:]]
    )
    text = csv_text([list(runs), *runs.astype(object).where(runs.notna(), "").to_numpy().tolist()])
    paths = _figures(records, out, metrics, notes)
    paths += save_tables(means + tests, out / "tables", latex_names, width)
    paths.append(write_atomically(out / "runs.csv", text))
    return Comparison(records, means[:1] + tests[:1], paths)
