import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import is_classifier
from sklearn.model_selection import cross_val_score

from enumsr import InputError, SymbolicClassifier, load

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(600, 4))
CHANCE = expit(1.5 * X[:, 0] - X[:, 2] + 0.4)
Y = np.where(GENERATOR.random(600) < CHANCE, "yes", "no")


@pytest.fixture(scope="module")
def model():
    return SymbolicClassifier(budget=2000, n_jobs=1).fit(X, Y)


def test_it_finds_the_probability(model):
    assert model.result_.columns_used == [0, 2]
    chances = model.predict_proba(X)
    assert np.abs(chances[:, 1] - CHANCE).mean() < 0.04
    np.testing.assert_array_equal(model.predict(X), model.classes_[chances.argmax(axis=1)])
    low, high = model.predict_interval(X).T
    assert np.mean((low < CHANCE) & (high > CHANCE)) > 0.8


def test_a_saved_classifier_keeps_its_classes(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert is_classifier(loaded)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_it_works_in_cross_validation():
    model = SymbolicClassifier(form="1/(1 + exp(a*x0 + b*x2 + c))")
    assert cross_val_score(model, X, Y, cv=2, scoring="roc_auc").min() > 0.8


@pytest.mark.parametrize(("y", "message"), [([1] * 6, "one class"), ([0, 1, 2] * 2, "3 classes")])
def test_it_takes_two_classes(y, message):
    with pytest.raises(InputError, match=message):
        SymbolicClassifier().fit(X[:6], y)
