"""Scores predictions of long-tailed values, on which a plain RMSE would hang on a few cells."""

import numpy as np

from streamppm.evaluation.metrics import Measures, mean_of, rmse
from streamppm.predictive.rounding import Rounding
from streamppm.training.factors import Factors
from streamppm.training.matrix import Chunk, Matrix
from streamppm_native.arrays import Floats, Ints


def error_of_logs(held_out: Chunk, logs: Floats) -> Measures:
    """Of predictions of log(1 + value)."""
    users, items, values = held_out
    return {"rmse": rmse((users, items, np.log1p(values.clip(min=0))), logs)}


def scores_of_logs(
    factors: Factors, rounding: Rounding, matrix: Matrix, held_out: Chunk, pairs: tuple[Ints, Ints]
) -> Measures:
    """`pairs` are the positions of the held-out cells in the matrix that was trained on."""
    means, typical_sd = factors.scores(*pairs), factors.typical_sd(*matrix.users.pattern)
    # A later log may go below anything that was trained on, where the model gives no chance.
    values = np.where(held_out[2] > 0, held_out[2], matrix.users.values.min())
    chances = rounding.log_chances(values, means, factors.predictive_sds(*pairs))
    errors = error_of_logs(held_out, np.log1p(rounding.typical(means, typical_sd)))
    return errors | {"log_likelihood": mean_of(held_out[0], chances)}
