import numpy as np
import pytest
from scipy import stats

from enumsr.selection.uncertainty import Coefficients, digits_allowed


def test_errors_and_correlations_follow_from_the_covariance_factor():
    factor = np.array([[3.0, 4.0], [0.0, 2.0], [1.0, 0.0]])
    values = {"a": 10.0, "b": 1.0, "c": 7.0}
    coefficients = Coefficients.of("a + b + c", values, factor, [True, True, False], 5)
    assert coefficients.stderrs == [5, 2, None]
    assert coefficients.correlations[0] == [1, 0.8, None]
    assert coefficients.undetermined == ["b", "c"]
    assert coefficients.intervals(0.9)["a"] == pytest.approx(stats.t.interval(0.9, 5, 10, 5))


def test_digits_end_at_the_error_unless_rounding_spoils_the_fit():
    values, errors = [1.23456, -123.456], [0.02, 0.5]
    assert digits_allowed(values, errors, lambda _: True) == {1.23456: 4, 123.456: 4}
    assert digits_allowed(values, errors, lambda digits: digits[1.23456] > 5)[123.456] == 6
