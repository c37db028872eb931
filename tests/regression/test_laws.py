"""The catalogue, and its laws in a ranking."""

import numpy as np
import pytest
from scipy import optimize

from enumsr import InputError, SymbolicRegressor, load
from enumsr.forms.catalogue import load_laws
from enumsr.forms.form import Fitted
from enumsr.grammar.loading import load_grammar
from enumsr.regression.searching import Space

X = np.linspace(0.2, 10, 30)


def noisy(law, seed=0, share=0.01):
    return law + share * np.ptp(law) * np.random.default_rng(seed).normal(size=len(law))


def fit(x, y, **options):
    return SymbolicRegressor(budget=1500, n_jobs=1, **options).fit(x.reshape(len(y), -1), y)


def test_the_default_grammar_derives_every_law_and_their_priors_sum_to_one():
    laws, space = load_laws("default"), Space(load_grammar("default"), None)
    assert len(laws) >= 60
    assert sum(np.exp(-law.cost) for law in laws) == pytest.approx(1)
    for law in laws:
        tree = Fitted(law.form, np.linspace(1.1, 1.3, len(law.form.names))).tree
        assert space.holds(tree, np.linspace(2, 3, 8).reshape(2, 4)[: law.inputs]), law.name


def test_a_law_has_the_parameters_and_errors_of_a_least_squares_fit(tmp_path):
    y = noisy(213 * X / (1.7 + X))
    values, covariance = optimize.curve_fit(lambda x, a, b: a * x / (b + x), X, y, (200, 2))
    model = fit(X, y, loss="squared")
    assert model.law_["name"] == "Michaelis\N{EN DASH}Menten"
    for name, value, variance in zip(("Vmax", "Km"), values, np.diag(covariance), strict=True):
        expected = {"value": value, "stderr": np.sqrt(variance)}
        assert model.law_["parameters"][name] == pytest.approx(expected, rel=1e-4)
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").law_ == model.law_


@pytest.mark.parametrize(
    ("name", "x", "law", "parameter", "value"),
    [
        ("Hill", X, 7 * X**3.4 / (4.3**3.4 + X**3.4), "K", 4.3),
        ("Haldane substrate inhibition", X, 9 * X / (0.8 + X + X**2 / 5.3), "Ki", 5.3),
        ("Lennard-Jones", 3.2 + X / 4, (3.4 / (3.2 + X / 4)) ** np.c_[[12, 6]], "sigma", 3.4),
        ("Logistic growth", 2000 + X, 31 / (1 + np.exp(-1.3 * (X - 6))), "x0_", 2006),
        ("Gaussian peak on a baseline", X, 1.3 + 4.4 * np.exp(-((X - 4.2) ** 2)), "mu", 4.2),
    ],
)
def test_laws_are_chosen_and_named(name, x, law, parameter, value):
    found = fit(x, noisy(law[0] - law[1] if law.ndim > 1 else law, share=0.003)).law_
    assert found["name"] == name
    estimate = found["parameters"][parameter]
    assert abs(estimate["value"] - value) < 4 * estimate["stderr"]


def test_an_exact_fit_keeps_its_constants_and_gets_a_name():
    model = fit(X, 2 * X + 1)
    assert (model.formula_, model.law_["name"], model.rivals_) == ("2*x0 + 1", "Straight line", [])


def test_a_law_takes_its_columns_in_either_order():
    inhibitor, substrate = np.random.default_rng(0).uniform(0.1, 6, (2, 50))
    y = noisy(8.3 * substrate / (1.2 * (1 + inhibitor / 2.1) + substrate), share=0.003)
    law = fit(np.c_[inhibitor, substrate], y).law_
    assert law["form"] == "Vmax*x1/(Km*(1 + x0/Ki) + x1)"


def test_laws_keep_to_the_grammar_and_the_size():
    y = noisy(5.3 * np.exp(-0.4 * X) + 1.2)
    assert all("exp" not in row.formula for row in fit(X, y, grammar="rational").result_.formulas)
    assert all(row.size <= 6 for row in fit(X, y, max_size=6).result_.formulas)
    assert fit(X, y, laws="off").law_ is None


def test_a_peak_beyond_the_rows_is_not_named():
    ranking = fit(X, noisy(np.exp(-((X - 14) ** 2) / 50), share=0.001)).ranking_
    assert not any(row.law and row.law.name == "Gaussian peak" for row in ranking)


def test_a_catalogue_of_your_own(tmp_path):
    path = tmp_path / "laws.toml"
    path.write_text('[mine]\n"Tóth" = { form = "qm*K*x/(1 + (K*x)**t)**(1/t)" }', encoding="utf-8")
    y = noisy(4.4 * 0.9 * X / (1 + (0.9 * X) ** 2.7) ** (1 / 2.7), share=0.001)
    assert fit(X, y, laws=path).law_["parameters"]["t"]["value"] == pytest.approx(2.7, rel=0.02)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[a]\nb = 3", "in 'b'"),
        ('[a]\nb = { form = "k*" }', "in 'b'"),
        ('[a]\nb = { form = "k" }', "needs the input x"),
        ('[a]\nb = { form = "k*x", signed = ["q"] }', "'q' is no parameter"),
        ("[a", "cannot be used"),
    ],
)
def test_a_bad_catalogue_is_refused_by_its_cause(tmp_path, text, message):
    (tmp_path / "laws.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_laws(tmp_path / "laws.toml")
