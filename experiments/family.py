"""What each loss and penalty buys: PRO loss, features kept, rank and time."""

from collections.abc import Sequence
from itertools import product

import pandas as pd

from prompt_opt.objective import LOSSES, PENALTIES
from prompt_opt.study import Summary, Table
from prompt_opt.study.methods import TUNING_NOTE, tuned_prompt
from prompt_opt.study.report.tables import save_tables
from support.harness import parser, publish, study
from support.protocol import orders_note

SETS = ("emotion6", "painting", "emotions", "scene", "yeast")
SPLITS = 3
NAMES = {f"{loss.replace('_', ' ')}, {penalty}": (loss, penalty) for loss, penalty in product(LOSSES, PENALTIES)}
METHODS = {name: tuned_prompt(loss=loss, penalty=penalty) for name, (loss, penalty) in NAMES.items()}


def by_method(records: pd.DataFrame, metric: str, title: str, digits: int, notes: Sequence[str] = ()) -> Table:
    """A row for each objective. The PRO loss also gets its mean difference from Eq. 3's, on the same splits."""
    summary = Summary(records, metric)
    rows = [[name, *(summary.cell(each, name, digits) for each in summary.datasets)] for name in summary.methods]
    header = ["Loss, penalty", *summary.datasets]
    if metric == "pro_loss":
        header.append("Against hinge, l2")
        for row, name in zip(rows, summary.methods, strict=True):
            row.append(f"{(summary.complete[name] - summary.complete[summary.methods[0]]).mean():+.3f}")
    return Table(title, header, rows, [*notes, *summary.unranked_note, *summary.warning_note])


def main() -> None:
    args = parser(__doc__).parse_args()
    records = study(args, "family", dict.fromkeys(SETS, SPLITS), METHODS, simulate_orders=True)
    splits = f"Mean ± deviation over {records['split'].nunique()} half splits."
    tables = [
        by_method(records, "pro_loss", "PRO loss", 3, [splits, TUNING_NOTE, *orders_note(records)]),
        by_method(records, "nonzero_weights", "Weights of the scores that are not zero", 0),
        by_method(records, "features_kept", "Features kept", 0),
        by_method(records, "rank", "Rank of the weights", 1),
        by_method(records, "fit_seconds", "Seconds, with the search over 13 values of λ", 1),
    ]
    print(*tables, sep="\n\n")
    publish(args, "family", save_tables(tables, args.out / "family"), records)


if __name__ == "__main__":
    main()
