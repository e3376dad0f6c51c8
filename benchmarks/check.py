"""How often the prior predictive check passes, on simulated logs or on real ones."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

import streamppm
from benchmarks.paper.scores import table
from benchmarks.ranking.logs import READING, UNSEEN
from benchmarks.spectrum import real
from streamppm.estimators.check import is_outside, with_check
from streamppm.estimators.kinds import kind_of
from streamppm.predictive.priors import PAPER_PRIORS, GammaPrior, GaussianPriors
from streamppm.predictive.simulation import Simulation

SMALL = {"users": 400, "items": 300, "theta": 0.12}
LARGE = {"users": 2000, "items": 2000, "theta": 0.05}
LOGS = {
    "prior A": ("A", SMALL),
    "prior D": ("D", SMALL),
    "prior F": ("F", SMALL),
    "prior F, long-tailed": ("F", SMALL | {"long_tail": True}),
    "Gaussian": ("B", SMALL | {"noise_sd": 10.0, "gaussian_factors": True}),
    "prior D, zeros not logged": ("D", SMALL | {"theta": 1.0, "log_zeros": False}),
    "prior F, 200,000 cells": ("F", LARGE),
}
NOISIER = {"prior F, negative-binomial": ("F", SMALL | {"dispersion": 1.0})}


def estimate_of(simulation: Simulation, **options):
    columns = map(np.concatenate, zip(*simulation.blocks(), strict=True))
    log = pa.table(dict(zip(("user", "item", "value"), columns, strict=True)))
    return streamppm.estimate(log, shape=(simulation.users, simulation.items), **options)


def following(advice, simulation: Simulation) -> Simulation:
    """The same kind of log, drawn from the advised priors."""
    priors = advice.priors
    user, item = (GammaPrior.with_moments(p.mean, p.variance) for p in (priors.user, priors.item))
    noise_sd = priors.noise_variance**0.5 if isinstance(priors, GaussianPriors) else None
    theta = advice._exposed or simulation.theta
    changes = {"user_prior": user, "item_prior": item, "k": priors.k, "noise_sd": noise_sd}
    return replace(simulation, theta=theta, **changes)


def passes(prior: str, log: dict, runs: int) -> np.ndarray:
    """The share of logs that pass against the priors which made them, and against their own."""
    user, item = PAPER_PRIORS[prior]
    first = Simulation(user_prior=user, item_prior=item, k=10, **log)
    advice = estimate_of(first).advice
    drawn = first if first.dispersion else following(advice, first)
    if isinstance(advice.priors, GaussianPriors):  # the simulator takes no offset off
        advice = replace(advice, priors=replace(advice.priors, offset=0.0))
    passed = []
    for seed in range(1, runs + 1):
        own = estimate_of(replace(drawn, seed=seed))
        checks = with_check(replace(own, advice=advice)).check, own.check
        passed.append([not any(map(is_outside, check)) for check in checks])
    return np.mean(passed, axis=0)


def on_simulated_logs(runs: int) -> str:
    rows = [
        [name, *(f"{share:.0%}" for share in passes(*log, runs))]
        for name, log in (LOGS | NOISIER).items()
    ]
    return table(["log", "against the first advice", "against its own advice"], rows)


def on_real_logs(data: Path) -> str:
    rows = []
    for name, path in (real.LOGS | UNSEEN).items():
        result = streamppm.estimate(data / path, **READING.get(name, {}))
        outside = ", ".join(each.statistic for each in filter(is_outside, result.check))
        rows.append([name, kind_of(result.summary), f"fails on {outside}" if outside else "passes"])
    return table(["log", "kind", "check"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.check", description=__doc__)
    parser.add_argument("runs", nargs="?", type=int, default=100, help="simulated logs a row")
    parser.add_argument("--data", type=Path, help="check the real logs in this folder instead")
    given = parser.parse_args()
    print(on_real_logs(given.data) if given.data else on_simulated_logs(given.runs))
