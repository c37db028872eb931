"""When a search may stop: after an exact fit, or once its answer is settled."""

import math

import numpy as np

from enumsr.fitting.evidence import formula_cost
from enumsr.fitting.fits import QUICK, Fit, fit_trees
from enumsr.fitting.likelihoods import EXACT_LOSS
from enumsr.fitting.outliers import rests_on_one_row
from enumsr.search.archive import Archive
from enumsr.search.rows import RowSchedule
from enumsr.search.scoring import complexity
from enumsr.search.state import LoopState
from enumsr.search.tuning import SETTLING_FACTOR, SETTLING_WORK

_DOUBT = 10_000  # work after an exact fit that so few digits could give by chance
_FIRST_ROWS = 4096  # on which a fit must be exact before it is tried on all
_GAIN = 3.0  # nats by which a new best fit must lead, to delay the end
_IMPROBABLE = 35.0  # nats of prior: a fit that costs more is nearly always an imitation of a law
ROUNDING_LOSS, _FAR_FROM_EXACT = 1e-28, 1e-12


class ExactFitWatch:
    """Notes in the loop's state when the best fit is exact, and when the search may then stop."""

    def __init__(self, rows: RowSchedule, state: LoopState) -> None:
        self._rows, self._state = rows, state
        self._refuted: Fit | None = None  # exact on the sample alone

    def watch(self, archive: Archive, work: int) -> None:
        """Set the time to stop, if the archive has a shorter exact fit than before."""
        best, exact = archive.best, self._state.exact
        if best and not (exact and exact[0] <= complexity(best.shape)) and self._is_exact(best):
            self._state.exact = complexity(best.shape), work + self._patience(best, archive.front())

    def is_law(self, fit: Fit) -> bool:
        """Return whether a fit is exact, and not by chance."""
        return self._is_exact(fit) and self._is_convincing(fit)

    def _is_exact(self, fit: Fit) -> bool:
        """Return whether a fit is exact on all rows but outliers, with at least one to spare."""
        rows, everything = self._rows, self._rows.observations
        spare_rows = len(rows.sample.target) - fit.shape.unknowns
        if fit.loss > EXACT_LOSS or spare_rows < 1 or fit is self._refuted:
            return False
        if all(rests_on_one_row(fit.tree(), table.columns) for table in (rows.sample, everything)):
            self._refuted = fit
            return False
        if rows.sample is everything and not rows.likelihood.follows_fit:
            return True
        some = [everything.thinned(_FIRST_ROWS)] * (len(everything.target) > _FIRST_ROWS)
        for table in (*some, everything):
            if (
                fit_trees([fit.tree()], rows.likelihood.rough_rows(table), QUICK)[0].loss
                > EXACT_LOSS
            ):
                self._refuted = fit
                return False
        return True

    def _is_convincing(self, exact: Fit) -> bool:
        """Return whether the target's recorded digits hold much more than the fit's description."""
        target, steps = self._rows.observations.target, self._rows.observations.steps
        if steps is None or not np.ptp(target):
            return True
        return bool(np.log1p(np.ptp(target) / steps).sum() > 2 * complexity(exact.shape))

    def _patience(self, exact: Fit, front: list[Fit]) -> int:
        """Return how much more to work, since an exact fit may be a long stand-in for a law."""
        patience = 15 * math.exp(min(complexity(exact.shape) / 7, 30))
        shorter_loss = min([fit.loss for fit in front if fit.loss > EXACT_LOSS], default=1.0)
        if exact.loss > ROUNDING_LOSS:  # a law would leave nothing but rounding error
            patience *= 4
        elif shorter_loss > _FAR_FROM_EXACT:  # and a series would creep up on the target
            patience = min(patience, 30 * complexity(exact.shape))
        return int(patience if self._is_convincing(exact) else max(patience, _DOUBT))


class SettlingWatch:
    """Notes in the loop's state when the best fit last gained much, and what it leaves."""

    def __init__(self, rows: RowSchedule, state: LoopState) -> None:
        self._rows, self._state = rows, state
        self._judged: tuple[Fit | None, bool] = None, False

    def watch(self, archive: Archive, work: int) -> None:
        """Note a gain. The first score under new rows or weights is none."""
        state = self._state
        if state.leading_score is None or archive.best_score < state.leading_score - _GAIN:
            state.last_gain = state.last_gain if state.leading_score is None else work
            state.leading_score = archive.best_score if archive.best else None

    def restart(self, work: int) -> None:
        """Note that the rows or weights have changed, under which the search needs some time."""
        self._state.leading_score = None
        self._state.last_gain = max(self._state.last_gain, work // 2)

    def has_stalled(self, work: int, is_alone: bool) -> bool:
        """Return whether the search has done its least work, and has long gained nothing."""
        rows = self._rows.observations
        least = SETTLING_WORK * max(len(rows.columns) / 2, 1) * (1 if is_alone else 0.5)
        if rows.steps is None:  # a computed target, whose residual may be a term and no noise
            least *= 2
        return not self._state.exact and work >= max(least, SETTLING_FACTOR * self._state.last_gain)

    def explains_all(self, best: Fit | None) -> bool:
        """Return whether there is a best fit that may be a law, and leaves nothing but noise."""
        if best and self._judged[0] is not best:
            tree, columns = best.tree(), self._rows.sample.columns
            may_be_law = formula_cost(tree, columns) < _IMPROBABLE
            self._judged = best, may_be_law and self._rows.leaves_only_noise(tree)
        return best is not None and self._judged[1]
