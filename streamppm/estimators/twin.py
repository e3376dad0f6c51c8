"""A simulated log of the same shape as a real one, from its advised priors."""

from streamppm.errors import InputError
from streamppm.estimators.likelihoods import GAUSSIAN
from streamppm.estimators.results import Estimate
from streamppm.predictive.priors import Priors
from streamppm.predictive.simulation import Simulation


def twin_of(estimate: Estimate, seed: int) -> Simulation:
    """It takes only the priors, the sizes and a scale's steps from the log: no id and no row."""
    evidence, advice = estimate.evidence, estimate.advice
    values, (users, items) = estimate.summary.statistics.moments, evidence.popularity.shape
    priors: Priors
    if values.is_constant:  # so only the exposure is left to draw
        priors, exposed, steps = GAUSSIAN.plain(0, 1, 1), None, [values.maximum]
    elif advice:
        priors, exposed = advice.priors, advice.exposed
        steps = evidence.steps.tolist() if priors.is_symmetric else []
    else:
        raise InputError(f"There is nothing to draw from. {estimate.why_no_advice}")
    return Simulation(
        priors=priors,
        users=estimate.log.users if exposed else users,
        items=estimate.log.items if exposed else items,
        theta=exposed or 1.0,
        popularity=None if exposed else evidence.popularity,
        log_zeros=bool(values.zeros),
        steps=steps,
        seed=seed,
    )
