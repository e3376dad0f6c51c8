"""K and the priors' scales, from logs that plain NumPy draws."""

from itertools import product

import numpy as np
import pyarrow as pa

import streamppm
from benchmarks.paper.scores import table

SDS = np.array([0.9, 0.6, 0.7, 0.5])  # of users' effects, items', the factors' product, the noise
KINDS = {
    "amounts": (1.0, lambda exact, random: exact),
    "large counts": (4.0, lambda exact, random: np.ceil(exact)),
    "small counts": (0.0, lambda exact, random: np.ceil(exact)),
    "1 + Poisson": (3.0, lambda exact, random: 1 + random.poisson(exact)),
}


def drawn(kind: str, k: int, spread: float, seed: int, shape=(2000, 1500), density=0.08):
    """`spread` is the sd of the logarithms of activity and popularity."""
    random, (mean, written) = np.random.default_rng(seed), KINDS[kind]
    weights = (random.lognormal(-(spread**2) / 2, spread, ids) for ids in shape)
    user, item = np.nonzero(random.random(shape) < density * np.outer(*weights))
    a, b = (random.normal(0, sd, ids) for sd, ids in zip(SDS, shape, strict=False))
    p, q = (random.normal(0, (SDS[2] ** 2 / k) ** 0.25, (ids, k)) for ids in shape)
    logs = random.normal(mean + a[user] + b[item] + (p[user] * q[item]).sum(axis=1), SDS[3])
    return pa.table({"user": user, "item": item, "value": written(np.exp(logs), random)})


def scales(priors) -> np.ndarray:
    factors = priors.k * priors.user.variance * priors.item.variance
    effects = priors.user_effect.variance, priors.item_effect.variance
    return np.sqrt([*effects, factors, priors.noise_variance])


def compare() -> str:
    lines = []
    for kind in KINDS:
        chosen, misses, errors, spreads = [], [], [], []
        for seed, (k, spread) in enumerate(product((2, 5, 10, 20), (0.0, 0.5, 1.0))):
            advised = streamppm.estimate(drawn(kind, k, spread, seed), task="predict")
            chosen.append(
                advised.advice.likelihood == "lognormal" and not advised.advice.check.misses
            )
            own = streamppm.estimate(advised.summary, likelihood="lognormal")
            misses.append(own.advice.k - k)
            errors.append(abs(scales(own.advice.priors) / SDS - 1))
            spreads.append(abs(own.models["popularity"].activity.log_sd - spread))
        pairs = zip(np.median(errors, axis=0), np.max(errors, axis=0), strict=True)
        figures = [*(f"{usual:.0%}, {worst:.0%}" for usual, worst in pairs), f"{max(spreads):.2f}"]
        lines.append([kind, f"{sum(chosen)} of {len(chosen)}", misses, *figures])
        print(*lines[-1], flush=True)
    errors = ["user effect", "item effect", "factors", "noise", "activity"]
    return table(["log", "advised, and passes", "K less the truth", *errors], lines)
