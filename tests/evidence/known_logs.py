"""Simulated logs whose K and θ are known, and their estimates."""

import numpy as np

from streamppm.accumulators.accumulator import accumulate
from streamppm.accumulators.summary import Summary
from streamppm.estimators.estimate import estimate_from
from streamppm.options import Options
from streamppm.predictive.priors import PAPER_PRIORS
from streamppm.predictive.simulation import Simulation


def drawn(prior, k=25, **log):
    user, item = PAPER_PRIORS[prior]
    blocks = Simulation(user_prior=user, item_prior=item, k=k, **log).blocks()
    return [np.concatenate(column) for column in zip(*blocks, strict=True)]


def estimated(cells, max_users=None, **options):
    summary = Summary(accumulate(*cells, max_users), len(cells[0]), max_users=max_users)
    return estimate_from(summary, Options(**options))
