"""Draws the values of given cells from the priors, again and again, each time with new factors."""

from functools import partial

import numpy as np

from streamppm.predictive.priors import Priors
from streamppm_native.arrays import Floats, Ints
from streamppm_native.kernels import kernel

POOL = 1 << 19


class Replicates:
    """Drawing every factor anew would cost seconds. So an id's K factors are a run of entries, at
    a random place in one long row of draws from its side's prior."""

    def __init__(
        self, priors: Priors, users: Ints, items: Ints, times: int, random: np.random.Generator
    ) -> None:
        """Ids count from 0. `times` is how many draws will be asked for."""
        self._priors, self._ids = priors, (users, items)
        sizes = (min(times * (int(ids.max()) + 1) * priors.k, POOL) + priors.k for ids in self._ids)
        # With the prior's very mean, since an error there would be shared by every replicate.
        self._pools = [
            prior.centred(prior.draw(random, (size,)))
            for prior, size in zip((priors.user, priors.item), sizes, strict=True)
        ]

    def draw(self, random: np.random.Generator) -> Floats:
        priors = self._priors
        lefts, rights = (
            random.integers(len(pool) - priors.k, size=ids.max() + 1)[ids]
            for pool, ids in zip(self._pools, self._ids, strict=True)
        )
        means = _dot_runs(self._pools[0], self._pools[1], lefts, rights, priors.k)
        for effect, ids in zip(priors.effects, self._ids, strict=False):
            means += effect.draw(random, (ids.max() + 1,))[ids]
        return priors.draw(means, random)


@partial(kernel, fastmath={"reassoc", "contract"})
def _dot_runs(left: Floats, right: Floats, lefts: Ints, rights: Ints, k: int) -> Floats:
    products = np.empty(len(lefts))
    for cell in range(len(lefts)):
        user, item, total = left[lefts[cell] :], right[rights[cell] :], 0.0
        for factor in range(k):
            total += user[factor] * item[factor]
        products[cell] = total
    return products
