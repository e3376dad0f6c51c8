"""Which logs each experiment draws, and the ways in which each log is read."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from streamppm.estimators.likelihoods import priors_like
from streamppm.predictive.priors import PAPER_PRIORS
from streamppm.predictive.simulation import Simulation

PRIORS = ("A", "D", "F")
KS = (25, 50, 75, 100, 125, 150)
THETAS = (0.01, 0.02, 0.03, 0.04, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.9, 0.92, 0.94, 0.96, 0.98, 1.0)
SIDE = 1000


@dataclass(frozen=True)
class View:
    """What the estimator is told of a log, and how many of its users it keeps."""

    name: str
    knows_theta: bool = False
    knows_shape: bool = False
    max_users: int | None = None


@dataclass(frozen=True)
class Case:
    prior: str
    simulation: Simulation
    views: tuple[View, ...]


AS_IN_PAPER = View("paper", knows_theta=True, knows_shape=True)
UNAIDED = View("unaided")


def repeated(prior: str, ks: tuple[int, ...], runs: int, *views: View, **log) -> Iterator[Case]:
    """A log's seed follows from its settings, so no run depends on which others are made."""
    user, item = PAPER_PRIORS[prior]
    for k, run in product(ks, range(runs)):
        simulation = Simulation(priors=priors_like(user, item, k), **log)
        seed = zlib.crc32(repr((prior, k, run, sorted(log.items()))).encode())
        yield Case(prior, replace(simulation, seed=seed), views)


def grid(quick: bool) -> Iterator[Case]:
    """§4.2 of the paper."""
    ks, runs, side = (KS[:1], 2, 200) if quick else (KS, 30, SIDE)
    for prior, theta in product(PRIORS, THETAS):
        yield from repeated(prior, ks, runs, AS_IN_PAPER, users=side, items=side, theta=theta)


def sparse(quick: bool) -> Iterator[Case]:
    """Logs of 200,000 cells, with 100 or 20 cells a user."""
    ks, runs = (KS[:1], 1) if quick else (KS, 30)
    shapes = ((2000, 0.05), (10_000, 0.01))
    for prior, long_tail, (users, theta) in product(PRIORS, (False, True), shapes):
        yield from repeated(
            prior, ks, runs, UNAIDED, users=users, items=2000, theta=theta, long_tail=long_tail
        )


def sampled(quick: bool) -> Iterator[Case]:
    """The same log with all its users, and with a tenth of them."""
    users, runs = (5000, 1) if quick else (200_000, 50)
    views = (UNAIDED, View("tenth", max_users=users // 10))
    for prior, long_tail in product(PRIORS, (False, True)):
        yield from repeated(
            prior, KS[:1], runs, *views, users=users, items=2000, theta=0.01, long_tail=long_tail
        )


def unlogged_zeros(quick: bool) -> Iterator[Case]:
    """Prior A is left out: its counts are never zero."""
    ks, runs, side = (KS[:1], 1, 300) if quick else (KS, 10, SIDE)
    views = (UNAIDED, View("shape", knows_shape=True))
    for prior, long_tail, theta in product("DF", (False, True), (0.02, 0.1, 0.5)):
        log = {"users": side, "items": side, "theta": theta, "long_tail": long_tail}
        yield from repeated(prior, ks, runs, *views, log_zeros=False, **log)


def overdispersed(quick: bool) -> Iterator[Case]:
    runs, side = (1, 300) if quick else (30, SIDE)
    for prior, dispersion in product(PRIORS, (0.01, 0.1, 1.0)):
        log = {"users": side, "items": side, "theta": 0.2, "dispersion": dispersion}
        yield from repeated(prior, KS[:1], runs, UNAIDED, **log)


EXPERIMENTS = {
    experiment.__name__: experiment
    for experiment in (sparse, unlogged_zeros, overdispersed, sampled, grid)
}
