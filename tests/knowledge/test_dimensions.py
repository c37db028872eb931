import logging

import numpy as np
import pandas as pd
import pytest

from enumsr import InputError, SymbolicRegressor
from enumsr.expression.dimensions import Dimensions
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import Names
from enumsr.fitting.observations import observe
from enumsr.knowledge.dimensionless import reduction_of
from enumsr.knowledge.units import Units
from tests.reference import tree

# A length, an acceleration and a length, for a time.
PENDULUM = Dimensions(np.array([[1.0, 0], [1, -2], [1, 0]]), np.array([0.0, 1]))


def units_of(*headers, given="auto"):
    symbols = [header.split()[0] for header in headers[:-1]]
    return Units.of(given, Names(headers[:-1], headers[-1]), symbols)


@pytest.mark.parametrize(
    ("formula", "count"),
    [("2.5*sqrt(x/y)", 0), ("sqrt(x/y)*exp(z/x)", 0), ("sqrt(x*y)", 1), ("x*exp(z)", 2)],
)
def test_constants_that_need_dimensions_are_counted(formula, count):
    assert PENDULUM.constants(tree(formula)) == count


def test_a_reduction_is_free_of_units():
    columns = np.random.default_rng(0).uniform(1, 2, (3, 30))
    reduction = reduction_of(PENDULUM, observe(columns, np.sqrt(columns[0] / columns[1])))
    metre, second = 7.0, 3.0
    converted = columns * np.array([[metre], [metre / second**2], [metre]])
    (group,) = reduction.groups
    np.testing.assert_allclose(evaluate(group, converted), evaluate(group, columns))
    factors = [evaluate(reduction.factor, rows) for rows in (converted, columns)]
    np.testing.assert_allclose(factors[0], second * factors[1])


def test_headers_are_read_as_people_write_them():
    names = units_of("T (C)", "rho [kg m-3]", "v (m.s-1)", "n (-)", "U (µV)").names
    assert names == [
        "degree Celsius",
        "kilogram / meter^3",
        "meter / second",
        "dimensionless",
        "microvolt",
    ]
    assert units_of("q (C)", "y (V)", given={"q": "C"}).names[0] == "coulomb"


def test_missing_and_unknown_units(caplog):
    assert units_of("t (s)", "y") is None
    assert units_of("d (km)", "G (dB/km)") is None
    assert units_of("t (s)", "y (m)", given="off") is None
    with caplog.at_level(logging.INFO, "enumsr"):
        assert units_of("t (s)", "y (arb. units)") is None
        assert units_of("t (s)", "y (AU)") is None
    assert "'y (arb. units)' is unknown" in caplog.text
    assert "'y (AU)' is ambiguous" in caplog.text
    for unit in ("furlongz", "m**9**9**9"):
        with pytest.raises(InputError, match="is unknown"):
            units_of("t", "y (m)", given={"t": unit})
    with pytest.raises(InputError, match="'y' has no unit"):
        units_of("t", "y", given={"t": "s"})


def test_each_coefficient_gets_its_unit():
    t = np.linspace(0, 9, 30)
    model = SymbolicRegressor(form="a*exp(-k*t) + b*t**2", units={"t": "min", "y": "mg/l"})
    model.fit(pd.DataFrame({"t": t}), 5 * np.exp(-t) + t**2 / 9)
    assert model.units_ == {"a": "mg/l", "k": "1/min", "b": "mg/(l*min^2)"}


def test_units_decide_where_the_rows_cannot():
    generator = np.random.default_rng(1)
    length, gravity = generator.uniform(0.2, 2, 20), generator.uniform(9.78, 9.83, 20)
    period = 2 * np.pi * np.sqrt(length / gravity) * (1 + generator.normal(0, 0.01, 20))
    table = pd.DataFrame({"L (m)": length, "g (m/s^2)": gravity})
    model = SymbolicRegressor(budget=3000, n_jobs=1).fit(table, pd.Series(period, name="T (s)"))
    on_the_moon = model.predict(pd.DataFrame({"L (m)": [1], "g (m/s^2)": [1.62]}))
    assert on_the_moon == pytest.approx(2 * np.pi / np.sqrt(1.62), rel=0.02)


def test_a_pure_number_counts_as_evidence_only_with_units():
    generator = np.random.default_rng(0)
    t, v, d = generator.uniform(1, 4, (3, 25))
    table = pd.DataFrame({"t (s)": t, "v (m/s)": v, "d (m)": d})
    distance = pd.Series((t * v + d) * generator.normal(1, 0.05, 25), name="s (m)")
    models = [SymbolicRegressor(budget=1000, n_jobs=1, units=units) for units in ("auto", "off")]
    known, unknown = (model.fit(table, distance).result_.chosen for model in models)
    assert known.formula == "t*v + d" and known.description_length < unknown.description_length - 1


def test_a_law_in_one_group_is_found_at_once():
    a, b, c, d = np.random.default_rng(0).uniform(1, 4, (4, 100))
    table = pd.DataFrame({"a (J)": a, "b (K)": b, "c (J/K)": c, "d (m)": d})
    force = pd.Series(a / d / (np.exp(0.3 * a / (b * c)) + 2), name="F (N)")
    assert SymbolicRegressor(budget=2500, n_jobs=1).fit(table, force).result_.chosen.exact
