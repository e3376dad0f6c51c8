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
from streamppm.estimators.check.checking import Check
from streamppm.estimators.kinds import kind_of
from streamppm.estimators.likelihoods import priors_like
from streamppm.estimators.likelihoods.base import Match
from streamppm.predictive.priors import PAPER_PRIORS
from streamppm.predictive.simulation import Simulation

SMALL = {"users": 400, "items": 300, "theta": 0.12}
LARGE = {"users": 2000, "items": 2000, "theta": 0.05}
LOGS = {
    "prior A": ("A", SMALL),
    "prior D": ("D", SMALL),
    "prior F": ("F", SMALL),
    "prior F, long-tailed": ("F", SMALL | {"long_tail": True}),
    "Gaussian": ("B", SMALL | {"noise_sd": 10.0}),
    "prior D, zeros not logged": ("D", SMALL | {"theta": 1.0, "log_zeros": False}),
    "prior F, 200,000 cells": ("F", LARGE),
}
NOISIER = {
    "prior F, negative-binomial": ("F", SMALL | {"dispersion": 1.0}),
    "the same, 200,000 cells": ("F", LARGE | {"dispersion": 1.0}),
    "the same, zeros not logged": ("F", SMALL | {"dispersion": 1.0, "log_zeros": False}),
    "prior F, a third as dispersed": ("F", SMALL | {"dispersion": 0.3}),
    "prior D, negative-binomial": ("D", SMALL | {"dispersion": 1.0}),
}


def estimate_of(simulation: Simulation, **options):
    columns = map(np.concatenate, zip(*simulation.blocks(), strict=True))
    log = pa.table(dict(zip(("user", "item", "value"), columns, strict=True)))
    return streamppm.estimate(log, shape=(simulation.users, simulation.items), **options)


def passes(prior: str, log: dict, runs: int) -> np.ndarray:
    """The shares of logs that pass against the first one's priors, and against their own, and of
    those that are advised the likelihood of the first."""
    log = dict(log)
    priors = priors_like(*PAPER_PRIORS[prior], 10, log.pop("noise_sd", None))
    named = {"likelihood": "poisson" if priors.gives_counts else "gaussian", "task": "predict"}
    advice = estimate_of(drawn := Simulation(priors=priors, **log), **named).advice
    if not drawn.dispersion:  # the same kind of log, drawn from the advised priors
        drawn = replace(drawn, priors=advice.priors, theta=advice.exposed or drawn.theta)
    made_by, passed = Match(advice.priors, advice.model, advice.exposed), []
    for seed in range(1, runs + 1):
        own = estimate_of(replace(drawn, seed=seed), **named)
        checks = Check(own.evidence, made_by, priors.gives_counts), own.advice.check
        stays = not own.advice.check.misses or (
            estimate_of(replace(drawn, seed=seed), task="predict").advice.likelihood
            == named["likelihood"]
        )
        passed.append([*(not check.misses for check in checks), stays])
    return np.mean(passed, axis=0)


def on_simulated_logs(runs: int) -> str:
    rows = [
        [name, *(f"{share:.0%}" for share in passes(*log, runs))]
        for name, log in (LOGS | NOISIER).items()
    ]
    return table(["log", "against the first advice", "against its own", "same likelihood"], rows)


def on_real_logs(data: Path) -> str:
    rows = []
    for name, path in (real.LOGS | UNSEEN).items():
        result = streamppm.estimate(data / path, **READING.get(name, {}))
        if kind_of(result.summary) != "clicks":
            result = streamppm.estimate(result.summary, task="predict")
        outside = ", ".join(each.statistic for each in result.check if each.is_outside)
        rows.append([name, kind_of(result.summary), f"fails on {outside}" if outside else "passes"])
    return table(["log", "kind", "check"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.check", description=__doc__)
    parser.add_argument("runs", nargs="?", type=int, default=100, help="simulated logs a row")
    parser.add_argument("--data", type=Path, help="check the real logs in this folder instead")
    given = parser.parse_args()
    print(on_real_logs(given.data) if given.data else on_simulated_logs(given.runs))
