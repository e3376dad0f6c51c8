"""Simulated logs whose K and θ are known, and their estimates."""

import numpy as np
from oracle import accumulate, summary_of

from streamppm.estimators.estimate import estimate_from
from streamppm.predictive.priors import PAPER_PRIORS
from streamppm.predictive.simulation import Simulation


def drawn(prior, k=25, **log):
    user, item = PAPER_PRIORS[prior]
    blocks = Simulation(user_prior=user, item_prior=item, k=k, **log).blocks()
    return [np.concatenate(column) for column in zip(*blocks, strict=True)]


def estimated(cells, max_users=None, spectrum=False, **options):
    return estimate_from(summary_of(accumulate(*cells, max_users, spectrum=spectrum), **options))
