import numpy as np
import pytest

from enumsr.expression.editing import with_scalars
from enumsr.expression.evaluation import evaluate
from enumsr.fitting.screening import Candidates, Screen, on_grid
from tests.reference import COLUMNS, tree


def test_screening_matches_a_least_squares_fit_of_each_candidate():
    generator = np.random.default_rng(0)
    jacobian, values = generator.normal(size=(4, 30)), generator.normal(size=(12, 30))
    jacobian[3] = jacobian[0] + jacobian[1]
    multipliers, residuals = generator.normal(size=(2, 3, 30))
    adjusts = np.array([[1, 1, 1, 1], [1, 0, 1, 0], [0, 0, 0, 0]], bool)
    ends = np.array([0, 1, 5, 12])
    candidates = Candidates.of(values.copy(), ends)
    screen = Screen(jacobian, adjusts, multipliers, residuals)
    losses, winners, amplitudes = screen.best(candidates, 3)
    for probe, group in np.ndindex(3, 3):
        fits = {}
        for at in range(ends[group], ends[group + 1]):
            design = np.vstack([jacobian[adjusts[probe]], multipliers[probe] * values[at]]).T
            solution = np.linalg.lstsq(design, residuals[probe])[0]
            fits[at] = np.sum((design @ solution - residuals[probe]) ** 2), solution[-1]
        winner = min(fits, key=fits.get)
        assert winners[probe, group] == winner
        amplitude = screen.amplitude(amplitudes[probe, group], probe, candidates, winner)
        assert (losses[probe, group], amplitude) == pytest.approx(fits[winner])


def test_grid_columns_are_the_formulas_at_the_stored_scalars():
    shapes = [tree(text) for text in ("sin(c*x + c)", "log(-1 - x*x)", "1/(c*exp(c*x) + c)")]
    grid = on_grid(shapes, COLUMNS[:1].copy(), 40, 1)
    assert grid.formulas.tolist() == [0, 2]
    ends = grid.candidates.group_ends
    for group, formula in enumerate(grid.formulas):
        for at in range(ends[group], ends[group + 1]):
            expected = evaluate(with_scalars(shapes[formula], grid.scalars[at]), COLUMNS)
            found = grid.candidates.values[at] * grid.candidates.lengths[at]
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def test_squared_norms_of_a_table_that_takes_several_blocks():
    values, multipliers = np.split(np.random.default_rng(0).normal(size=(903, 100)), [900])
    candidates = Candidates.of(values, np.empty(0, int))
    expected = np.sum((multipliers[:, None] * candidates.values) ** 2, axis=2)
    np.testing.assert_allclose(candidates.squared_norms(multipliers), expected)
