"""What an estimate offers a trainer to start from."""

from collections.abc import Iterator

from streamppm.errors import RunWarning
from streamppm.estimators.choice import DEFAULT_K
from streamppm.estimators.likelihoods import Likelihood
from streamppm.estimators.results import Estimate
from streamppm.options import OF_LOGGED_CELLS

MOST_ADVISED_K = 256


def advised_k(estimate: Estimate) -> int:
    """The user's, or the advised one within a cap."""
    k = estimate.advice.k if estimate.advice else DEFAULT_K
    return estimate.assumptions.k or min(k, MOST_ADVISED_K, estimate.log.users, estimate.log.items)


def absent_is_missing(estimate: Estimate) -> bool:
    advice = estimate.advice
    is_observed = advice and advice.task == "predict" and advice.model in OF_LOGGED_CELLS
    return bool(estimate.summary.statistics.moments.zeros or is_observed)


def about_k(estimate: Estimate, k: int) -> Iterator[RunWarning]:
    if estimate.advice and k == advised_k(estimate) < estimate.advice.k:
        yield RunWarning(
            "k_capped",
            f"K = {estimate.advice.k:,} is too large for this log or for a default, so K is {k}. "
            "Give -k to overrule that.",
        )


def about_start(estimate: Estimate, likelihood: Likelihood, k: int) -> Iterator[RunWarning]:
    if not (priors := estimate.priors_for(likelihood, k)) or priors.k != k:
        instead = f"the variances and noise of K = {priors.k}" if priors else "plain defaults"
        yield RunWarning(
            "default_priors",
            f"No {likelihood.name.title()} priors match this log at K = {k}, so training starts "
            f"from {instead}.",
        )
