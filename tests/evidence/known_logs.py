"""Simulated logs whose K and θ are known, and their estimates."""

import numpy as np
from oracle import accumulate, summary_of

from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.likelihoods import priors_like
from streamppm.predictive.priors import PAPER_PRIORS
from streamppm.predictive.simulation import Simulation


def drawn(prior, k=25, noise_sd=None, **log):
    blocks = Simulation(priors=priors_like(*PAPER_PRIORS[prior], k, noise_sd), **log).blocks()
    return [np.concatenate(column) for column in zip(*blocks, strict=True)]


def estimated(cells, max_users=None, spectrum=False, **options):
    return estimate_from(summary_of(accumulate(*cells, max_users, spectrum=spectrum), **options))
