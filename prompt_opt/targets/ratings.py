"""From a long table of ratings or ranks to grades."""

from typing import TYPE_CHECKING

import numpy as np

from prompt_opt.common.checks import check_choice
from prompt_opt.targets.grades import HOLDS_GRADES, NAN_IS_UNKNOWN

if TYPE_CHECKING:
    import pandas as pd

COMBINATIONS = ("mean", "borda")


def cut_off(ratings: np.ndarray, relevant_from: float) -> np.ndarray:
    """Grades in which ratings below `relevant_from` are 0. A cut-off of 0 or less lifts the others above 0."""
    if not np.isfinite(relevant_from):
        raise ValueError(f"relevant_from must be a finite number, got {relevant_from!r}.")
    lift = 0 if relevant_from > 0 else 1 - relevant_from
    return np.where(ratings < relevant_from - 1e-9, 0, ratings + lift)  # a mean may fall short by rounding


def _checked(table: "pd.DataFrame", columns: dict[str, str], ranks: bool) -> "pd.DataFrame":
    """The columns under the names of their roles, with numbers for ratings."""
    import pandas as pd

    for role, name in columns.items():
        if name not in table.columns:
            raise ValueError(f"The ratings have no column {name!r}, given as {role}. They have {list(table.columns)}.")
    long = pd.DataFrame({role: table[name].to_numpy() for role, name in columns.items()})
    numbers = pd.to_numeric(long["rating"], errors="coerce").astype(float)
    wrong = (long["rating"].notna() & ~np.isfinite(numbers)) | (ranks & (numbers < 0))
    for row in np.flatnonzero(wrong)[:1]:
        raise ValueError(f"Rating {row + 1}, {str(long['rating'][row])!r}, is no {'rank' if ranks else 'number'}.")
    for row, j in np.argwhere(long.drop(columns="rating").isna().to_numpy())[:1]:
        raise ValueError(f"Rating {row + 1} has no {long.drop(columns='rating').columns[j]}.")
    return long.assign(rating=numbers)


def grades_from_ratings(
    table: "pd.DataFrame",
    item: str = "item",
    label: str = "label",
    rating: str = "rating",
    rater: str | None = None,
    *,
    combine: str = "mean",
    relevant_from: float | None = None,
    ranks: bool = False,
) -> "pd.DataFrame":
    """Convert a table with a line for each rating to grades.

    Parameters
    ----------
    table : DataFrame
    item, label, rating, rater : str
        Its columns. Without `rater`, repeated ratings of an item's label are averaged.
    combine : str
        "mean" grades by the mean rating. "borda" grades by the mean place from the bottom in each rater's own
        order for the item, so that no rater's scale counts for more. Either way the mean rating decides relevance.
    relevant_from : float, optional
        The least mean rating that is relevant; by default any above 0. With `ranks`, the worst mean rank.
    ranks : bool
        The ratings are ranks: 1 is best, and 0 counts as one place after the item's last.

    Returns
    -------
    DataFrame
        Items × labels, both sorted. What nobody rated is NaN, which every learner and metric takes as unknown.

    Examples
    --------
    >>> import pandas as pd
    >>> long = pd.DataFrame({"item": [1, 1, 2], "label": ["oak", "elm", "oak"], "rating": [5, 2, 4]})
    >>> grades_from_ratings(long, relevant_from=3).to_dict("list")
    {'elm': [0.0, nan], 'oak': [5.0, 4.0]}
    """
    check_choice("combine", combine, COMBINATIONS)
    long = _checked(
        table, {"item": item, "label": label, "rating": rating} | ({"rater": rater} if rater else {}), ranks
    )
    ballot = ["item", "rater"] if rater else ["item"]
    for row in np.flatnonzero(long.duplicated([*ballot, "label"]) & bool(rater or combine == "borda"))[:1]:
        cause = "twice by one rater" if rater else "twice; a Borda count needs the raters' column"
        raise ValueError(f"The label {str(long['label'][row])!r} of item {str(long['item'][row])!r} is rated {cause}.")
    if ranks:
        long["end"] = long.groupby("item")["rating"].transform("max") + 1
        long["rating"] = (long["end"] - long["rating"]).mask(long["rating"] == 0, 0)
    long["place"] = long.groupby(ballot)["rating"].rank()
    cells = long.groupby(["item", "label"])[list(long.columns.intersection(["rating", "place", "end"]))].mean()
    means = cells["rating"]
    if relevant_from is None and (means < 0).any():
        raise ValueError("Some ratings are negative. Say which is the least relevant one with relevant_from.")
    if relevant_from is not None:
        means = means.mask(cells["end"] - means > relevant_from + 1e-9, 0) if ranks else cut_off(means, relevant_from)
    cells["grade"] = means if combine == "mean" else cells["place"].where(means > 0, means)
    grades = cells["grade"].unstack().rename_axis(index=item, columns=None)
    grades.attrs |= {NAN_IS_UNKNOWN: True, HOLDS_GRADES: True}
    return grades
