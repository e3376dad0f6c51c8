"""The sampling noise of the `observed` K̂, by the delta method on its logarithm."""

import math

from streamppm.accumulators.moments import Moments
from streamppm.estimators.matching import interaction, raw_k
from streamppm.estimators.sides import SideSums, deviations
from streamppm.estimators.spectrum.measure import Interval
from streamppm.predictive.forward import Components

LEVEL, Z = 0.9, 1.645


def interval_of(
    relevance: Components, noise_sd: float | None, cells: Moments, users: SideSums, items: SideSums
) -> Interval:
    variance = _log_variance(relevance, noise_sd, cells, users, relevance.user_variance)
    variance += _log_variance(relevance, noise_sd, cells, items, relevance.item_variance)
    k, factor = raw_k(relevance, noise_sd), math.exp(min(Z * math.sqrt(variance), 200))
    return Interval(k / factor, k * factor, LEVEL)


def _log_variance(
    relevance: Components, noise_sd: float | None, cells: Moments, side: SideSums, covariance: float
) -> float:
    """The sum of one side's squared influences on log K̂.

    An id moves it by (dv − dA − dμ) / r + 2 dμ/μ − dA/A, through the variance v, its side's
    covariance A and the mean μ, where r is the interaction. A given noise drops the first dμ.
    A sample of users adds the noise of its regression's residuals.
    """
    rest = interaction(relevance, noise_sd)
    by_mean = (2 / relevance.mean - (noise_sd is None) / rest) / cells.n
    by_covariance = (1 / rest + 1 / covariance) / side.pairs
    influences = sampling = 0.0
    for ids in deviations(side.table, cells.mean):
        excess, pair_term = ids.q - ids.n * cells.variance, ids.pair_term
        influence = excess / (cells.n * rest) + ids.s * by_mean
        influence -= (pair_term - (ids.n - 1) * covariance) * (by_covariance * side.share)
        influences += float((influence * influence).sum())
        if side.table.is_sample:
            fitted = (
                (ids.n - 1) * side.covariance + side.slopes[0] * ids.s + side.slopes[1] * excess
            )
            sampling += float((((pair_term - fitted) * by_covariance) ** 2).sum())
    return influences / side.share + (1 - side.share) * sampling
