"""RankSVM (Elisseeff and Weston, 2002)."""

import numpy as np
from sklearn.linear_model import LinearRegression

from prompt_opt.baselines.base import constant_scores
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import Seed
from prompt_opt.models.margin import MarginRanker
from prompt_opt.models.representations import Formulation
from prompt_opt.objective import LinearPredictor, Problem
from prompt_opt.targets.instances import Instances


def best_cuts(outputs: np.ndarray, grades: np.ndarray) -> np.ndarray:
    """For each row, the middle of the gap between outputs that misclassifies fewest labels."""
    order = np.argsort(outputs, axis=1)
    levels = np.take_along_axis(outputs, order, axis=1)
    gain = np.take_along_axis((grades > 0).astype(int) - (grades == 0), order, axis=1)
    errors = np.pad(gain.cumsum(axis=1), ((0, 0), (1, 0)))
    reach = 0.2 * (outputs.std() or 1.0)  # the width of the gaps beyond the ends
    edges = np.column_stack([levels[:, 0] - reach, levels, levels[:, -1] + reach])
    widths = np.diff(edges, axis=1)
    best = np.lexsort((-widths, errors, widths == 0), axis=1)[:, 0]
    rows = np.arange(len(outputs))
    return edges[rows, best] + widths[rows, best] / 2


class RankSVM(MarginRanker):
    """min ½‖w‖² + C Σᵢ Σ max(0, 1 − fₐ(xᵢ) + f_b(xᵢ)) / (|Rᵢ||R̄ᵢ|) over relevant a and irrelevant b.

    That is Eq. 3 with its first term alone. The threshold is then a least-squares fit, from the q outputs,
    of each training row's best cut.

    Parameters
    ----------
    C : float
        The weight of the loss.
    solver, tol, max_iter, n_jobs, random_state
        As in `PROMPT`.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        Of the scores, with the threshold subtracted.
    objective_, lower_bound_, gap_, converged_ : float or bool
        The certificate, as in `Solution`.

    Examples
    --------
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> RankSVM(C=0.1).fit(data.X, data.Y).decision_function(data.X).shape
    (60, 10)
    """

    path_parameter = "C"

    def __init__(
        self,
        C: float = 1.0,
        *,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.C = C
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def build_problem(self, data: Partitions[Instances], seed: int) -> Formulation:
        X, grades, weights = data.only.X, data.only.grades, data.only.weights
        problem = Problem.from_data(X, grades, term_weights=(1, 0, 0, 0), sample_weight=weights)
        constant = constant_scores(grades.values)

        def predictor(w: np.ndarray) -> LinearPredictor:
            W = w.reshape(grades.shape[1] + 1, -1)[:-1]
            W = W - W.mean(axis=0)  # true at the optimum; left inexact, the regression would fit the residue
            outputs = X @ W[:, :-1].T + W[:, -1]
            cut = LinearRegression().fit(outputs, best_cuts(outputs, grades.values), weights)
            W = (W - cut.coef_ @ W) * (constant == 0)[:, None]
            return LinearPredictor(W[:, :-1], np.where(constant, constant, W[:, -1] - cut.intercept_))

        return problem, predictor
