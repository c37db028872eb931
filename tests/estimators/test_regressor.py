import numpy as np
import pandas as pd
import pytest
import sympy
from sklearn.utils.estimator_checks import parametrize_with_checks

from enumsr import InputError, SymbolicRegressor
from tests.reference import text_values


@parametrize_with_checks([SymbolicRegressor(budget=100, top=1, laws="off")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def frame():
    values = np.random.default_rng(0).uniform(1, 3, (60, 3))
    return pd.DataFrame(values, columns=["T (K)", "E", "lambda"])


@pytest.fixture(scope="module")
def model(frame):
    return SymbolicRegressor().fit(frame, 2.5 * frame["T (K)"] * frame["E"] ** 2 / frame["lambda"])


def test_columns_name_the_variables(model):
    assert model.formula_ == "2.5*T*E**2/lambda_"
    assert model.result_.variables == {"T": "T (K)", "E": "E", "lambda_": "lambda"}
    T, E, wavelength = sympy.symbols("T E lambda_")
    assert model.sympy() == 5 * T * E**2 / (2 * wavelength)
    assert "E^{2}" in model.latex()


def test_reordered_columns_match_by_name(model, frame):
    shuffled = frame[["lambda", "T (K)", "E"]].assign(note="text")
    np.testing.assert_array_equal(model.predict(shuffled), model.predict(frame))
    with pytest.raises(ValueError, match="lambda"):
        model.predict(frame[["T (K)", "E"]])


def test_numbered_columns_match_by_label(frame):
    numbered = frame.set_axis([450, 520, 600], axis=1)
    model = SymbolicRegressor().fit(numbered, numbered[450] / numbered[600])
    np.testing.assert_array_equal(model.predict(numbered[[600, 450, 520]]), model.predict(numbered))


def test_takes_lists_integers_and_series():
    assert (
        SymbolicRegressor().fit([[k] for k in range(9)], [k * k for k in range(9)]).formula_
        == "x0**2"
    )
    series = pd.Series(range(1, 10), name="n")
    assert SymbolicRegressor().fit(series, 3 * series).formula_ == "3*n"


def test_the_printed_formulas_have_the_reported_errors(frame):
    y = np.sin(frame["E"] * frame["T (K)"]) + np.random.default_rng(1).normal(0, 0.1, 60)
    model = SymbolicRegressor(budget=3000, n_jobs=1).fit(frame, y)
    symbols, columns = list(model.result_.variables), frame.to_numpy().T
    np.testing.assert_allclose(text_values(model.formula_, symbols, columns), model.predict(frame))
    for row in model.front_ + model.ranking_:
        for text, tolerance in ((row.formula, 1e-9), (row.rounded, 0.05)):
            rmse = np.sqrt(np.mean((text_values(text, symbols, columns) - y) ** 2))
            assert rmse == pytest.approx(row.rmse, rel=tolerance)
    sizes, errors = zip(*[(row.size, row.rmse) for row in model.front_], strict=True)
    assert np.all(np.diff(sizes) > 0)
    assert np.all(np.diff(errors) < 0)
    assert model.formula_ in [row.formula for row in model.front_]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budget": 0}, "budget"),
        ({"time_limit": float("nan")}, "time limit"),
        ({"n_jobs": 0}, "jobs"),
        ({"loss": "cubic"}, "unknown loss"),
        ({"exhaustive": True}, "maximum size"),
        ({"grammar": "classic", "max_size": 3}, "shortest formula has 5"),
    ],
)
def test_bad_settings_name_the_cause(settings, message):
    with pytest.raises(InputError, match=message):
        SymbolicRegressor(**settings).fit([[1], [2], [3]], [1, 2, 4])


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_long_prediction_is_the_formula_on_every_row(n_jobs):
    x = np.random.default_rng(0).uniform(1, 2, (500_001, 1))
    model = SymbolicRegressor(form="a/x0", n_jobs=n_jobs).fit(x[:9], 3 / x[:9, 0])
    np.testing.assert_allclose(model.predict(x), 3 / x[:, 0], rtol=1e-12)
