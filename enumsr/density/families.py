"""Naming the well-known family that a density belongs to."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import least_squares

from enumsr.density.integration.rule import MEDIUM, ROUGH
from enumsr.density.model import Factor
from enumsr.density.sample import standardised
from enumsr.expression.canonical import factors, terms
from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import log_evaluate
from enumsr.expression.operators import ADD
from enumsr.expression.tree import Node

_EXACT, _NEARLY = 1e-12, 1e-4  # the variance of the log ratio to the family's member


class _Family(NamedTuple):
    name: str
    distribution: Any
    shapes: dict[str, float]  # with starting values
    place: tuple[str, str] | None = None  # names of location and scale, unless it starts at an edge


_SHIFTED_PARAMETERS = ("mean", "location", "from")
_CENTRED = ("location", "scale")
# Simpler ones first, since later ones contain them.
_FAMILIES = (
    _Family("normal", stats.norm, {}, ("mean", "sd")),
    _Family("exponential", stats.expon, {}),
    _Family("Laplace", stats.laplace, {}, _CENTRED),
    _Family("Cauchy", stats.cauchy, {}, _CENTRED),
    _Family("logistic", stats.logistic, {}, _CENTRED),
    _Family("Gumbel", stats.gumbel_r, {}, _CENTRED),
    _Family("Rayleigh", stats.rayleigh, {}),
    _Family("Maxwell", stats.maxwell, {}),
    _Family("gamma", stats.gamma, {"shape": 2.0}),
    _Family("log-normal", stats.lognorm, {"sigma": 1.0}),
    _Family("Weibull", stats.weibull_min, {"shape": 1.5}),
    _Family("inverse gamma", stats.invgamma, {"shape": 2.0}),
    _Family("Lomax", stats.lomax, {"shape": 2.0}),
    _Family("beta", stats.beta, {"a": 2.0, "b": 2.0}),
    _Family("Student's t", stats.t, {"degrees of freedom": 4.0}, _CENTRED),
)


def _nearest_member(
    family: _Family, x: np.ndarray, logs: np.ndarray, low: float, high: float
) -> tuple[float, dict[str, float]]:
    """Return how far the family's nearest member is from these log densities, and its values."""
    middle, spread = float(np.median(x)), float(np.subtract(*np.quantile(x, [0.84, 0.16])) / 2)
    bounded = family.distribution is stats.beta
    if not family.place and not np.isfinite([low, high] if bounded else low).all():
        return np.inf, {}

    def parameters(free: np.ndarray) -> tuple[list[float], float, float]:
        shapes = (np.array(list(family.shapes.values())) * np.exp(free[2:])).tolist()
        location = middle + spread * free[0] if family.place else low
        return shapes, location, high - low if bounded else spread * np.exp(free[1])

    def misfit(free: np.ndarray) -> np.ndarray:
        shapes, location, scale = parameters(free)
        ratio = logs - family.distribution.logpdf(x, *shapes, loc=location, scale=scale)
        return np.asarray(np.nan_to_num(ratio - ratio.mean(), nan=1e3).clip(-1e3, 1e3))

    best = least_squares(misfit, np.zeros(2 + len(family.shapes)), method="lm", max_nfev=120)
    shapes, location, scale = parameters(best.x)
    names = family.place or ("from", "width" if bounded else "scale")
    values = zip([*family.shapes, *names], [*shapes, location, scale], strict=True)
    return float(np.mean(best.fun**2)), dict(values)


def _name_on_line(factor: Factor, term: Node, rows: float) -> str:
    """Return the simplest family that matches the term at 60 of its quantiles, or ""."""
    rule = factor.sampler.rule(MEDIUM)
    rule = rule.take(factor.support.contains(rule.nodes))
    log_masses = np.nan_to_num(log_evaluate(term, rule.nodes) + rule.log_weights, nan=-np.inf)
    masses = np.exp(log_masses - log_masses.max()).cumsum()
    x = rule.nodes[:, np.searchsorted(masses, masses[-1] * np.linspace(0.002, 0.998, 60))]
    logs, x, origin = log_evaluate(term, x), x[0], factor.origin[0]
    low, high = factor.support.low[0], factor.support.high[0]
    if not np.isfinite(logs).all() or np.ptp(x) == 0:
        return ""
    if low > 0 and not origin and np.polyfit(np.log(x), logs, 1, full=True)[1].sum() < _EXACT:
        shape = -1 - np.polyfit(np.log(x), logs, 1)[0]
        return f"Pareto (shape {shape:.4g}, from {low:.4g})" if shape > 0 else "power law"
    members = [(family.name, *_nearest_member(family, x, logs, low, high)) for family in _FAMILIES]
    for prefix, limit in (("", _EXACT), ("within its errors, ", min(_NEARLY, 6 / rows))):
        for name, distance, values in members:
            if distance < limit:
                listed = ", ".join(
                    f"{key} {float(f'{value:.4g}') + origin:.15g}"
                    if origin and key in _SHIFTED_PARAMETERS
                    else f"{key} {value + 0.0:.4g}"
                    for key, value in values.items()
                )
                return f"{prefix}{name} ({listed})"
    return ""


def _name_in_space(factor: Factor, term: Node) -> str:
    """Return "multivariate normal" if the term's logarithm is a concave quadratic, or ""."""
    nodes = factor.sampler.rule(ROUGH).nodes
    nodes = nodes[:, factor.support.contains(nodes)][:, :500]
    scaled = [np.ones(nodes.shape[1]), *standardised(nodes)]
    design = np.array([a * b for a, b in itertools.combinations_with_replacement(scaled, 2)]).T
    logs = log_evaluate(term, nodes)
    if not np.isfinite(logs).all():
        return ""
    solution = np.linalg.lstsq(design, logs)[0]
    form = np.zeros((len(scaled), len(scaled)))
    form[np.triu_indices(len(scaled))] = solution
    peaked = np.linalg.eigvalsh((form + form.T)[1:, 1:]).max() < -1e-9
    return "multivariate normal" if peaked and np.var(logs - design @ solution) < _EXACT else ""


def family_of(factor: Factor, rows: float) -> str:
    """Return a name such as "normal (mean 3, sd 2) + uniform"; empty unless each term has one."""
    others = [part for part in factors(factor.tree) if columns_used(part)]
    summands = terms(others[0]) if len(others) == 1 and others[0].op == ADD else (factor.tree,)

    def name(term: Node) -> str:
        if not columns_used(term):
            return "uniform" if np.isfinite(log_evaluate(term, np.empty((0, 1)))[0]) else ""
        if len(factor.columns) == 1:
            return _name_on_line(factor, term, rows)
        return _name_in_space(factor, term)

    if len(summands) > 1 and (whole := name(factor.tree)):
        return whole
    names = list(itertools.takewhile(bool, map(name, summands)))
    return " + ".join(names) if len(names) == len(summands) else ""
