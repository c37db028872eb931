import numpy as np

from enumsr.fitting.screening import Candidates
from enumsr.fitting.stepwise import forward_selections, significant_terms


def loss_left(design, target):
    residual = target - design.T @ np.linalg.lstsq(design.T, target)[0]
    return residual @ residual / (target @ target)


def test_forward_selection_matches_a_fit_of_every_candidate_at_each_step():
    generator = np.random.default_rng(0)
    values, preferences = generator.normal(size=(25, 18)), generator.uniform(0.5, 1, 25)
    multipliers, targets = generator.normal(size=(2, 3, 18))
    candidates = Candidates.of(values.copy(), np.empty(0, int))
    picks, losses = forward_selections(candidates, multipliers, targets, 6, preferences)
    for multiplier, target, picked, left in zip(multipliers, targets, picks, losses, strict=True):
        expected, loss = [], 1.0
        for step in range(6):
            trials = np.array(
                [loss_left(values[[*expected, k]] * multiplier, target) for k in range(25)]
            )
            expected.append(np.argmax(preferences * (loss - trials)))
            loss = trials[expected[-1]]
            np.testing.assert_allclose(left[step], loss)
        assert picked.tolist() == expected


def test_only_the_terms_of_an_exact_sum_are_significant():
    values = np.random.default_rng(0).normal(size=(10, 40))
    kept, coefficients, _ = significant_terms(values, 3 * values[2] - 1e-6 * values[7])
    assert kept.tolist() == [2, 7]
    np.testing.assert_allclose(coefficients, [3, -1e-6], rtol=1e-7)
