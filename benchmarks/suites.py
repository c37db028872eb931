"""The synthetic problems, and the tables drawn from them."""

import json
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import sympy

FOLDER = Path(__file__).parent / "problems"
SUITES = sorted(path.stem for path in FOLDER.glob("*.json"))

_NUMPY = {"cbrt": np.cbrt, "harmonic": np.vectorize(lambda n: float(sympy.harmonic(int(n))))}


def parse(formula, variables):
    """For the suites' and the methods' own formulas only: SymPy's parser runs what it reads."""
    names = {name: sympy.Symbol(name) for name in variables}
    return sympy.parse_expr(formula, {"cbrt": sympy.Function("cbrt"), **names})


def numeric(expression, variables, constants=()):
    """A function of X (rows, variables) and of the values of `constants`."""
    arguments = [*map(sympy.Symbol, variables), *constants]
    function = sympy.lambdify(arguments, expression, [_NUMPY, "numpy"], dummify=True)

    def evaluate(X, values=()):
        with np.errstate(all="ignore"):
            result = np.asarray(function(*X.T, *values))
        return np.broadcast_to(np.where(np.isreal(result), result.real, np.nan), len(X))

    return evaluate


def _draw(ranges, generator):
    if all(kind == "E" for kind, *_ in ranges):
        axes = [np.arange(low, high + step / 2, step).round(12) for _, low, high, step in ranges]
        return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes)).astype(float)

    def log_uniform(low, high, rows):
        return np.exp(generator.uniform(np.log(low), np.log(high), rows))

    draws = {
        "U": generator.uniform,
        "C": generator.choice,
        "I": lambda low, high, rows: generator.integers(low, high + 1, rows),
        "L": log_uniform,
        "LN": lambda *settings: -log_uniform(*settings),
        "LS": lambda *settings: log_uniform(*settings) * generator.choice([-1, 1], settings[-1]),
    }
    return np.column_stack([draws[kind](*settings) for kind, *settings in ranges]).astype(float)


@dataclass
class Problem:
    name: str
    variables: list[str]
    formula: str
    train: dict
    test: dict | None = None  # by default, the training ranges
    noise_sd: float = 0.0
    magnitudes: tuple[float, float] = (0.0, np.inf)  # rows whose target lies outside are dropped
    units: list[str] | None = None  # of the variables, and then of the target

    @cached_property
    def truth(self):
        return parse(self.formula, self.variables)

    @property
    def counts(self):
        """Whether it is among a suite's noise-free problems with an elementary form."""
        return not self.noise_sd and "harmonic" not in self.formula

    def table(self, part, seed, noise=0.0):
        """X, the target with its noise, and the target without."""
        generator = np.random.default_rng([seed, zlib.crc32(f"{self.name} {part}".encode())])
        ranges = getattr(self, part) or self.train
        X = _draw([ranges[name] for name in self.variables], generator)
        clean = numeric(self.truth, self.variables)(X)
        low, high = self.magnitudes
        kept = np.isfinite(clean) & (low <= np.abs(clean)) & (np.abs(clean) <= high)
        X, clean = X[kept], clean[kept]
        spread = self.noise_sd + noise * np.sqrt(np.mean(clean**2))
        return X, clean + spread * generator.standard_normal(len(X)), clean


def load_suite(name):
    return [Problem(**problem) for problem in json.loads((FOLDER / f"{name}.json").read_text())]
