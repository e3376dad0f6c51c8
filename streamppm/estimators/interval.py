"""The sampling noise of the `observed` K̂, by the delta method on its logarithm."""

import math

from streamppm.accumulators.moments import Moments
from streamppm.estimators.matching import interaction, raw_k
from streamppm.estimators.sides import EXCESS, OTHERS, PAIR_TERM, SUM, SideSums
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
    variance = side.unit**2  # the terms are in standard deviations
    by_mean = (2 / relevance.mean - (noise_sd is None) / rest) * side.unit / cells.n
    by_covariance = (variance / rest + variance / covariance) / side.pairs
    influence = EXCESS * (variance / rest / cells.n) + SUM * by_mean
    influence -= (PAIR_TERM - OTHERS * (covariance / variance)) * (by_covariance * side.share)
    misfit = side.corrected_pair_term - OTHERS * (side.covariance / variance)
    sampling = (1 - side.share) * side.squares(misfit * by_covariance)
    return side.squares(influence) / side.share + sampling
