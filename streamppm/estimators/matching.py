"""From the components of relevance to K̂ and priors. A `noise_sd` of None means Poisson."""

import math

from streamppm.estimators.results import Reason
from streamppm.predictive.forward import Components, ratio
from streamppm.predictive.priors import GammaPrior, GammaPriors, GaussianPriors

SAFE_SHAPE = 0.3
SHIFTED_MEAN = 4  # standard deviations: λ depends on where the scale's zero lies


def interaction(relevance: Components, noise_sd: float | None) -> float:
    """K σp² σq²: the residual variance that the noise does not explain."""
    return relevance.residual_variance - (relevance.mean if noise_sd is None else noise_sd**2)


def raw_k(relevance: Components, noise_sd: float | None) -> float:
    """Eq. 50, rearranged."""
    mean, user, item = relevance.mean, relevance.user_variance, relevance.item_variance
    return ratio(interaction(relevance, noise_sd), user) * ratio(mean * mean, item)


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


def gamma_priors(relevance: Components, k: int) -> GammaPriors:
    """Only the product of the two scales is identified, so the two means are set equal."""
    mean = math.sqrt(relevance.mean / k)
    return GammaPriors(
        k,
        GammaPrior.with_moments(mean, relevance.user_variance / relevance.mean),
        GammaPrior.with_moments(mean, relevance.item_variance / relevance.mean),
    )


def gaussian_priors(relevance: Components, k: int, offset: float = 0.0) -> GaussianPriors | None:
    """Priors for values raised by `offset`. None if so many factors leave no noise."""
    shifted = relevance.mean + offset
    mean = math.sqrt(shifted / k)
    user, item = relevance.user_variance / shifted, relevance.item_variance / shifted
    noise = relevance.residual_variance - k * user * item
    if noise <= 0:
        return None
    return GaussianPriors.with_moments(k, (mean, user), (mean, item), noise, offset)


def plain_gamma_priors(mean: float, k: int) -> GammaPriors:
    """They match the mean alone."""
    prior = GammaPrior.with_shape(SAFE_SHAPE, SAFE_SHAPE / math.sqrt(mean / k))
    return GammaPriors(k, prior, prior)


def plain_gaussian_priors(mean: float, variance: float, k: int) -> GaussianPriors:
    """A sixth of the variance goes to users and a sixth to items, as is usual for ratings."""
    shifted = SHIFTED_MEAN * math.sqrt(variance)
    prior = (math.sqrt(shifted / k), variance / 6 / shifted)
    return GaussianPriors.with_moments(k, prior, prior, variance * 2 / 3, shifted - mean)
