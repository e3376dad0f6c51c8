"""What a ranker takes from the times of its rows. `fit` and the folds of `verify` share it."""

from typing import NamedTuple

import numpy as np

from streamppm.estimators.results import Estimate
from streamppm.options import NO_HALF_LIFE
from streamppm.training.conjugate import Singles
from streamppm.training.factors import Factors
from streamppm.training.layout import scratch_array
from streamppm.training.matrix import Matrix
from streamppm.training.timing.adjustment import Adjustment, Exposure, Refitting
from streamppm.training.timing.calibration import Training, calibrated
from streamppm.training.timing.cell_times import CellTimes, cell_times
from streamppm.training.timing.period import TimedRows
from streamppm.training.trainers.base import Setting, Trainer
from streamppm.training.trainers.least_squares import as_factors
from streamppm.training.workers import Workers
from streamppm_native.arrays import Floats


class Present(NamedTuple):
    adjustment: Adjustment
    exposure: Exposure | None  # None if it is steady
    matrix: Matrix
    times: CellTimes
    workers: Workers

    def adjusted(self, factors: Factors, setting: Setting) -> Factors:
        """Uses up `factors`, since a copy may not fit in memory."""
        adjustment, users = self.adjustment, factors.users.flat
        if not (self.exposure and adjustment.moves_factors):
            return factors
        refitting = Refitting.of(factors, self.matrix, setting, self.workers)
        if adjustment.memory:
            refitting.solve(users, self.matrix.users, self.times, adjustment.memory)
        self.exposure.apply(users, refitting.items, adjustment)
        return as_factors(users, refitting.items, setting)

    def popular_now(self) -> Floats | None:
        return self.exposure.now if self.exposure else None


def follows_time(trainer: type[Trainer], estimate: Estimate) -> bool:
    return trainer.follows_time and estimate.assumptions.half_life != NO_HALF_LIFE


def present_of(training: Training, rows: TimedRows, estimate: Estimate) -> Present:
    _, matrix, _, workers, temp_dir = training
    times = cell_times(matrix, *rows, workers, temp_dir)
    adjustment = calibrated(training, rows, times, estimate)
    days = adjustment.half_life_days
    exposure = Exposure.of(matrix, times, days) if days else None
    return Present(adjustment, exposure, matrix, times, workers)


def own_scores(
    matrix: Matrix, setting: Setting, present: Present | None, temp_dir: str | None
) -> Singles | None:
    """What each of the users' cells gains in lists that may hold it.

    Without times there is nothing to check it on, so a user's largest counts simply come first.
    """
    if not (present.adjustment.own_weight if present else setting.variant.get("weighted")):
        return None
    scores = scratch_array(matrix.size, np.float32, temp_dir)
    for cells in matrix.users.cell_spans():
        if present:
            scores[cells] = present.adjustment.own_rows(present.times)[cells]
            # A cell that returns have brought back to 0 is no click.
            scores[cells] *= present.adjustment.own_weight * (matrix.users.values[cells] > 0)
        else:
            scores[cells] = np.log2(1 + matrix.users.values[cells].clip(min=0))
    return scores
