"""Compares how much of the values' pattern users share.

Poisson priors can match counts that are noisier than Poisson in every other statistic, by taking
the noise for more factors. But noise is shared by nobody.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from streamppm.accumulators.hashes import ALL_HASHES, id_hashes, in_sample
from streamppm.accumulators.numbering import ranks_of
from streamppm.estimators.check.comparison import DRAWS, MOST_PRODUCTS, Comparison
from streamppm.estimators.evidence import Evidence
from streamppm.estimators.likelihoods.base import Match
from streamppm.estimators.rectangles import Rectangles
from streamppm.predictive.replicates import Replicates
from streamppm_native.arrays import Floats, Ints

MOST_CELLS, FEWEST_CELLS = 20_000, 3000
PATTERN_MATTERS = 0.4  # it follows 1/K, and a K̂ that is sound may be a third off
Block = tuple[Ints, Ints, Floats]


def compare_pattern(
    evidence: Evidence, match: Match, random: np.random.Generator
) -> Iterator[Comparison]:
    cells, most = evidence.summary.statistics.moments, MOST_PRODUCTS // match.priors.k
    if cells.is_constant or cells.minimum < 0:
        return
    if evidence.summary.statistics.panel.is_cut_short(cells.n):  # one of many segments
        most = min(most, MOST_CELLS // 4)
    most = min(most, MOST_CELLS)
    block = (
        _any_block(evidence, most / match.exposed) if match.exposed else _busiest(evidence, most)
    )
    if len(block[0]) < FEWEST_CELLS:
        return
    order = np.lexsort(block)  # so that the order of the rows changes nothing
    users, items = (np.unique(keys[order], return_inverse=True)[1] for keys in block[:2])
    of_log = Pattern(users, items, True).of(block[2][order])
    if match.exposed:
        shape = users.max() + 1, items.max() + 1
        size = min(round(match.exposed * math.prod(shape)), most)
        users, items = np.divmod(random.choice(math.prod(shape), size, replace=False), shape[1])
    logs = Replicates(match.priors, users, items, DRAWS, random)
    pattern = Pattern(users, items, bool(cells.zeros))
    with ThreadPoolExecutor(evidence.threads) as pool:
        drawn = list(pool.map(lambda own: pattern.of(logs.draw(own)), random.spawn(DRAWS)))
    slack = PATTERN_MATTERS * max(of_log, float(np.median(drawn)))
    yield Comparison.with_draws("pattern", of_log, np.array(drawn), slack)


class Pattern:
    """The mean product over rectangles of log(1 + value), less its user's and item's means, and
    in standard deviations. It is about 1/K for K factors without noise."""

    def __init__(self, users: Ints, items: Ints, logs_zeros: bool) -> None:
        self._sides, self._logs_zeros = (users, items), logs_zeros
        self._rectangles = Rectangles(users, items)
        self._weight = self._rectangles.total(np.ones(len(users)))

    def of(self, values: Floats) -> float:
        is_logged = (values > 0) | self._logs_zeros
        residuals = np.log1p(values)
        for ids in 2 * self._sides:
            means = np.bincount(ids, residuals) / np.bincount(ids, is_logged).clip(min=1)
            residuals -= means[ids] * is_logged
        weight = (
            self._weight if is_logged.all() else self._rectangles.total(is_logged.astype(float))
        )
        variance = float(residuals @ residuals) / max(int(is_logged.sum()), 1)
        if not weight or variance < 1e-20:
            return 0.0
        return self._rectangles.total(residuals) / weight / variance**2


def _busiest(evidence: Evidence, most: int) -> Block:
    """The cells of the busiest users for the most popular items, which have most rectangles."""
    panel, ranks = evidence.summary.statistics.panel, []
    for keys in (panel.user, panel.item):
        ids, count = ranks_of(keys)
        cells, distinct = np.bincount(ids), np.empty(count, np.int64)
        distinct[ids] = keys
        order = np.lexsort((id_hashes(distinct), -cells))
        ranks.append(np.cumsum(cells[order])[np.argsort(order)][ids])
    later = np.maximum(*ranks)
    kept = later < np.partition(later, most)[most] if most < len(later) else later > 0
    return panel.user[kept], panel.item[kept], panel.value[kept]


def _any_block(evidence: Evidence, size: float) -> Block:
    """Here the busiest ids have the largest factors, so they are not drawn from the priors."""
    panel, log = evidence.summary.statistics.panel, evidence.log
    share = size / (log.users * log.items)
    of_users = min(math.sqrt(share), (panel.ceiling + 1) / 2**64)
    ceilings = [min(int(each * 2**64), ALL_HASHES) for each in (of_users, share / of_users)]
    kept = in_sample(panel.user, ceilings[0]) & in_sample(panel.item, ceilings[1])
    return panel.user[kept], panel.item[kept], panel.value[kept]
