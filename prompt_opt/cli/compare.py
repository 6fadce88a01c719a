"""`prompt-opt compare`."""

from argparse import Namespace
from pathlib import Path

import pandas as pd
from sklearn.base import BaseEstimator

from prompt_opt.cli.data import inputs
from prompt_opt.cli.designs import (
    chosen_data,
    chosen_methods,
    chosen_splits,
    learned_features,
    settle_orders,
    splits_note,
)
from prompt_opt.common.checks import check_choice
from prompt_opt.common.output import check_output, csv_text, write_atomically
from prompt_opt.datasets import Dataset
from prompt_opt.plotting import save_figure
from prompt_opt.study import (
    Summary,
    Table,
    benchmark,
    bonferroni_dunn,
    comparison_table,
    paired_table,
    run_study,
    wilcoxon_table,
)
from prompt_opt.study.methods import NAMED_METHODS, is_tuned_by_us
from prompt_opt.study.plots import cd_figure, loss_terms_figure
from prompt_opt.study.report.tables import save_tables

SHOWN = [name for name in benchmark.MEASURES if name != "pro_loss_terms"]
OUTPUTS = (
    "runs.csv",
    "tables.md",
    "tables.tex",
    "captions.txt",
    *(f"{stem}.{kind}" for stem in ("loss_terms", "critical_difference") for kind in ("pdf", "png")),
)


def _test_share(args: Namespace) -> float:
    return 1 / (args.folds or 2)


def _tests_and_figures(records: pd.DataFrame, args: Namespace, notes: list[str]) -> tuple[list[Table], list[Path]]:
    """Tests over the data sets need six to find anything. With fewer, each set is tested over its splits."""
    first, *others = list(records["method"].unique())
    count = records["dataset"].nunique()
    outputs = save_figure(loss_terms_figure(records), args.out / "loss_terms")
    captions = {"loss_terms": "Each method's mean PRO loss, split into its four terms."}
    tables = [paired_table(records, first, test_share=_test_share(args))] * bool(others)
    if others and count >= 6:
        tables.append(wilcoxon_table(records, [(first, other) for other in others], SHOWN, "Wilcoxon tests"))
    summary = Summary(records, "pro_loss")
    if others and len(summary.complete) > 1 and bonferroni_dunn(summary.complete).critical_difference < len(others):
        outputs += save_figure(cd_figure(records, SHOWN, [first, *others]), args.out / "critical_difference")
        captions["critical_difference"] = " ".join(
            [f"Mean ranks. The bar joins the methods that do not differ from {first}.", *summary.unranked_note]
        )
    else:
        for kind in ("pdf", "png"):  # an earlier run's would pass for this one's
            (args.out / f"critical_difference.{kind}").unlink(missing_ok=True)
    text = "".join(f"{name}: {' '.join([caption, *notes])}\n" for name, caption in captions.items())
    return tables, [*outputs, write_atomically(args.out / "captions.txt", text)]


def _latex_names(args: Namespace, methods: dict[str, BaseEstimator]) -> dict[str, str]:
    return {check_choice("The method of --latex-name", name, methods): code for name, code in args.latex_name or ()}


def _notes(args: Namespace, methods: dict[str, BaseEstimator], datasets: dict[str, Dataset]) -> list[str]:
    notes = [splits_note(args)]
    if (args.loss, args.penalty) != ("hinge", "l2"):
        terms = f"the {args.loss.replace('_', ' ')} loss and the {args.penalty} penalty"
        notes.append(f"PROMPT has {terms}, at a ratio of {args.penalty_ratio:g}.")
    if own := [
        name for name in methods if name.replace(" ", "-") not in NAMED_METHODS and not is_tuned_by_us(methods[name])
    ]:
        notes.append(f"Run as given, with no scaling or tuning of ours: {', '.join(own)}.")
    if weighted := [name for name, data in datasets.items() if data.weights is not None]:
        notes.append(f"The rows' weights are not used: {', '.join(weighted)}.")
    return notes


def compare(args: Namespace) -> None:
    methods = chosen_methods(args)
    latex_names = _latex_names(args, methods)
    for name in OUTPUTS:
        check_output(args.out / name, *inputs(args))
    datasets = chosen_data(args)
    notes = settle_orders(datasets, args.simulate_orders or args.benchmark) + _notes(args, methods, datasets)
    features = learned_features(datasets)
    splits = {name: chosen_splits(data, args) for name, data in datasets.items()}
    sources = {name: (data.X if data.table is None else data.table, data.Y) for name, data in datasets.items()}
    options = {"seed": args.seed, "n_jobs": args.jobs, "scheduler": args.scheduler, "time_limit": args.time_limit}
    options |= {"store": args.out / "records", "features": features, "reuse": benchmark.stored_runs()}
    records = run_study(sources, methods, splits, benchmark.MEASURES, **options)

    tuning = "Our methods are tuned by cross-validation within the training part."
    share = _test_share(args)
    tables = [comparison_table(Summary(records, each), notes=[tuning, *notes], test_share=share) for each in SHOWN]
    tests, outputs = _tests_and_figures(records, args, notes)
    columns = ["dataset", "method", "split", "status", *SHOWN[:7], "fit_seconds", "error", *SHOWN[7:]]
    runs = records.reindex(columns=columns)
    text = csv_text([list(runs), *runs.astype(object).where(runs.notna(), "").to_numpy().tolist()])
    outputs += [
        *save_tables(tables + tests, args.out / "tables", latex_names),
        write_atomically(args.out / "runs.csv", text),
    ]
    print(tables[0], *tests[:1], "\n".join(f"wrote {path}" for path in outputs), sep="\n\n")
    if len(failed := records[records["status"] != "ok"]):
        first = failed.iloc[0]
        raise ValueError(
            f"{len(failed)} of {len(records)} runs failed. {first['method']} on {first['dataset']}: {first['error']}"
        )
