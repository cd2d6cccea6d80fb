import numpy as np

from roadvggt.core.least_squares import fit_robustly


def test_a_line_is_found_though_a_third_of_its_points_are_far_off():
    x = np.arange(30.0)
    y = 2 * x + 1
    y[::3] += 40
    design = np.c_[x, np.ones_like(x)]

    def solve(weights):
        weighted = design.T * weights
        return np.linalg.solve(weighted @ design, weighted @ y)

    fit = fit_robustly(solve, lambda line: y - design @ line, y, tolerances=(100, 10, 1, 0.1, 0.1))
    np.testing.assert_allclose(fit.solution, (2, 1), atol=1e-3)
    np.testing.assert_allclose(fit.errors[::3], 40, atol=1e-3)
    assert fit.weights[::3].max() < 1e-4
