"""The data sets, methods and splits that several experiments share."""

from pathlib import Path

import pandas as pd

from prompt_opt.datasets.registry import REAL_ORDERS

PUBLISHED = Path(__file__).parent / "published"

ORDERS_NOTE = (
    f"The orders of {', '.join(REAL_ORDERS)} come from people. They stand in for MSRA, which has no public copy. "
    "All other orders are model-labelled."
)

REGULAR_SETS = ("cal500", "langlog", "enron", "image", "scene", "yeast", "slashdot", "corel5k")
LARGE_SETS = ("rcv1-s1", "rcv1-s2", "bibtex", "corel16k-s1", "corel16k-s2", "tmc2007-500")
LIFT_DATA_NOTE = (
    "eurlex-sm, eurlex-dc and mediamill have no public copy. Our rcv1 sets have binarised features and our "
    "tmc2007 has 500 of 981, so the paper's values for those three are a guide only."
)


def published_lift() -> pd.DataFrame:
    """Tables 3, 4 and 6 of the LIFT paper."""
    return pd.read_csv(PUBLISHED / "lift_tables_3_4_6.csv")


def published_means(metric: str) -> dict[tuple[str, str], float]:
    """The paper's mean for each (data set, method), under our names for the sets."""
    table = published_lift().replace({"dataset": {"tmc2007": "tmc2007-500"}})
    return table[table["metric"] == metric].set_index(["dataset", "method"])["mean"].to_dict()
