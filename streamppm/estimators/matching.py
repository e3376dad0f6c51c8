"""From the components of relevance to K̂. A `noise_sd` of None means Poisson."""

import math
from dataclasses import dataclass

from streamppm.accumulators.moments import Moments
from streamppm.predictive.forward import Components, ratio


@dataclass(frozen=True)
class Reason:
    """Why a model is invalid."""

    code: str
    message: str


def interaction(relevance: Components, noise_sd: float | None) -> float:
    """K σp² σq²: the residual variance that the noise does not explain."""
    return relevance.residual_variance - (relevance.mean if noise_sd is None else noise_sd**2)


def raw_k(relevance: Components, noise_sd: float | None) -> float:
    """Eq. 50, rearranged."""
    mean, user, item = relevance.mean, relevance.user_variance, relevance.item_variance
    return ratio(interaction(relevance, noise_sd), user) * ratio(mean * mean, item)


def fault_of_values(cells: Moments, noise_sd: float | None) -> Reason | None:
    if cells.is_constant:
        return Reason("constant_values", "all values are equal")
    if cells.minimum < 0 and noise_sd is None:
        return Reason("negative_values", "Poisson counts cannot be negative")
    return None


def fault_of(relevance: Components, noise_sd: float | None) -> Reason | None:
    """Why K̂ is invalid, if it is."""
    if fault := fault_of_priors(relevance):
        return fault
    if interaction(relevance, noise_sd) <= _rounding(relevance):
        noise = "Poisson" if noise_sd is None else "the given"
        return Reason("no_interaction", f"values vary less than {noise} noise")
    return None


def fault_of_priors(relevance: Components) -> Reason | None:
    """Why no priors, whatever K, reproduce the mean and the user and item variances."""
    if not math.isfinite(relevance.variance):
        return Reason("undefined", "too few users or items have two cells")
    if relevance.mean <= 1e-9 * math.sqrt(abs(relevance.variance)):
        return Reason("mean_not_positive", "the mean is not above zero")
    if relevance.user_variance <= _rounding(relevance):
        return Reason("user_variance_not_positive", "the user variance is not above zero")
    if relevance.item_variance <= _rounding(relevance):
        return Reason("item_variance_not_positive", "the item variance is not above zero")
    return None


def _rounding(relevance: Components) -> float:
    """A variance below this may be rounding error alone."""
    parts = (relevance.user_variance, relevance.item_variance, relevance.residual_variance)
    scale = sum(map(abs, parts))
    return 1e-11 * scale + 1e-14 * abs(relevance.mean) * math.sqrt(scale)


def whole_k(k: float) -> int:
    return max(1, round(k))
