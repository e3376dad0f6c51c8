"""The advised K on logs whose K is known."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa

import streamppm
from benchmarks.paper.experiments import grid
from benchmarks.paper.scores import table
from streamppm.estimators.likelihoods import priors_like
from streamppm.predictive.priors import PAPER_PRIORS, GammaPrior
from streamppm.predictive.simulation import Simulation

FACTOR = GammaPrior.with_moments(0.3, 1.0)
EXPOSURES = {"even": False, "long-tailed": True}


def log_of(simulation: Simulation) -> pa.Table:
    columns = map(np.concatenate, zip(*simulation.blocks(), strict=True))
    return pa.table(list(columns), ["user", "item", "value"])


def settings(k: int) -> dict[str, Simulation]:
    """5,000 × 2,000, with 0.2 to 0.6 million cells."""

    def of(sides, noise_sd=None, **rest) -> Simulation:
        return Simulation(priors=priors_like(*sides, k, noise_sd), users=5000, items=2000, **rest)

    return {
        "clicks": of(PAPER_PRIORS["D"], theta=0.3, clicks=True),
        "ratings": of((FACTOR, FACTOR), theta=0.05, noise_sd=math.sqrt(k)),
        **{
            f"counts, dispersion {d}": of(PAPER_PRIORS["F"], theta=0.05, dispersion=d)
            for d in (0.1, 0.3)
        },
    }


def known_k(runs: int) -> str:
    rows, seed = [], 0
    for name, k in product(settings(1), (10, 25)):
        rows.append([name, k])
        for long_tail in EXPOSURES.values():
            found = []
            for _ in range(runs):
                log = log_of(
                    replace(settings(k)[name], long_tail=long_tail, seed=(seed := seed + 1))
                )
                found.append(streamppm.estimate(log).advice.k)
            near = sum(abs(each - k) <= 2 for each in found)
            rows[-1].append(f"{min(found)}–{max(found)} ({near} of {runs})")
    return table(["log", "K", *EXPOSURES], rows)


def noise(runs: int) -> str:
    """Users and items have biases, and exposure has its skew, but nothing links the two sides."""
    sizes, rows, seed = [(5000, 2000, 0.04), (1000, 1000, 0.1), (20_000, 300, 0.03)], [], 0
    draws = {
        "clicks": lambda random, bias: np.ones(len(bias)),
        "stars": lambda random, bias: random.normal(3.5 + bias).round().clip(1, 5),
        "Gaussian": lambda random, bias: random.normal(bias),
        "Poisson": lambda random, bias: random.poisson((3 + bias).clip(0)),
        "negative-binomial": lambda random, bias: random.poisson(
            (3 + bias).clip(0) * random.gamma(2, 0.5, len(bias))
        ),
    }
    for name, draw in draws.items():
        rows.append([name])
        for long_tail in EXPOSURES.values():
            blank = advised = 0
            for (users, items, theta), _ in product(sizes, range(runs)):
                shape = {"users": users, "items": items, "theta": theta, "long_tail": long_tail}
                random = np.random.default_rng(seed := seed + 1)
                log = log_of(Simulation(priors=priors_like(FACTOR, FACTOR, 1), seed=seed, **shape))
                bias = random.normal(0, 0.4, users + 1)[log["user"].to_numpy()]
                bias += random.normal(0, 0.4, items + 1)[log["item"].to_numpy()]
                result = streamppm.estimate(
                    log.set_column(2, "value", pa.array(draw(random, bias)))
                )
                blank, advised = blank + (result.spectrum.k == 0), advised + (result.advice.k == 1)
            rows[-1].append(f"{blank} and {advised} of {runs * len(sizes)}")
    return table(["no factors shown, and K = 1 advised", *EXPOSURES], rows)


def paper_grid(runs: int) -> str:
    """The advised K with the spectrum and without, on the first runs of each of the settings."""
    errors, seen = defaultdict(list), defaultdict(int)
    for case in grid(quick=False):
        truth = case.simulation
        seen[setting := (case.prior, truth.priors.k, truth.theta)] += 1
        if seen[setting] <= runs:
            summary = streamppm.summarize(log_of(truth))
            pair = [streamppm.estimate(summary, spectrum=kept).advice for kept in (False, True)]
            errors[case.prior].append(
                [abs(a.k / truth.priors.k - 1) if a else math.inf for a in pair]
            )
    rows = []
    for prior, pairs in errors.items():
        before, after = np.transpose(pairs)
        medians = (f"{np.median(each):.1%}" for each in (before, after))
        rows.append([prior, len(pairs), *medians, sum(after < before), sum(after > before)])
    return table(["prior", "logs", "moments alone", "with the spectrum", "better", "worse"], rows)


TABLES = {"known": known_k, "noise": noise, "grid": paper_grid}
