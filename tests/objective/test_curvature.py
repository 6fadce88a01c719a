import numpy as np
import pytest

from prompt_opt.objective.curvature import Curvature


@pytest.mark.parametrize("rho", [[2.0], [0.5, 2.0, 7.0]], ids=["one for all", "one a column"])
def test_the_rough_inverse_is_that_of_its_matrix(rho):
    rng = np.random.default_rng(0)
    spread, mean, G = rng.random(5), rng.random(5), rng.normal(size=(5, 3))
    matrix = np.diag(spread) + np.outer(mean, mean)
    columns = zip(np.broadcast_to(rho, 3), G.T, strict=True)
    expected = np.column_stack([np.linalg.solve(3 * np.eye(5) + each * matrix, g) for each, g in columns])
    assert Curvature(spread, mean=mean).solve(G, np.array(rho), 3) == pytest.approx(expected)
