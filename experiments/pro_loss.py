"""Table 1 of the PROMPT paper, with controls and variants, and each loss split into its four terms."""

import pandas as pd

from lift import LIFTFeatures
from prompt_opt import PROMPT
from prompt_opt.baselines import BinaryRelevance, RankSVM
from prompt_opt.plotting import save_figure
from prompt_opt.solvers.paths import DEFAULT_LAMS
from prompt_opt.study import Summary, Table
from prompt_opt.study.benchmark import DATASETS
from prompt_opt.study.methods import TUNING_NOTE, tuned, tuned_prompt
from prompt_opt.study.plots import loss_terms_figure
from prompt_opt.study.report.tables import save_tables
from support.drawing import BARS, lead_figure
from support.harness import PAPER_SPLITS, parser, publish, study
from support.protocol import PUBLISHED, by_orders, orders_note, titles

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
    counts = "; ".join(
        f"{method} {count}" for method, count in at_end.groupby(done["method"], sort=False).sum().items()
    )
    return f"λ and C range from {DEFAULT_LAMS[0]:g} to {DEFAULT_LAMS[-1]:g}. Runs that chose an end: {counts}."


def surrogate_table(records: pd.DataFrame) -> Table:
    pair = ["PROMPT", "PROMPT, adjacent pairs"]
    loss = Summary(records, "pro_loss", pair)
    seconds = Summary(records, "fit_seconds", pair)
    rows = [
        [name, *(loss.cell(name, m) for m in pair), *(seconds.cell(name, m, 1) for m in pair)] for name in loss.datasets
    ]
    header = ["Data set", "PRO loss, full", "PRO loss, adjacent", "Seconds, full", "Seconds, adjacent"]
    return Table(
        "The linear-size surrogate beside the full problem",
        header,
        rows,
        ["Mean ± deviation over splits. Seconds include the search for λ.", *orders_note(records)],
    )


def main() -> None:
    args = parser(__doc__).parse_args()
    records = study(args, "pro_loss", dict.fromkeys(DATASETS, PAPER_SPLITS), METHODS, simulate_orders=True)
    published = pd.read_csv(PUBLISHED / "prompt_table_1.csv", index_col="dataset").stack().to_dict()
    paper_notes = [TUNING_NOTE, "The paper's orders and splits are not public, so its values are a guide only."]
    paper_notes.append("Holm's method counts the tests of the controls and variants below too, so the tables agree.")
    if "msra" not in set(records["dataset"]):
        paper_notes.append("Its one set with people's orders, MSRA, has no public copy.")
    tables = [
        *by_orders(
            records, "pro_loss", list(METHODS)[:3], family=list(METHODS), published=published, notes=paper_notes
        ),
        *by_orders(records, "pro_loss", list(METHODS), "Controls and variants by PRO loss", notes=[grid_note(records)]),
        surrogate_table(records),
    ]
    print(*tables, sep="\n\n")
    lead = lead_figure(records, "PROMPT", ["RankSVM", "BSVM", "BSVM, tuned threshold"], list(METHODS))
    outputs = save_tables(tables, args.out / "pro_loss") + save_figure(lead, args.out / "pro_loss")
    outputs += save_figure(
        loss_terms_figure(records.assign(dataset=records["dataset"].map(titles(records)))), args.out / "pro_loss_terms"
    )
    splits = f"over {records['split'].nunique()} half splits"
    notes = " ".join(orders_note(records))
    captions = {
        "pro_loss": f"The PROMPT paper's comparison: the mean difference {splits}. {BARS} {TUNING_NOTE}",
        "pro_loss_terms": f"Each method's mean PRO loss {splits}, split into its four terms. {notes}",
    }
    publish(args, "pro_loss", outputs, records, captions)


if __name__ == "__main__":
    main()
