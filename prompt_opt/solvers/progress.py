"""A solve's progress on a terminal."""

import time

import numpy as np
from tqdm import tqdm

from prompt_opt.common.processes import shows_progress

QUIET_SECONDS = 2


class Progress:
    """The iterations so far and the last certified gap. The line is made late, since most solves are short."""

    def __init__(self, lam: float, tol: float) -> None:
        self.title, self.tol, self.began = f"lam {lam:g}", tol, time.perf_counter()
        self.line: tqdm | None = None

    def show(self, solver: str, n_iter: int, gap: float) -> None:
        if time.perf_counter() - self.began < QUIET_SECONDS or not shows_progress():
            return
        if self.line is None:
            self.line = tqdm(leave=False, disable=None, bar_format="{desc}")
        reached = f"gap {gap:.1e}" if np.isfinite(gap) else "no gap yet"
        elapsed = tqdm.format_interval(time.perf_counter() - self.began)
        self.line.set_description_str(
            f"{self.title}: {solver}, iteration {n_iter}, {reached}, aiming at {self.tol:g} [{elapsed}]", refresh=False
        )
        self.line.update()

    def close(self) -> None:
        if self.line is not None:
            self.line.close()
