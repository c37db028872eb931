import numpy as np
import pytest

from enumsr import SymbolicRegressor
from enumsr.expression.naming import Names, symbols_for
from enumsr.fitting.observations import observe
from enumsr.regression.discovery import discover
from enumsr.regression.options import Options
from tests.reference import NAMES, text_values


def draw(law, low=0.5, high=4.0, rows=200, variables=None):
    generator = np.random.default_rng(7)
    variables = variables or 1 + max(
        at for at, name in enumerate(NAMES) if name in law.replace("exp", "")
    )
    columns = generator.uniform(low, high, (rows, variables)).T
    return columns, text_values(law, NAMES, [*columns, *columns[:1], *columns[:1]][:3]), generator


def fit(columns, target, weights=None, sigma=None, **options):
    names = NAMES[: len(columns)] + [f"v{at}" for at in range(len(NAMES), len(columns))]
    options = Options(**{"budget": 6000, "n_jobs": 1, **options})
    return discover(observe(columns, target, weights, sigma), Names(names), options)


@pytest.mark.parametrize(
    ("law", "low", "high"),
    [
        ("1.5*x**3", -6, 4),
        ("z**2 + 3*x*y/(y + 2)", 0.5, 4),
        ("6.674e-11*x/y**2", (1e29, 1e10), (1e32, 1e12)),
        ("x*cos(y)", 0.5, 4),
        ("x/(4*pi*y**2)", 0.5, 4),
        ("sin(2*pi*x)", 0, 3),
        ("x**(1/3)", 0, 4),
        ("x**y", 0.2, 2),
        ("sqrt(x*y/z)", 0.5, 4),
        ("sqrt(x**2 + y**2)", -3, 3),
        ("0.731*x**0.347", 0.5, 4),
        ("x*(y + z)", 0.5, 4),
        ("x/(exp(y/z) - 1)", 0.5, 4),
        ("exp(-(x - 2)**2)", 0, 5),
        ("asin(x*y)", 0, 1),
        ("z*log(x/y)", 0.5, 4),
    ],
)
def test_an_exact_law_comes_back_as_it_was_written(law, low, high):
    columns, target, _ = draw(law, low, high)
    result = fit(columns, target, budget=30_000)
    assert (result.chosen.exact, result.stop_reason) == (True, "exact")
    assert sorted(result.chosen.formula.split(" + ")) == sorted(law.split(" + "))


def test_a_logistic_surface_is_exact_far_outside_the_data():
    law = "1/(1 + exp(0.5 - 1.2*x + 0.7*y))"
    columns, target, _ = draw(law, -3, 3)
    result = fit(columns, target, budget=30_000)
    expected = text_values(law, NAMES[:2], 4 * columns)
    np.testing.assert_allclose(result.predict(4 * columns), expected, rtol=1e-9, atol=1e-12)


def test_the_classic_grammars_zero_intercept_and_phase_are_left_out():
    columns, target, _ = draw("2*x*sin(3*y)")
    assert fit(columns, target, grammar="classic", budget=30_000).chosen.formula == "2*x*sin(3*y)"


def test_few_noisy_rows_give_a_product_of_powers():
    columns, target, generator = draw("2.2*x**0.35/sqrt(y)", 0.5, 10, rows=19)
    result = fit(columns, target * generator.normal(1, 0.03, 19))
    design = np.vstack([np.log(columns), np.ones(19)]).T
    exponents, misfit, *_ = np.linalg.lstsq(design, np.log(result.predict(columns)))
    assert misfit < 1e-20
    assert exponents[:2] == pytest.approx([0.35, -0.5], abs=0.04)


def test_a_bent_power_law_is_found_under_noise():
    columns, target, generator = draw("x/(y**2 + 1)", 1, 4, rows=300)
    result = fit(columns, target + generator.normal(0, 0.03, 300))
    far = np.array([[1.0, 1.0], [0.0, 20.0]])
    np.testing.assert_allclose(result.predict(far), [1, 1 / 401], rtol=0.1)


@pytest.mark.parametrize("rows", [25, 400])
def test_pure_noise_gives_a_constant(rows):
    columns, _, generator = draw("x*y*z", rows=rows)
    assert fit(columns, generator.normal(5, 1, rows)).chosen.size == 1


def test_noise_that_only_varies_in_size_gives_a_constant():
    columns, _, generator = draw("x", rows=400)
    assert fit(columns, columns[0] ** 2 * generator.normal(0, 1, 400)).chosen.r2 < 0.05


@pytest.mark.parametrize("loss", ["squared", "relative"])
def test_the_kind_of_noise_is_found(loss):
    columns, target, generator = draw("1.37*x**3")
    spread = 0.05 * target if loss == "relative" else 0.5
    result = fit(columns, target + spread * generator.normal(size=200))
    assert (result.loss, result.chosen.exact, result.chosen.structure) == (loss, False, [])
    assert result.chosen.formula.endswith("*x**3")


def test_structure_left_in_the_residual_is_reported():
    columns, target, _ = draw("x + 0.3*sin(5*y)")
    assert fit(columns, target, max_size=3).chosen.structure == ["y"]


def test_a_constant_that_the_data_exclude_is_not_snapped():
    columns, target, generator = draw("2.01*x")
    result = fit(columns, target + generator.normal(0, 0.01, 200))
    assert result.coefficients["c0"]["value"] == pytest.approx(2.01, abs=0.002)


def test_error_bars_give_the_textbook_weighted_line():
    columns, target, generator = draw("1.37*x + 4.61", rows=60)
    sigma = generator.uniform(0.05, 1, 60)
    target = target + sigma * generator.normal(size=60)
    values, covariance = np.polyfit(columns[0], target, 1, w=1 / sigma, cov="unscaled")
    found = fit(columns, target, sigma=sigma).coefficients.values()
    assert [own["value"] for own in found] == pytest.approx(values)
    assert [own["stderr"] for own in found] == pytest.approx(np.sqrt(np.diag(covariance)))


def test_counts_stand_for_repeated_rows_in_any_order():
    columns, target, generator = draw("1.37*x*exp(-y)", rows=40)
    target, counts = target + generator.normal(0, 0.02, 40), generator.integers(0, 4, 40)
    rows = generator.permutation(np.repeat(np.arange(40), counts))
    repeated, weighted = fit(columns[:, rows], target[rows]), fit(columns, target, 1.0 * counts)
    assert repeated.as_json()["front"] == weighted.as_json()["front"]


@pytest.mark.parametrize(
    ("scales", "noise"),
    [((1e30, 1, 1), 0), ((1, 1e-30, 1), 0), ((1, 1, 1e30), 0), ((1e-30, 1e30, 1e-30), 0.02)],
)
@pytest.mark.slow
def test_units_do_not_change_the_predictions(scales, noise):
    columns, target, generator = draw("1.37*x**2*exp(-0.61*y) + 0.83*x/(y + 1.29)")
    target = target + noise * generator.normal(size=200)
    scaled = columns * np.array(scales[:2])[:, None]
    plain, other = (
        fit(columns, target, budget=20_000),
        fit(scaled, scales[2] * target, budget=20_000),
    )
    np.testing.assert_allclose(other.predict(scaled) / scales[2], plain.predict(columns), rtol=1e-5)


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.slow
def test_most_of_a_hundred_columns_are_ignored(noise):
    columns, target, generator = draw("x*y + 3*sin(2*z)", rows=500, variables=100)
    result = fit(columns, target + noise * generator.normal(size=500), budget=40_000)
    assert "v" not in result.chosen.formula
    np.testing.assert_allclose(result.predict(columns), target, atol=1e-9 + noise)


def test_an_outlier_does_not_buy_a_pole():
    x = np.linspace(1, 5, 40)
    target = 1.37 * x + np.random.default_rng(0).normal(0, 0.05, 40)
    target[17] += 2
    result = fit(x[None], target, grammar="rational")
    dense = np.linspace(1, 5, 100_001)[None]
    assert np.abs(result.predict(dense)).max() < 12


def test_a_pole_that_the_rows_show_is_kept():
    columns, target, generator = draw("1/(x - 2.13)", rows=100)
    result = fit(columns, target + generator.normal(0, 0.02, 100))
    assert abs(result.predict(np.array([[2.131]]))[0]) > 300


@pytest.mark.parametrize(
    ("law", "x", "noise"),
    [
        ("9.7*x/(x - 9.7)", [2, 4, 6, 8, 12, 14, 16, 20, 25, 30, 40], 0.03),
        ("3/x", [*np.linspace(-5, -1, 15), *np.linspace(1, 5, 15)], 0.02),
        ("(1 - cos(x))/x", np.linspace(-10, 10, 40), 0.005),
    ],
)
@pytest.mark.slow
def test_a_pole_in_a_gap_or_a_removable_one_is_kept(law, x, noise):
    columns = np.array([x], float)
    target = text_values(law, ["x"], columns) + np.random.default_rng(0).normal(0, noise, len(x))
    result = fit(columns, target, budget=10_000)
    between = columns[:, 1:4] + 0.1
    np.testing.assert_allclose(result.predict(between), text_values(law, ["x"], between), atol=0.1)
    assert "/x" in result.chosen.formula or "/(x" in result.chosen.formula


@pytest.mark.parametrize(
    "target", [[1.2, 1.9, 3.1, 4.8], [0] * 9 + [1], [5] * 7 + [6], [2.0, 3.4, 4.7, 6.0, 7.4]]
)
def test_a_few_digits_do_not_make_an_exact_law(target):
    result = fit(np.arange(1.0, len(target) + 1)[None], np.array(target, float))
    assert not result.chosen.exact
    assert result.chosen.size <= 8


@pytest.mark.parametrize(("law", "rows"), [("2*x + 1", 4), ("x**2", 3), ("x**3 + x", 6)])
def test_a_small_table_of_whole_numbers_is_still_exact(law, rows):
    columns = np.arange(1.0, rows + 1)[None]
    assert fit(columns, text_values(law, ["x"], columns)).chosen.formula == law


def test_rounding_is_not_fitted_as_signal():
    x = np.arange(1, 201) / 20
    result = fit(x[None], np.round(x / 4.7, 1))
    assert (result.chosen.size, result.chosen.matches_digits) == (3, True)


def test_a_faint_drift_on_a_large_value_is_seen():
    x = np.linspace(1, 10, 30)
    result = fit(x[None], 9192631770 + 0.003 * x)
    assert np.diff(result.predict(np.array([[0.0, 1000]])))[0] == pytest.approx(3, rel=1e-3)


@pytest.mark.parametrize("given", [{"weights": 100.0}, {"sigma": 0.01}])
def test_overstated_precision_does_not_buy_a_fit_to_the_noise(given):
    columns, target, generator = draw("2.2*x + 1.3", 1, 10, rows=40)
    settings = {name: np.full(40, value) for name, value in given.items()}
    result = fit(columns, target + generator.normal(0, 0.5, 40), **settings)
    assert result.chosen.size <= 5
    assert result.chosen.chi2 is None or result.chosen.chi2.p_value < 1e-9


def test_structure_across_columns_is_reported():
    columns, target, _ = draw("x + y + 0.3*sin(4*x)*sin(4*y)", rows=400)
    assert fit(columns, target, max_size=7).chosen.structure


def test_symbols_are_distinct_identifiers():
    columns = ["T (K)", "T", "T (C)", "lambda", "pi", "sin", "E", "2nd", "%", "µ", "x8"]
    expected = ["T_K", "T", "T_C", "lambda_", "pi_", "sin_", "E", "x7", "x8_0", "μ", "x8"]
    assert symbols_for(columns) == expected


@pytest.mark.slow
def test_a_long_table_is_ranked_on_all_its_rows_though_one_holds_a_zero():
    generator = np.random.default_rng(0)
    x = np.r_[0.0, -1.0, generator.uniform(0.5, 4, 40_000)]
    y = 2 * np.log(x.clip(0.4)) + generator.normal(0, 0.01, len(x))
    model = SymbolicRegressor(budget=12_000, loss="squared").fit(x[:, None], y)
    rmse = np.sqrt(np.mean((model.predict(x[:, None]) - y) ** 2))
    assert model.result_.chosen.rmse == pytest.approx(rmse, rel=1e-9)
    assert rmse < 0.04


@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_rows_are_sorted_by_the_target_and_then_by_each_column(decimals):
    table = np.random.default_rng(0).normal(size=(4, 500)).round(decimals)
    rows = observe(table[:-1], table[-1])
    expected, copies = np.unique(table[::-1] + 0.0, axis=1, return_counts=True)
    assert np.array_equal([*rows.columns, rows.target], expected[::-1])
    assert np.array_equal(rows.copies, copies)
