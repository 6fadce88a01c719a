"""Multi-label least squares with a shared subspace (Ji, Tang, Yu and Ye, 2008)."""

import numpy as np
from scipy import linalg

from prompt_opt.baselines.base import Baseline
from prompt_opt.common.checks import check_count, check_positive
from prompt_opt.common.matrices import side_by_side
from prompt_opt.common.types import Matrix, Seed
from prompt_opt.objective.spectrum import Spectrum


class MLLS(Baseline):
    """min ‖XU − Y‖²/n + alpha‖U − ΘᵀV‖² + beta‖U‖² with ΘΘᵀ = I, for Y in ±1 and X with a constant feature.

    With M = XᵀX/n + (alpha + beta)I, Θ spans the top `n_components` (by default q − 1) eigenvectors of
    S₁⁻¹S₂, where S₁ = I − alpha·M⁻¹ and S₂ = M⁻¹XᵀYYᵀXM⁻¹. In X's singular basis M and S₁ are diagonal,
    so those come from one small SVD. The solution is closed-form: there is no base learner, and
    `random_state` changes nothing.

    Parameters
    ----------
    alpha, beta : float
        The weights of the two penalties.
    n_components : int, optional
        The size of the shared subspace.
    random_state
        Unused.

    Attributes
    ----------
    coef_, intercept_ : ndarray

    Examples
    --------
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> MLLS().fit(data.X, data.Y).decision_function(data.X).shape
    (60, 10)
    """

    def __init__(
        self, alpha: float = 0.01, beta: float = 0.001, n_components: int | None = None, *, random_state: Seed = None
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.n_components = n_components
        self.random_state = random_state

    def _fit(self, X: Matrix, relevant: np.ndarray, grades: np.ndarray) -> None:
        n, q = relevant.shape
        alpha = self.alpha and check_positive("alpha", self.alpha)
        beta = check_positive("beta", self.beta)
        rank = q - 1 if self.n_components is None else check_count("n_components", self.n_components, 0)
        spectrum = Spectrum(side_by_side(X, np.ones((n, 1))))
        singular = np.sqrt(spectrum.eigenvalues)[:, None]
        M = singular**2 / n + alpha + beta
        correlation = singular * (spectrum.basis.T @ (2.0 * relevant - 1)) / n
        whitening = (1 - alpha / M) ** -0.5
        directions = linalg.svd(whitening * correlation / M, full_matrices=False)[0][:, :rank]
        theta = np.linalg.qr(whitening * directions)[0]
        # U = (M − alpha·ΘᵀΘ)⁻¹ XᵀY/n, by Woodbury's identity.
        inner = np.eye(theta.shape[1]) - alpha * theta.T @ (theta / M)
        U = (correlation + alpha * theta @ np.linalg.solve(inner, theta.T @ (correlation / M))) / M
        weights = spectrum.weights(singular * U)
        self.coef_ = weights[:-1].T
        self.intercept_ = weights[-1]

    def _scores(self, X: Matrix) -> np.ndarray:
        return X @ self.coef_.T + self.intercept_
