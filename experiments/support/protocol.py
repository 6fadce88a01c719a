"""The data sets that several experiments share, what a table must say of them, and the papers' values."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from prompt_opt.datasets.registry import LEAKS, REAL_ORDERS, UNAVAILABLE
from prompt_opt.metrics.registry import metric_title
from prompt_opt.study import Summary, Table, comparison_table

PUBLISHED = Path(__file__).parent / "published"

REGULAR_SETS = ("cal500", "langlog", "enron", "image", "scene", "yeast", "slashdot", "corel5k")
LARGE_SETS = ("rcv1-s1", "rcv1-s2", "bibtex", "corel16k-s1", "corel16k-s2", "tmc2007-500")
REAL = "orders that came with the data"
OWN = "orders from a local copy"
SIMULATED = "model-labelled orders"


def words(term: str) -> str:
    """A loss or a penalty, as a table prints it."""
    return term.upper() if term in ("l1", "l2") else term.replace("_", " ")


def _listed(sentence: str, names: Iterable[str]) -> list[str]:
    """The sentence with these names for its {}, unless there are none."""
    listed = ", ".join(dict.fromkeys(names))
    return [sentence.format(listed)] if listed else []


def orders(records: pd.DataFrame) -> dict[str, str]:
    """Where each set's orders come from."""
    sets = records.drop_duplicates("dataset")
    return {
        name: OWN if own_orders else REAL if name in REAL_ORDERS and not own_copy else SIMULATED
        for name, own_copy, own_orders in sets[["dataset", "own_copy", "own_orders"]].to_numpy()
    }


def titles(records: pd.DataFrame) -> dict[str, str]:
    """What a figure calls each set."""
    return {name: name + "\n(model-labelled)" * (kind == SIMULATED) for name, kind in orders(records).items()}


def copies_note(records: pd.DataFrame) -> list[str]:
    return _listed("Read from a local copy: {}.", records["dataset"][records["own_copy"]])


def orders_note(records: pd.DataFrame) -> list[str]:
    kinds = orders(records)
    sentences = {REAL: "The orders of {} came with the data.", SIMULATED: "The orders of {} are model-labelled."}
    notes = (_listed(text, (name for name in kinds if kinds[name] == kind)) for kind, text in sentences.items())
    measured = ["water-quality's grades are measured abundances."] * (kinds.get("water-quality") == REAL)
    return [*chain(*notes), *measured, *copies_note(records)]


def by_orders(
    records: pd.DataFrame,
    metric: str,
    methods: Sequence[str],
    title: str = "",
    family: Sequence[str] = (),
    **options: Any,
) -> list[Table]:
    """One table for each source of orders."""
    kinds = records["dataset"].map(orders(records))
    tables = []
    for kind in (REAL, OWN, SIMULATED):
        if len(part := records[kinds == kind]):
            tables.append(
                comparison_table(
                    Summary(part, metric, methods, family=family), f"{title or metric_title(metric)}, {kind}", **options
                )
            )
            tables[-1].notes = [*tables[-1].notes, *copies_note(part)]
    return tables


def lift_data_note(records: pd.DataFrame) -> list[str]:
    """How the sets in these records differ from the LIFT paper's."""
    public = records["dataset"][~records["own_copy"]]
    return [
        *_listed("The features of {} are binarised here, and a few give a label away.", public[public.isin(LEAKS)]),
        *_listed("{} has 500 of the paper's 981 features.", public[public == "tmc2007-500"]),
        *copies_note(records),
    ]


def absent_note(records: pd.DataFrame) -> list[str]:
    absent = [name for name in UNAVAILABLE if name != "msra" and name not in set(records["dataset"])]
    return _listed("The paper also has {}, which the R package mldr.datasets holds.", absent)


def published_lift() -> pd.DataFrame:
    """Tables 3, 4 and 6 of the LIFT paper."""
    return pd.read_csv(PUBLISHED / "lift_tables_3_4_6.csv")


def published_values(metric: str) -> pd.DataFrame:
    """The paper's mean and std by (data set, method). Its tmc2007 also stands under the name of our smaller one."""
    table = published_lift().query("metric == @metric")
    alias = table[table["dataset"] == "tmc2007"].assign(dataset="tmc2007-500")
    return pd.concat([table, alias]).set_index(["dataset", "method"])[["mean", "std"]].sort_index()


def published_cell(values: pd.DataFrame, name: str, method: str) -> str:
    return "{:.3f} ± {:.3f}".format(*values.loc[name, method]) if (name, method) in values.index else ""
