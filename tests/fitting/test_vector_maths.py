import platform
import re

import numba
import numpy as np
import pytest

from enumsr.fitting.kernels import vector_maths


@numba.njit
def run_all(x):
    out, scratch = np.empty((6, len(x))), np.empty(len(x))
    vector_maths.exp(x, 1.0, out[0])
    vector_maths.log(x, out[1])
    vector_maths.sin_cos(x, out[2], out[3])
    vector_maths.tanh(x, out[4])
    vector_maths.cbrt(x, scratch, out[5])
    return out


def arguments():
    generator = np.random.default_rng(0)
    tiny, huge = np.finfo(float).smallest_subnormal, np.finfo(float).max
    positive = [
        generator.uniform(0, 10, 20_000),
        generator.uniform(0, 800, 20_000),
        generator.uniform(0, 2e6, 20_000),
        10.0 ** generator.uniform(-323, 308, 20_000),
        1 + generator.normal(0, 1e-6, 1000),
        np.arange(1, 20_000) * np.pi / 2,
        [0.0, tiny, huge, np.inf, np.nan, 709.78, 709.79, 745.1, 745.2, 1e22],
    ]
    return np.concatenate([sign * np.array(part) for part in positive for sign in (1, -1)])


@pytest.mark.parametrize(
    ("row", "reference"), list(enumerate([np.exp, np.log, np.sin, np.cos, np.tanh, np.cbrt]))
)
def test_matches_numpy_to_a_few_ulp(row, reference):
    x = arguments()
    with np.errstate(all="ignore"):
        expected, found = reference(x), run_all(x)[row]
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    np.testing.assert_array_max_ulp(found[finite], expected[finite], maxulp=4)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="vectors pay less on other processors")
@pytest.mark.parametrize("name", ["exp", "log", "sin_cos", "tanh"])
def test_the_loops_are_vectorised(name):
    run_all(np.ones(1))
    kernel = getattr(vector_maths, name)
    assert re.search(r"fmul .*<\d+ x double>", kernel.inspect_llvm(kernel.signatures[0]))
