"""Table 1 of the PROMPT paper, with controls and variants, and each loss split into its four terms."""

import pandas as pd
from harness import PAPER_SPLITS, parser, publish, study
from protocol import ORDERS_NOTE, PUBLISHED

from lift import LIFTFeatures
from prompt_opt import PROMPT
from prompt_opt.baselines import BinaryRelevance, RankSVM
from prompt_opt.plotting import save_figure
from prompt_opt.solvers.paths import DEFAULT_LAMS
from prompt_opt.study import Summary, Table, comparison_table
from prompt_opt.study.benchmark import DATASETS, with_orders
from prompt_opt.study.methods import TUNING_NOTE, tuned, tuned_prompt
from prompt_opt.study.plots import loss_terms_figure
from prompt_opt.study.tables import save_tables

METHODS = {
    "PROMPT": tuned_prompt(),
    "RankSVM": tuned(RankSVM()),
    "BSVM": tuned(BinaryRelevance()),
    "PROMPT, no order term": tuned(PROMPT(term_weights=(1, 1, 1, 0)), "lam"),
    "BSVM, tuned threshold": tuned(BinaryRelevance(), threshold=True),
    "PROMPT on LIFT": tuned_prompt(features=LIFTFeatures()),
    "PROMPT, adjacent pairs": tuned_prompt(surrogate="adjacent"),
}


def grid_note(records: pd.DataFrame) -> str:
    done = records[records["status"] == "ok"]
    at_end = done["chosen"].map(lambda chosen: bool({DEFAULT_LAMS[0], DEFAULT_LAMS[-1]} & set(chosen.values())))
    counts = ", ".join(
        f"{method} {count}" for method, count in at_end.groupby(done["method"], sort=False).sum().items()
    )
    return f"lam and C range from {DEFAULT_LAMS[0]:g} to {DEFAULT_LAMS[-1]:g}. Runs that chose an end: {counts}."


def surrogate_table(records: pd.DataFrame) -> Table:
    pair = ["PROMPT", "PROMPT, adjacent pairs"]
    loss, seconds = Summary(records, "pro_loss", pair), Summary(records, "fit_seconds", pair)
    rows = [
        [name, *(loss.cell(name, m) for m in pair), *(seconds.cell(name, m, 1) for m in pair)] for name in loss.datasets
    ]
    header = ["Data set", "PRO loss, full", "PRO loss, adjacent", "Seconds, full", "Seconds, adjacent"]
    return Table(
        "The linear-size surrogate beside the full problem",
        header,
        rows,
        ["Seconds include the search for lam.", ORDERS_NOTE],
    )


def main() -> None:
    args = parser(__doc__).parse_args()
    records = study(args, "pro_loss", dict.fromkeys(DATASETS, PAPER_SPLITS), METHODS, with_orders)
    published = pd.read_csv(PUBLISHED / "prompt_table_1.csv", index_col="dataset").stack().to_dict()
    paper_note = "The paper's orders and splits are not public, so its values are a guide only."
    tables = [
        comparison_table(
            Summary(records, "pro_loss", list(METHODS)[:3]),
            "PRO loss, as in Table 1",
            published,
            [TUNING_NOTE, ORDERS_NOTE, paper_note],
        ),
        comparison_table(
            Summary(records, "pro_loss"), "PRO loss with controls and variants", notes=[ORDERS_NOTE, grid_note(records)]
        ),
        surrogate_table(records),
    ]
    print(*tables, sep="\n\n")
    figure = loss_terms_figure(records, ORDERS_NOTE)
    publish(
        args,
        "pro_loss",
        save_tables(tables, args.out / "pro_loss") + save_figure(figure, args.out / "pro_loss_terms"),
        records,
    )


if __name__ == "__main__":
    main()
