import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from enumsr import InputError, SymbolicRegressor, load
from enumsr.expression.evaluation import evaluate
from enumsr.knowledge.proofs import derivative, enclosure, verdict
from enumsr.knowledge.requirements import check_consistent, parse_requirements, region_of
from tests.reference import COLUMNS, NAMES, tree, trees

REGION = np.array([[0.0, 1, 1], [4, 2, 2]])


def parsed(*texts):
    return parse_requirements(texts, NAMES, "rate")


def fit(x, y, **settings):
    return SymbolicRegressor(budget=2500, n_jobs=1, **settings).fit(x[:, None], y)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rate ≥ −1.5", (-1.5, np.inf, 0, 0, {})),
        ("drate/dz < 2e-3", (-np.inf, 0.002, 1, 2, {})),
        ("d²y/dx² >= 0", (0, np.inf, 2, 0, {})),
        ("y(x=0, z=1) = 3", (3, 3, 0, 0, {0: 0, 2: 1})),
        ("y(x=-inf) finite", (-np.inf, np.inf, 0, 0, {0: -np.inf})),
    ],
)
def test_requirements_are_read(text, expected):
    (r,) = parsed(text)
    assert (r.low, r.high, r.order, r.column, r.at) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rising", "cannot read"),
        ("dy/dq >= 0", "'q' is none"),
        ("y = 1", "an inequality, or name a place"),
    ],
)
def test_a_bad_requirement_names_its_fault(text, message):
    with pytest.raises(InputError, match=message):
        parsed(text)


@pytest.mark.parametrize(
    "texts",
    [
        ("y >= 1", "y <= 0"),
        ("y(x=0) = 2", "y(x=inf) = 1", "dy/dx >= 0"),
        ("y(x=0) = 0", "y(x=1) = 5", "y(x=2) = 6", "d2y/dx2 >= 0"),
    ],
)
def test_a_contradiction_names_only_those_that_take_part(texts):
    with pytest.raises(InputError, match="contradict") as error:
        check_consistent(parsed("y <= 99", *texts), REGION)
    assert all(text in str(error.value) for text in texts) and "99" not in str(error.value)
    check_consistent(parsed(*texts[1:]), REGION)


def test_the_region_is_wider_than_the_rows_and_takes_no_new_sign():
    columns = np.array([[10.0, 14], [1, 5], [-1, 3], [0, 1]])
    expected = [[8, 0, -3, 0], [16, 7, 5, 9]]
    np.testing.assert_allclose(region_of(columns, {3: (None, 9)}), expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(trees)
def test_an_enclosure_holds_every_value_in_its_box(formula):
    low, high = enclosure(formula, COLUMNS.min(axis=1)[:, None], COLUMNS.max(axis=1)[:, None])
    values = evaluate(formula, COLUMNS)
    margin = 1e-7 * (1 + np.abs(values))
    assert not ((values < low - margin) | (values > high + margin)).any()


@pytest.mark.parametrize(
    "text", ["x**z*exp(-x)", "tanh(x)/sqrt(1 + x*z)", "log(x)*cos(x*y) + asinh(x) + atan(x/3)"]
)
def test_derivatives_match_differences(text):
    points, step = np.array([[0.7, 2], [1.2, 3], [0.4, 3]]), np.array([[1e-6], [0], [0]])
    change = evaluate(tree(text), points + step) - evaluate(tree(text), points - step)
    np.testing.assert_allclose(evaluate(derivative(tree(text), 0), points), change / 2e-6, 1e-6)


@pytest.mark.parametrize(
    ("formula", "requirement", "expected"),
    [
        ("x/(1 + x)", "dy/dx >= 0", "proved"),
        ("x**2 - 2*x + 1.001", "y >= 0", "proved"),
        ("erf(x)", "dy/dx >= 0", "sampled"),
        ("2 - exp(-x)", "y(x=inf) = 2", "sampled"),
        ("1 + (x + 1)**-0.15", "y(x=inf) finite", "sampled"),
        ("log(1 + x)", "y(x=inf) finite", None),
        ("-1/(x - 2.0001)", "dy/dx >= 0", None),
        ("1 - 2*exp(-1e11*(x - 1.23456)**2)", "y >= 0", None),  # between all sample points
        ("sqrt(3 - x)", "y >= 0", None),
    ],
)
def test_verdicts(formula, requirement, expected):
    assert verdict(tree(formula), *parsed(requirement), REGION, 1.0) == expected


def test_a_form_is_fitted_under_its_requirement():
    x = np.linspace(1, 5, 20)
    y = 2 * x - 0.5 + np.random.default_rng(0).normal(0, 0.3, 20)
    model = fit(x, y, form="a + b*x0", require="y(x0=0) >= 0", loss="squared")
    best = lsq_linear(np.c_[np.ones(20), x], y, ([0, -np.inf], np.inf)).x
    found = [model.coefficients_[name]["value"] for name in "ab"]
    np.testing.assert_allclose(found, best, atol=3e-3)
    with pytest.raises(InputError, match=r"breaks 'y\(x0=0\) = 1'"):
        fit(x, y, form="b*x0", require="y(x0=0) = 1")


def test_a_wrong_belief_shows_in_its_cost(tmp_path):
    x = np.linspace(0, 6, 40)
    y = 5 * x * np.exp(-x) + 1 + np.random.default_rng(0).normal(0, 0.05, 40)
    fit(x, y, require=["y >= 0", "dy/dx <= 0"]).save(tmp_path / "model.json")
    right, wrong = load(tmp_path / "model.json").result_.as_json()["requirements"]
    assert right["cost"] < 1 and wrong["cost"] > 20


@settings(max_examples=4)
@given(
    st.sampled_from([np.sqrt, np.log1p, np.tanh, np.square, np.sin]),
    st.sets(st.sampled_from([0, 1, 2]), min_size=1),
    st.integers(0, 99),
)
@pytest.mark.slow
def test_no_chosen_formula_breaks_a_requirement_on_a_million_points(law, orders, seed):
    generator = np.random.default_rng(seed)
    x = generator.uniform(0.2, 3, 25)
    texts = [["y >= 0", "dy/dx >= 0", "d2y/dx2 <= 0"][order] for order in sorted(orders)]
    model = fit(x, law(x) + generator.normal(0, 0.1, 25), require=texts)
    values = model.predict(np.linspace(*model.result_.region["x0"], 1_000_000)[:, None])
    for order in orders:
        signed = np.diff(values, order) * (-1 if order == 2 else 1)
        assert signed.min() >= -1e-13 * np.abs(values).max()


def test_an_equality_fixes_a_coefficient():
    x = np.linspace(1, 5, 20)
    y = np.random.default_rng(0).normal(2 * x, 0.3)
    estimates = fit(x, y, form="a + b*x0", require="y(x=0) = 0").result_.estimates
    assert (estimates.fixed, estimates.undetermined) == (["a"], [])


def test_what_lies_beyond_the_region():
    check_consistent(parsed("y >= 0", "y(x=-10) = -13"), REGION)
    x = np.linspace(1, 5, 20)
    with pytest.raises(InputError, match="must be finite"):
        fit(x, x, form="a*x0", require="y >= 0", bounds={0: (0, np.inf)})
    with pytest.raises(InputError, match="has a singularity"):
        fit(x, (6 - x) ** -2.0, form="a/(c - x0)**2", require="y >= 0")
