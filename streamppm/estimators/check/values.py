"""Compares the values themselves, whoever's they are."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from streamppm.accumulators.hashes import pair_hashes
from streamppm.accumulators.moments import Moments
from streamppm.estimators.check.comparison import DRAWS, MATTERS, MOST_PRODUCTS, Comparison
from streamppm.estimators.evidence import Evidence
from streamppm.estimators.exposure import zero_filled_variance
from streamppm.estimators.likelihoods.base import Match
from streamppm.predictive.priors import Priors
from streamppm.predictive.replicates import Replicates
from streamppm.predictive.simulation import nearest_steps
from streamppm_native.arrays import Floats, Ints

NAMES = "mean", "sd", "median", "p90", "p99", "zeros", "ones"
_MOMENTS, _QUANTILES, _SHARES = slice(0, 2), slice(2, 5), slice(5, 7)
_LEVELS = np.array([0.5, 0.9, 0.99])
MOST_CELLS = 1 << 14  # of one draw
FREAKS = 0.001  # the share of the largest values, which alone can decide a long tail's moments
SHARE_MATTERS, SDS_MATTER = 0.1, 0.2
CURVE_LEVELS = 1 / (1 + np.geomspace(100, FREAKS, 60))


class Curves(NamedTuple):
    """Quantiles at CURVE_LEVELS, to plot."""

    log: Floats
    replicates: Floats


def compare_values(
    evidence: Evidence, match: Match, random: np.random.Generator
) -> tuple[list[Comparison], Curves]:
    priors, (users, items) = match.priors, _cells(evidence, match, random)
    logs = Replicates(priors, users, items, DRAWS, random)
    steps = evidence.steps if priors.is_symmetric and match.exposed is None else np.empty(0)

    def measure(own_random: np.random.Generator) -> tuple[list[list[float]], Floats]:
        values = np.sort(logs.draw(own_random))
        written = nearest_steps(values, steps) if priors.is_linear else _capped(values)
        exact = _statistics(values)
        both = [exact, exact if written is values else _statistics(written)]
        return both, _quantiles(values, CURVE_LEVELS)

    with ThreadPoolExecutor(evidence.threads) as pool:
        figures, curves = zip(*pool.map(measure, random.spawn(DRAWS)), strict=True)
    drawn, written = np.stack(figures, axis=1)
    predicted = np.median(drawn, axis=0)
    predicted[_SHARES] = drawn[:, _SHARES].mean(axis=0)
    if priors.is_linear:  # a draw seldom reaches far enough into a long tail to show its spread
        predicted[_MOMENTS] = priors.moments().mean, math.sqrt(priors.moments().variance)
    log, without_freaks, curve = _of_log(evidence, match)
    possible = np.vstack([drawn, written, *_unresolved(drawn, len(users))])
    slack = _slack(priors, log)
    if len(steps):  # a quantile between two steps may be either
        either = np.searchsorted(steps, predicted[_QUANTILES])
        possible = np.vstack([possible, predicted, predicted])
        possible[-2:, _QUANTILES] = steps.take([either - 1, either], mode="clip")
    elif not priors.is_linear:
        # Its moments are judged without their freaks, and the range grows by what those add.
        middle = np.median(written, axis=0)
        capped = np.vstack([written, middle - slack, middle + slack])
        possible = np.vstack([possible, capped + (log - without_freaks)])
    columns = zip(NAMES, log, predicted, possible.T, slack, strict=True)
    compared = [Comparison.of(*column) for column in columns]
    return compared if priors.gives_counts else compared[:-1], Curves(curve, np.array(curves))


def _slack(priors: Priors, log: Floats) -> Floats:
    """The differences that do not matter. Large values that lie close together get less."""
    slack = MATTERS * np.minimum(np.abs(log), log[4] - log[2])
    slack[1] = MATTERS * log[1]
    if priors.is_symmetric:
        slack = slack.clip(max=SDS_MATTER * log[1])
    slack[_QUANTILES] = slack[_QUANTILES].clip(min=priors.gives_counts)
    slack[_SHARES] = np.minimum(SHARE_MATTERS, MATTERS * (1 - log[_SHARES]))
    return np.asarray(slack)


def _cells(evidence: Evidence, match: Match, random: np.random.Generator) -> tuple[Ints, Ints]:
    """Those to draw. Cells that share an id vary together, so they are spread as the log's are."""
    log, panel = evidence.log, evidence.summary.statistics.panel
    most = min(MOST_CELLS, MOST_PRODUCTS // match.priors.k)
    if panel.is_cut_short(log.cells):  # one of many segments
        most = min(most, MOST_CELLS // 8)
    if match.exposed is None:
        hashes = pair_hashes(panel.user, panel.item)
        kept = np.argpartition(hashes, min(most, len(hashes)) - 1)[:most]
        kept = kept[np.argsort(hashes[kept])]  # so that the order of the rows changes nothing
        sides = [panel.user[kept], panel.item[kept]]
    else:
        whole = min(log.users * log.items, 2**62)
        chosen = random.choice(whole, min(most, math.ceil(match.exposed * whole)), replace=False)
        sides = list(np.divmod(chosen, log.items))
    users, items = (np.unique(side, return_inverse=True)[1] for side in sides)
    return users, items


def _quantiles(ordered: Floats, levels: Floats) -> Floats:
    return ordered.take(np.ceil(levels * len(ordered)).astype(np.int64) - 1)


def _with_zeros(ordered: Floats, share: float, levels: Floats) -> Floats:
    """The quantiles, if these are only a share of the values, and the others are 0."""
    below = share * np.searchsorted(ordered, 0) / len(ordered)
    own = np.where(levels <= below, levels, levels - (1 - share))
    return np.where(
        (levels > below) & (own <= below), 0, _quantiles(ordered, own.clip(min=0) / share)
    )


def _capped(ordered: Floats) -> Floats:
    return ordered.clip(max=_quantiles(ordered, CURVE_LEVELS[-1:]))


def _statistics(ordered: Floats) -> list[float]:
    shares = np.mean(ordered == 0), np.mean(ordered == 1)
    return [ordered.mean(), ordered.std(), *_quantiles(ordered, _LEVELS), *shares]


def _unresolved(drawn: Floats, cells: int) -> Iterator[list[float]]:
    """What is rarer than one cell of a draw cannot be told from nothing."""
    if drawn[:, _SHARES.start].min() == 1:
        yield _statistics(np.eye(1, cells, cells - 1)[0])


def _of_log(evidence: Evidence, match: Match) -> tuple[Floats, Floats, Floats]:
    """Its statistics, the same with the freaks capped, and its curve. The quantiles and the ones
    are the panel's, and the rest is the whole log's."""
    cells, values = evidence.summary.statistics.moments, evidence.summary.statistics.panel.value
    if match.priors.gives_counts and cells.minimum < 0:  # each pair is taken for a click
        cells, values = Moments(cells.n, mean=1.0), np.ones(1)
    logged = min(evidence.log.density / match.exposed, 1) if match.exposed else 1
    quantiles = _with_zeros(np.sort(values), logged, np.concatenate([_LEVELS, CURVE_LEVELS]))
    moments = [logged * cells.mean, math.sqrt(zero_filled_variance(cells, logged))]
    shares = [1 - logged * (1 - cells.zeros / cells.n), logged * np.mean(values == 1)]
    rest, capped = [*quantiles[: len(_LEVELS)], *shares], values.clip(max=quantiles[-1])
    without_freaks = np.array([capped.mean(), capped.std(), *rest])
    return np.array([*moments, *rest]), without_freaks, quantiles[len(_LEVELS) :]
