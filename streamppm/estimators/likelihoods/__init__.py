"""A file for each likelihood, which matches its priors, and draws, scores and describes values."""

from dataclasses import astuple

from streamppm.estimators.likelihoods.base import Likelihood
from streamppm.estimators.likelihoods.gaussian import GAUSSIAN, GaussianPriors
from streamppm.estimators.likelihoods.lognormal import LOGNORMAL
from streamppm.estimators.likelihoods.poisson import POISSON, GammaPriors
from streamppm.predictive.priors import GammaPrior, Priors

__all__ = ["GAUSSIAN", "LIKELIHOODS", "LOGNORMAL", "POISSON", "Likelihood"]

LIKELIHOODS: dict[str, Likelihood] = {each.name: each for each in (POISSON, GAUSSIAN, LOGNORMAL)}


def priors_like(
    user: GammaPrior, item: GammaPrior, k: int, noise_sd: float | None = None
) -> Priors:
    """Given a noise, Gaussian ones with the same means and variances."""
    if noise_sd is None:
        return GammaPriors(k, user, item)
    return GaussianPriors.with_moments(k, astuple(user)[:2], astuple(item)[:2], noise_sd**2)
