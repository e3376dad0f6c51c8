"""The prior predictive check: does the log look like those that the advised priors would give?"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from streamppm.accumulators.hashes import pair_hashes
from streamppm.accumulators.moments import Moments
from streamppm.estimators.evidence import Evidence
from streamppm.estimators.exposure import zero_filled_variance
from streamppm.estimators.likelihoods.base import Match
from streamppm.phrases import number
from streamppm.predictive.replicates import Replicates
from streamppm_native.arrays import Floats, Ints

STATISTICS = {
    "mean": "mean",
    "sd": "standard deviation",
    "median": "median",
    "p99": "99th percentile",
    "zeros": "share of zeros",
}
_QUANTILES = np.array([0.5, 0.99])
# One more draw falls outside the range of 99 with chance 2%, and on any of five at most 10%.
DRAWS = 99
MOST_CELLS, MOST_PRODUCTS, FEWEST_CELLS = 1 << 14, 1 << 21, 100  # of one draw
_MOST_STEPS = 101  # of a rating scale


@dataclass(frozen=True)
class Comparison:
    """A statistic of the log, beside what logs drawn from the advised priors show."""

    statistic: str
    log: float
    predicted: float
    low: float
    high: float

    @property
    def label(self) -> str:
        return STATISTICS[self.statistic]

    @property
    def is_outside(self) -> bool:
        return not self.low <= self.log <= self.high

    def shown(self, figure: float) -> str:
        if self.statistic == "zeros":
            digits = 3 if figure < 0.99 or figure == 1 else 3 - math.floor(math.log10(1 - figure))
            return f"{100 * figure:.{digits}g}%"
        return number(figure)


def check_priors(evidence: Evidence, match: Match) -> list[Comparison] | None:
    priors, random = match.priors, np.random.default_rng(0)
    if not len(evidence.summary.statistics.panel.value) or priors.k > MOST_PRODUCTS // FEWEST_CELLS:
        return None
    users, items = _cells(evidence, match, random)
    logs, steps = Replicates(priors, users, items, DRAWS, random), _steps(evidence, match)

    def measure(own_random: np.random.Generator) -> list[list[float]]:
        forms = [values := logs.draw(own_random)]
        if len(steps):  # a rating is written as the nearest step of its scale
            forms.append(steps[np.digitize(np.sort(values), (steps[1:] + steps[:-1]) / 2)])
        return list(map(_statistics, forms))

    with ThreadPoolExecutor(evidence.threads) as pool:
        drawn, *written = np.stack(list(pool.map(measure, random.spawn(DRAWS))), axis=1)
    exact = priors.moments()  # a draw seldom reaches far enough into a long tail to show its spread
    quantiles = np.median(drawn[:, 2:4], axis=0)
    predicted = [exact.mean, math.sqrt(exact.variance), *quantiles, drawn[:, 4].mean()]
    possible = np.vstack([drawn, *written, predicted, *_unresolved(drawn, len(users))])
    low, high = possible.min(axis=0), possible.max(axis=0)
    if len(steps):  # and a quantile between two steps may be either
        either = np.searchsorted(steps, quantiles)
        low[2:4] = np.minimum(low[2:4], steps.take(either - 1, mode="clip"))
        high[2:4] = np.maximum(high[2:4], steps.take(either, mode="clip"))
    columns = _of_log(evidence, match), predicted, low, high
    return [
        Comparison(name, *map(float, row)) for name, *row in zip(STATISTICS, *columns, strict=True)
    ]


def which_cells(exposed: float | None) -> str:
    if exposed is None:
        return "the logged cells"
    return f"{'all cells' if exposed == 1 else 'the exposed cells'}, with absent ones as zeros"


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


def _steps(evidence: Evidence, match: Match) -> Floats:
    if not match.priors.gives_counts and evidence.kind == "ratings":
        steps = np.unique(evidence.summary.statistics.panel.value)
        if len(steps) <= _MOST_STEPS and match.exposed is None:
            return steps
    return np.empty(0)


def _statistics(values: Floats) -> list[float]:
    quantiles = np.sort(values)[np.ceil(_QUANTILES * len(values)).astype(int) - 1]
    return [values.mean(), values.std(), *quantiles, np.mean(values == 0)]


def _unresolved(drawn: Floats, cells: int) -> Iterator[list[float]]:
    """What is rarer than one cell of a draw cannot be told from nothing."""
    if drawn[:, 4].min() == 1:
        yield _statistics(np.eye(1, cells)[0])
    if drawn[:, 4].max() == 0:
        yield [*drawn[0, :4], 1 / cells]


def _of_log(evidence: Evidence, match: Match) -> list[float]:
    """The quantiles are the panel's, and the rest is the whole log's."""
    cells, values = evidence.summary.statistics.moments, evidence.summary.statistics.panel.value
    if match.priors.gives_counts and cells.minimum < 0:  # each pair is taken for a click
        cells, values = Moments(cells.n, mean=1.0), np.ones(1)
    logged = min(evidence.log.density / match.exposed, 1) if match.exposed else 1
    weights = np.append(np.full(len(values), logged / len(values)), 1 - logged)
    values = np.append(values, 0.0)
    quantiles = np.quantile(values, _QUANTILES, method="inverted_cdf", weights=weights)
    sd = math.sqrt(zero_filled_variance(cells, logged))
    return [logged * cells.mean, sd, *quantiles, 1 - logged * (1 - cells.zeros / cells.n)]
