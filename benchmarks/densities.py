"""Known densities to draw from. All but the thesis's are model-written."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats


class Known(NamedTuple):
    draw: Callable  # (rows, generator) -> (rows, variables)
    logpdf: Callable


def frozen(distribution):
    return Known(
        lambda rows, rng: distribution.rvs(size=rows, random_state=rng).reshape(rows, -1),
        lambda X: distribution.logpdf(X).reshape(-1),
    )


def mixture(*weighted):
    weights = np.array([weight for weight, _ in weighted])
    parts = [part if isinstance(part, Known) else frozen(part) for _, part in weighted]

    def draw(rows, rng):
        counts = rng.multinomial(rows, weights)
        return rng.permutation(
            np.vstack([p.draw(n, rng) for p, n in zip(parts, counts, strict=True)])
        )

    def logpdf(X):
        return np.logaddexp.reduce(np.log(weights)[:, None] + [part.logpdf(X) for part in parts])

    return Known(draw, logpdf)


def product(first, second, split):
    return Known(
        lambda rows, rng: np.hstack([first.draw(rows, rng), second.draw(rows, rng)]),
        lambda X: first.logpdf(X[:, :split]) + second.logpdf(X[:, split:]),
    )


def conditional(marginal, given):
    """x from `marginal`, and y from `given(x)`."""

    def draw(rows, rng):
        x = marginal.rvs(size=rows, random_state=rng)
        return np.column_stack([x, given(x).rvs(random_state=rng)])

    return Known(draw, lambda X: marginal.logpdf(X[:, 0]) + given(X[:, 0]).logpdf(X[:, 1]))


def on_box(shape, low, high, peak):
    """In proportion to `shape`, which stays below `peak`."""
    low, high = np.array(low, float), np.array(high, float)

    def draw(rows, rng):
        kept = np.empty((0, len(low)))
        while len(kept) < rows:
            X = rng.uniform(low, high, (1_000_000, len(low)))
            kept = np.vstack([kept, X[rng.uniform(0, peak, len(X)) < shape(*X.T)]])
        return kept[:rows]

    def logpdf(X):
        nodes = low + (high - low) * stats.qmc.Sobol(len(low), rng=0).random_base2(23)
        return np.log(shape(*X.T) / (shape(*nodes.T).mean() * np.prod(high - low)))

    return Known(draw, logpdf)


def normal(mean, correlation=0.8):
    return frozen(
        stats.multivariate_normal(mean, correlation + (1 - correlation) * np.eye(len(mean)))
    )


def dirichlet(*alphas):
    return Known(
        lambda rows, rng: rng.dirichlet(alphas, rows)[:, :-1],
        lambda X: stats.dirichlet(alphas).logpdf(X.T),
    )


def _rastrigin(*axes):
    return 10 + sum(10 * x**2 - 5 * np.cos(3 * np.pi * x - 6.1) for x in axes)


THESIS = {
    "mixture": mixture((0.5, normal([-4, 4])), (0.5, normal([4, -4]))),
    "product-4": product(normal([-4, 4]), normal([4, -4]), 2),
    **{f"normal-{d}": normal([0] * d) for d in range(2, 7)},
    "rastrigin": on_box(_rastrigin, [-2, -2], [2, 2], 100),
}
DEVELOPMENT = {
    "gamma": frozen(stats.gamma(2.7, scale=1.9)),
    "student": frozen(stats.t(2.6, 11, 0.7)),
    "arcsine-like": frozen(stats.beta(0.6, 0.8)),
    "two-normals": mixture((0.35, stats.norm(-0.9, 0.6)), (0.65, stats.norm(1.1, 1.2))),
    "peak-on-decay": mixture((0.9, stats.expon(100, 37)), (0.1, stats.norm(150, 2.4))),
    "skew-normal": frozen(stats.skewnorm(4, 0.5, 2)),
    "banana": conditional(stats.norm(0, 1.3), lambda x: stats.norm(0.6 * x**2 - 1, 0.5)),
    "annulus": on_box(
        lambda x, y: (2.5 + x) * (abs(np.hypot(x, y) - 1.5) < 0.5), [-2, -2], [2, 2], 4.5
    ),
    "dirichlet": dirichlet(2, 1, 3.5, 1.6),
    "cube": on_box(lambda x, y, z: 0.3 + x * y + 2 * z**2, [0, 0, 0], [1, 1, 1], 3.3),
}
HELD_OUT = {
    "weibull": frozen(stats.weibull_min(1.7, scale=6.3e-6)),
    "lomax": frozen(stats.lomax(1.4, scale=820)),
    "chi-squared-1": frozen(stats.gamma(0.5, scale=3.1)),
    "cardioid": on_box(lambda x: 1 + 0.62 * np.cos(x - 0.8), [0], [2 * np.pi], 1.62),
    "three-normals": mixture(
        (0.3, stats.norm(0, 1)), (0.5, stats.norm(2.2, 0.7)), (0.2, stats.norm(4.5, 1.4))
    ),
    "resonance": on_box(lambda x: 1 / ((x - 3.1) ** 2 + 0.01) + 9 - 1.5 * x, [2], [5], 105),
    "ring": on_box(lambda x, y: np.exp(-8 * (np.hypot(x, y) - 2) ** 2), [-4, -4], [4, 4], 1),
    "wave": conditional(stats.uniform(0, 6), lambda x: stats.norm(1.3 * np.sin(1.2 * x), 0.4)),
    "ball": on_box(lambda x, y, z: (1.6 + z) * (x * x + y * y + z * z < 1), [-1] * 3, [1] * 3, 2.6),
    "tilted-box": on_box(lambda x, y, z: np.exp(-x * y - 0.7 * y * z), [0, 0, 0], [2, 1, 3], 1),
}
# Written for the ablation of the seeds, before it was first run.
UNSEEN = {
    "normal-plus-delay": frozen(stats.exponnorm(2.2, 3, 0.6)),
    "pseudo-voigt": mixture((0.6, stats.norm(1.2, 0.5)), (0.4, stats.cauchy(1.2, 0.6))),
    "two-decays": mixture((0.55, stats.expon(0, 0.4)), (0.45, stats.expon(0, 3.7))),
    "flat-top": frozen(stats.gennorm(3.6, -2, 1.4)),
    "gompertz": frozen(stats.gompertz(0.15, scale=11)),
    "log-logistic": frozen(stats.fisk(3.2, scale=4.4)),
    "variance-ratio": frozen(stats.f(7, 11)),
    "first-passage": frozen(stats.invgauss(0.8, scale=2.5)),
    "planck": on_box(lambda x: x**3 / np.expm1(x), [0], [40], 1.43),
    "wind-direction": on_box(lambda x: np.exp(1.4 * np.cos(x - 2.2)), [0], [2 * np.pi], 4.1),
    "student-2": frozen(stats.multivariate_t([1, -1], [[1, 0.5], [0.5, 2]], df=4)),
    "random-rate": conditional(stats.gamma(4), lambda x: stats.expon(0, 1 / x)),
    "fan": conditional(stats.uniform(1, 3), lambda x: stats.norm(0.5 * x, 0.4 * x)),
    "laplace-line": conditional(stats.norm(0, 1), lambda x: stats.laplace(0.7 * x, 0.5)),
}
# One of each family that a result can name, if no other suite has it.
TEXTBOOK = {
    "normal": frozen(stats.norm(3.2, 1.7)),
    "exponential": frozen(stats.expon(0, 2.3)),
    "laplace": frozen(stats.laplace(1.3, 0.7)),
    "cauchy": frozen(stats.cauchy(-2.2, 1.4)),
    "logistic": frozen(stats.logistic(4.1, 0.8)),
    "gumbel": frozen(stats.gumbel_r(2.4, 1.3)),
    "rayleigh": frozen(stats.rayleigh(0, 1.9)),
    "maxwell": frozen(stats.maxwell(0, 2.6)),
    "log-normal": frozen(stats.lognorm(0.6, scale=3.3)),
    "inverse-gamma": frozen(stats.invgamma(3.4, scale=2.1)),
    "beta": frozen(stats.beta(2.4, 5.3)),
    "pareto": frozen(stats.pareto(2.3, scale=1.5)),
    "shifted-gamma": frozen(stats.gamma(2.6, 7.3, 1.2)),
}
SUITES = {
    "thesis": THESIS,
    "development": DEVELOPMENT,
    "held-out": HELD_OUT,
    "unseen": UNSEEN,
    "textbook": TEXTBOOK,
}
# For the warm start: each with its number of coefficients.
JOINT = {
    "rastrigin": (THESIS["rastrigin"], 9),
    "banana": (DEVELOPMENT["banana"], 5),
    "cube": (DEVELOPMENT["cube"], 3),
    "funnel": (conditional(stats.norm(0, 1.5), lambda x: stats.norm(0, np.exp(x / 2))), 5),
    "step": (conditional(stats.norm(0, 1), lambda x: stats.norm(np.tanh(2 * x), 0.3)), 5),
    "gamma-line": (conditional(stats.gamma(2.4), lambda x: stats.norm(0.8 * x, 1.1)), 5),
}
