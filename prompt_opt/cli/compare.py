"""`prompt-opt compare`."""

from argparse import Namespace
from dataclasses import replace

import numpy as np
from sklearn.pipeline import Pipeline

from prompt_opt.cli.data import read_labelled
from prompt_opt.common.checks import check_choice
from prompt_opt.common.output import check_output, csv_text, write_atomically
from prompt_opt.datasets import Dataset, simulate_order
from prompt_opt.metrics import LIFT_METRICS
from prompt_opt.models import Standardiser
from prompt_opt.plotting import save_figure
from prompt_opt.study import Summary, comparison_table, run_study, wilcoxon_table
from prompt_opt.study.methods import NAMED_METHODS, TUNING_NOTE
from prompt_opt.study.plots import cd_figure, loss_terms_figure
from prompt_opt.study.tables import save_tables

OUTPUTS = (
    "runs.csv",
    "tables.md",
    "tables.tex",
    *(f"{stem}.{kind}" for stem in ("loss_terms", "critical_difference") for kind in ("pdf", "png")),
)


def _has_orders(data: Dataset) -> bool:
    """Whether some row grades one relevant label above another."""
    grades = np.ma.filled(data.Y, 0)
    return bool(((grades > 0) & (grades < grades.max(axis=1, keepdims=True))).any())


def _settle_orders(datasets: dict[str, Dataset], simulate: bool) -> list[str]:
    """Simulate the missing orders if asked, and return a note on the sets that have none of their own."""
    unordered = [name for name, data in datasets.items() if not _has_orders(data)]
    if not unordered:
        return []
    if not simulate:
        return [
            f"No orders in {', '.join(unordered)}: the PRO loss has no order term there, and is not comparable with "
            "tables that use simulated orders. --simulate-orders adds model-labelled ones."
        ]
    for name in unordered:
        data = datasets[name]
        datasets[name] = replace(data, Y=simulate_order(Standardiser(scale=False).fit_transform(data.X), data.Y))
    return [f"The orders of {', '.join(unordered)} are model-labelled (simulate_order)."]


def _method(name: str, args: Namespace) -> Pipeline:
    objective = {"loss": args.loss, "penalty": args.penalty, "penalty_ratio": args.penalty_ratio}
    return NAMED_METHODS[name](**objective if name.startswith("PROMPT") else {})


def compare(args: Namespace) -> None:
    spelled = {name.lower(): name for name in NAMED_METHODS}
    asked = [spelled.get(name.lower(), name) for words in args.methods for name in words.split(",") if name]
    methods = {name: _method(check_choice("Each of --methods", name, NAMED_METHODS), args) for name in asked}
    for name in OUTPUTS:
        check_output(args.out / name, *args.data)
    datasets: dict[str, Dataset] = {}
    for source in dict.fromkeys(args.data):
        data = read_labelled(source, args)
        datasets[source if data.name in datasets else data.name] = data
    notes = _settle_orders(datasets, args.simulate_orders)
    if (args.loss, args.penalty) != ("hinge", "l2"):
        notes.append(
            f"PROMPT has the {args.loss} loss and the {args.penalty} penalty, at a ratio of {args.penalty_ratio:g}."
        )
    options = {"seed": args.seed, "n_jobs": args.jobs, "scheduler": args.scheduler, "time_limit": args.time_limit}
    records = run_study(datasets, methods, args.splits, store=args.out / "records", **options)

    metrics, names = ["pro_loss", *LIFT_METRICS], list(methods)
    tables = [comparison_table(Summary(records, metric), notes=[TUNING_NOTE, *notes]) for metric in metrics]
    outputs = save_figure(loss_terms_figure(records, " ".join(notes)), args.out / "loss_terms")
    if len(datasets) > 1 and len(methods) > 1:
        tables.append(wilcoxon_table(records, [(names[0], other) for other in names[1:]], metrics, "Wilcoxon tests"))
        outputs += save_figure(cd_figure(records, metrics, names, " ".join(notes)), args.out / "critical_difference")
    runs = records.reindex(columns=["dataset", "method", "split", "status", *metrics, "fit_seconds", "error"])
    text = csv_text([list(runs), *runs.astype(object).where(runs.notna(), "").to_numpy().tolist()])
    outputs += [*save_tables(tables, args.out / "tables"), write_atomically(args.out / "runs.csv", text)]
    print(tables[0], *(f"wrote {path}" for path in outputs), sep="\n")
    if len(failed := records[records["status"] != "ok"]):
        first = failed.iloc[0]
        raise ValueError(
            f"{len(failed)} of {len(records)} runs failed. {first['method']} on {first['dataset']}: {first['error']}"
        )
