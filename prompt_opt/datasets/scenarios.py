"""ASlib's scenarios of algorithm selection. A solver that finishes is relevant, and a faster one more so."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from prompt_opt.common.types import ArrayLike, Fold
from prompt_opt.datasets.dataset import Dataset
from prompt_opt.datasets.readers.arff import read_arff

PENALTY = 10  # time limits, for a run that does not finish


@dataclass(eq=False, repr=False, kw_only=True)
class Scenario(Dataset):
    """A `Dataset` of instances and solvers, with the runs behind its grades.

    A solver that finished in t seconds has the grade 10 − t/cutoff, which is what it saves of the PAR10 penalty.

    Attributes
    ----------
    seconds : ndarray of shape (n, q)
        Infinite where the solver did not finish.
    cutoff : float
        The time limit.
    feature_seconds : ndarray of shape (n,)
        What each instance's features cost, or 0 where that is not known.
    folds : list of (train, test)
        The official ten.

    Examples
    --------
    >>> from prompt_opt.datasets import is_cached, load_dataset
    >>> if is_cached("aslib-cpmp-2015"):
    ...     scenario = load_dataset("aslib-cpmp-2015")
    ...     assert scenario.normalised_par10(scenario.Y) == 0
    """

    seconds: np.ndarray
    cutoff: float
    feature_seconds: np.ndarray
    folds: list[Fold]

    def par10(self, with_features: bool = False) -> np.ndarray:
        """Each run's seconds, or ten time limits if it is late. A selector must first compute the features."""
        seconds = self.seconds + with_features * self.feature_seconds[:, None]
        return np.where(seconds <= self.cutoff, seconds, PENALTY * self.cutoff)

    def normalised_par10(self, scores: ArrayLike) -> float:
        """Of running each instance's top solver: 0 for an oracle, and 1 for each fold's best single solver."""
        alone = self.par10()
        chosen = np.take_along_axis(self.par10(with_features=True), np.argmax(scores, axis=1)[:, None], 1).sum()
        single = sum(alone[test, alone[train].mean(axis=0).argmin()].sum() for train, test in self.folds)
        oracle = alone.min(axis=1).sum()
        return float((chosen - oracle) / (single - oracle))


def _first_repetition(path: Path) -> pd.DataFrame:
    table = read_arff(path.read_text("latin-1"), path, find_labels=False)
    return table[table["repetition"] == 1].drop(columns="repetition").set_index("instance_id")


def scenario(paths: Sequence[Path]) -> Scenario:
    files = {path.stem: path for path in paths}
    (cutoff,) = map(
        float, re.findall(r"algorithm_cutoff_time\s*:\s*([\d.]+)", files["description"].read_text("latin-1"))
    )
    runs = _first_repetition(files["algorithm_runs"])
    runs["seconds"] = runs.iloc[:, 1].where((runs["runstatus"] == "ok") & (runs.iloc[:, 1] <= cutoff), np.inf)
    seconds = runs.pivot(columns="algorithm", values="seconds")
    features = _first_repetition(files["feature_values"]).loc[seconds.index]
    fold = _first_repetition(files["cv"]).loc[seconds.index, "fold"].to_numpy()
    costs = (
        _first_repetition(files["feature_costs"]).loc[seconds.index]
        if "feature_costs" in files
        else seconds.iloc[:, :0]
    )
    return Scenario(
        features.to_numpy(np.float64),
        np.maximum(PENALTY - seconds.to_numpy() / cutoff, 0),
        list(seconds.columns),
        list(features.columns),
        identifiers={"instance_id": list(seconds.index)},
        seconds=seconds.to_numpy(),
        cutoff=cutoff,
        feature_seconds=costs.sum(axis=1).to_numpy(np.float64),
        folds=[(np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in np.unique(fold)],
    )
