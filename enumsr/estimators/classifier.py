"""The scikit-learn estimator for the chance of one of two outcomes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from enumsr.errors import InputError
from enumsr.estimators.base import with_shared_docs
from enumsr.estimators.inputs import as_test_pair, per_row
from enumsr.estimators.regressor import TableEstimator
from enumsr.fitting.counts import Binomial
from enumsr.fitting.likelihoods import Observations
from enumsr.fitting.observations import observe
from enumsr.regression.options import Options


@with_shared_docs
@dataclass(repr=False, eq=False, kw_only=True)
class SymbolicClassifier(ClassifierMixin, TableEstimator):
    """Finds a formula for the probability of the second of two classes.

    Parameters
    ----------
    grammar, exhaustive, priority, laws, units, require, bounds : as for `SymbolicRegressor`.
    {parameters}

    Attributes
    ----------
    classes_ : the two classes, sorted.
    formula_ : the probability of the second, in full precision.
    law_ : its name and usual parameters, if it is a named law; otherwise None.
    {attributes}
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        test: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Search for the formula, and return the estimator. See `SymbolicRegressor.fit`."""
        options = Options(**self._settings(), loss=Binomial.name)
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        given |= {"test": test, "X_val": X_val, "y_val": y_val}
        test = as_test_pair(test, X_val, y_val)
        with self._fitting(X) as table:
            X, y = validate_data(self, table, y, dtype=np.float64)
            check_classification_targets(y)
            self.classes_ = np.unique(y)
            if (count := len(self.classes_)) != 2:  # scikit-learn looks for these words
                found = f"{count} classes" if count > 1 else "one class"
                raise InputError(f"Only binary classification is supported, and y has {found}")
            weights = per_row(sample_weight, "sample_weight", len(y))
            return self._discover(observe(X.T, self._outcomes(y), weights), options, test, given)

    def _outcomes(self, y: Any) -> np.ndarray:
        """Return 1 for each row of the second class, and 0 for each of the first."""
        labels = column_or_1d(y)
        for label in labels[~np.isin(labels, self.classes_)][:1].tolist():
            raise InputError(f"{label!r} is not one of the classes {self.classes_.tolist()}")
        return np.asarray(labels == self.classes_[1], float)

    def _rows(self, X: Any, y: Any = None, sample_weight: Any = None) -> Observations:
        if y is None:
            raise InputError("X needs its y")
        rows = (columns := self._columns(X)).shape[1]
        outcomes, weights = self._outcomes(y), per_row(sample_weight, "sample_weight", rows)
        if len(outcomes) != rows:
            raise InputError(f"y has {len(outcomes)} values, but there are {rows} rows")
        return observe(columns, outcomes, weights, fewest=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability: the formula, cut off at 0 and 1. NaN if undefined."""
        chance = self._values(X).clip(0, 1)
        return np.column_stack([1 - chance, chance])

    def predict(self, X: Any) -> np.ndarray:
        """Return the likelier class of each row."""
        chance = self._values(X)
        for row in np.flatnonzero(np.isnan(chance))[:1]:
            raise InputError(f"the formula is undefined on row {row}, which so has no class")
        return np.asarray(self.classes_[(chance > 0.5).astype(int)])

    def predict_interval(self, X: Any, level: float = 0.95) -> np.ndarray:
        """Return each row's interval for the probability of the second class."""
        columns = self._columns(X)
        return np.asarray(self.result_.interval(columns, level).T)
