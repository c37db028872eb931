"""The integrator and the smoother, against slow references."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares
from scipy.stats import multivariate_normal

from enumsr import SymbolicODE
from enumsr.dynamics.collocation import linearised_steps
from enumsr.dynamics.fitting import Fitter
from enumsr.dynamics.given import system_of
from enumsr.dynamics.noise import first_path
from enumsr.dynamics.series import Series
from enumsr.dynamics.smoother import Smoother
from enumsr.dynamics.weak_form import WeakForm
from enumsr.fitting.stepwise import best_subsets
from tests.reference import tree

TIMES = np.sort(np.random.default_rng(0).uniform(0, 8, 60))


def solved(values, start=(2.0, 1.0), times=TIMES):
    def rates(_, state):
        return [state[1], -values[0] * np.sin(state[0]) - values[1] * state[1]]

    return solve_ivp(rates, times[[0, -1]], start, t_eval=times, rtol=1e-11, atol=1e-12).y.T


def pendulum(values, times=TIMES, second="-a*sin(x) - b*y"):
    system = system_of({"x": "y", "y": second}, ["x", "y", "t"], 2, ["start"])
    series = Series(times, values, np.empty((len(times), 0)), np.zeros(len(times), int))
    return system._replace(named=np.array([1.5, 0.3])[: len(system.names)]), *first_path(
        series, False
    )


def test_a_step_is_of_fifth_order():
    errors = []
    for count in (21, 41):
        times = np.linspace(0, 8, count)
        system, path, _ = pendulum(exact := solved([1.5, 0.3], times=times), times)
        path = path._replace(nodes=exact / path.scales)
        for _ in range(5):
            path = path._replace(stages=linearised_steps(system, path).stages.reshape(-1, 3, 2))
        errors.append(np.abs(path.stages[:, -1] - path.nodes[1:]).max())
    assert errors[0] / errors[1] == pytest.approx(2**6, rel=0.3)


def test_a_fit_matches_least_squares_on_an_accurate_solver():
    seen = solved([1.5, 0.3]) + np.random.default_rng(1).normal(0, 0.05, (60, 2))
    seen[::7, 0] = np.nan
    model = SymbolicODE(form=["x1", "-a*sin(x0) - b*x1"]).fit(seen, TIMES)
    noise = model.result_.chosen.noise

    def residuals(values):
        return np.nan_to_num((solved(values[:2], values[2:]) - seen) / noise).ravel()

    reference = least_squares(residuals, [1.5, 0.3, 2, 1], diff_step=1e-6)
    errors = np.sqrt(np.diag(np.linalg.inv(reference.jac.T @ reference.jac)))[:2]
    estimates = model.result_.estimates
    np.testing.assert_array_less(np.abs(estimates.values - reference.x[:2]), 0.05 * errors)
    np.testing.assert_allclose(estimates.stderrs, errors, rtol=0.02)


def test_the_smoother_gives_the_likelihood_of_the_dense_model():
    seen = solved([1.5, 0.3])[:12] + np.random.default_rng(1).normal(0, 0.05, (12, 2))
    seen[[0, 5], 1] = np.nan
    system, path, noise = pendulum(seen, TIMES[:12])
    smoother = Smoother(path, steps := linearised_steps(system, path), noise)
    white = smoother.solve(smoother.gaps, smoother.misses).white
    means, factors = [np.zeros(2)], [3 * np.eye(2, 24)]
    typical = path.mesh.lengths.mean()
    for k, length in enumerate(path.mesh.lengths):
        forcing = np.zeros((2, 24))
        spreads = noise.drifts * noise.activity[k] / np.sqrt(typical * length)
        forcing[:, 2 * k + 2 : 2 * k + 4] = steps.ends(steps.by_forcing)[k] * spreads
        means.append(steps.ends(steps.by_start)[k] @ means[-1] + smoother.gaps[k, :, 0])
        factors.append(steps.ends(steps.by_start)[k] @ factors[-1] + forcing)
    is_seen, scales = np.isfinite(seen).ravel(), np.tile(path.scales, 12)
    factor = np.hstack([np.vstack(factors), np.diag(noise.deviations.ravel())]) * scales[:, None]
    mean = (path.nodes + means).ravel() * scales
    dense = multivariate_normal(mean[is_seen], (factor @ factor.T)[is_seen][:, is_seen])
    cost = np.sum(white**2) / 2 + smoother.constant
    assert cost == pytest.approx(-dense.logpdf(seen.ravel()[is_seen]), abs=0.05)


def test_the_weak_form_finds_coefficients_without_a_derivative():
    seen = solved([1.5, 0.3]) + np.random.default_rng(1).normal(0, 0.02, (60, 2))
    fitted, _ = WeakForm(Fitter().point(*pendulum(seen, second="<expr>")), 0).fit(
        tree("2.5*sin(x) + 0.5*y")
    )
    assert sorted(fitted.scalars) == pytest.approx([-1.5, -0.3], abs=0.1)


def test_a_beam_finds_the_subset_that_greedy_selection_misses():
    generator = np.random.default_rng(0)
    candidates = generator.normal(size=(8, 50))
    target = 2 * candidates[1] - 3 * candidates[4]
    candidates[0] = target + generator.normal(size=50)
    kept, factors, loss = min(
        best_subsets(candidates, target, np.ones(8), 2, 4), key=lambda s: s.loss
    )
    assert dict(zip(kept, factors, strict=True)) == pytest.approx({1: 2, 4: -3}) and loss < 1e-20
