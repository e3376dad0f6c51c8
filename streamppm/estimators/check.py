"""The prior predictive check: does the log look like those that the advised priors would give?"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from streamppm.accumulators.hashes import pair_hashes
from streamppm.accumulators.moments import Moments
from streamppm.errors import RunWarning
from streamppm.estimators.exposure import zero_filled_variance
from streamppm.estimators.kinds import kind_of
from streamppm.estimators.results import Advice, Comparison, Estimate
from streamppm.options import cores
from streamppm.predictive.forward import predict
from streamppm.predictive.priors import GaussianPriors, Priors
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


def with_check(estimate: Estimate, threads: int | None = None) -> Estimate:
    threads = threads or cores()
    if estimate.segments:
        with ThreadPoolExecutor(threads) as pool:
            checked = pool.map(lambda each: with_check(each, 1), estimate.segments.values())
            estimate = replace(
                estimate, segments=dict(zip(estimate.segments, checked, strict=True))
            )
    advice, panel = estimate.advice, estimate.summary.statistics.panel
    if advice is None or not len(panel.value) or advice.k > MOST_PRODUCTS // FEWEST_CELLS:
        return estimate
    random = np.random.default_rng(0)
    users, items = _cells(estimate, advice, random)
    logs, steps = Replicates(advice.priors, users, items, DRAWS, random), _steps(estimate, advice)

    def measure(own_random: np.random.Generator) -> list[list[float]]:
        forms = [values := logs.draw(own_random)]
        if len(steps):  # a rating is written as the nearest step of its scale
            forms.append(steps[np.digitize(np.sort(values), (steps[1:] + steps[:-1]) / 2)])
        return list(map(_statistics, forms))

    with ThreadPoolExecutor(threads) as pool:
        drawn, *written = np.stack(list(pool.map(measure, random.spawn(DRAWS))), axis=1)
    predicted = [*_moments(advice.priors), *np.median(drawn[:, 2:4], axis=0), drawn[:, 4].mean()]
    possible = np.vstack([drawn, *written, predicted, *_unresolved(drawn, len(users))])
    columns = _of_log(estimate, advice), predicted, possible.min(axis=0), possible.max(axis=0)
    check = [
        Comparison(name, *map(float, row)) for name, *row in zip(STATISTICS, *columns, strict=True)
    ]
    return replace(estimate, check=check, warnings=[*estimate.warnings, *_misfit(check, advice)])


def is_outside(comparison: Comparison) -> bool:
    return not comparison.low <= comparison.log <= comparison.high


def which_cells(advice: Advice) -> str:
    if advice._exposed is None:
        return "the logged cells"
    share = "all cells" if advice._exposed == 1 else "the exposed cells"
    return f"{share}, with absent ones as zeros"


def _cells(estimate: Estimate, advice: Advice, random: np.random.Generator) -> tuple[Ints, Ints]:
    """Those to draw. Cells that share an id vary together, so they are spread as the log's are."""
    log, panel = estimate.log, estimate.summary.statistics.panel
    most = min(MOST_CELLS, MOST_PRODUCTS // advice.k)
    if panel.is_cut_short(log.cells):  # one of many segments
        most = min(most, MOST_CELLS // 8)
    if advice._exposed is None:
        hashes = pair_hashes(panel.user, panel.item)
        kept = np.argpartition(hashes, min(most, len(hashes)) - 1)[:most]
        kept = kept[np.argsort(hashes[kept])]  # so that the order of the rows changes nothing
        sides = [panel.user[kept], panel.item[kept]]
    else:
        whole = min(log.users * log.items, 2**62)
        chosen = random.choice(whole, min(most, math.ceil(advice._exposed * whole)), replace=False)
        sides = list(np.divmod(chosen, log.items))
    users, items = (np.unique(side, return_inverse=True)[1] for side in sides)
    return users, items


def _steps(estimate: Estimate, advice: Advice) -> Floats:
    if advice.likelihood == "gaussian" and kind_of(estimate.summary) == "ratings":
        steps = np.unique(estimate.summary.statistics.panel.value)
        if len(steps) <= _MOST_STEPS and advice._exposed is None:
            return steps
    return np.empty(0)


def _statistics(values: Floats) -> list[float]:
    quantiles = np.sort(values)[np.ceil(_QUANTILES * len(values)).astype(int) - 1]
    return [values.mean(), values.std(), *quantiles, np.mean(values == 0)]


def _moments(priors: Priors) -> tuple[float, float]:
    """Exact, since a draw seldom reaches far enough into a long tail to show its spread."""
    noise_sd, offset = None, 0.0
    if isinstance(priors, GaussianPriors):
        noise_sd, offset = math.sqrt(priors.noise_variance), priors.offset
    user, item = priors.user, priors.item
    found = predict(priors.k, user.mean, user.variance, item.mean, item.variance, noise_sd)
    return found.mean - offset, math.sqrt(found.variance)


def _unresolved(drawn: Floats, cells: int) -> Iterator[list[float]]:
    """What is rarer than one cell of a draw cannot be told from nothing."""
    if drawn[:, 4].min() == 1:
        yield _statistics(np.eye(1, cells)[0])
    if drawn[:, 4].max() == 0:
        yield [*drawn[0, :4], 1 / cells]


def _of_log(estimate: Estimate, advice: Advice) -> list[float]:
    """The quantiles are the panel's, and the rest is the whole log's."""
    cells, values = estimate.summary.statistics.moments, estimate.summary.statistics.panel.value
    if advice.likelihood == "poisson" and cells.minimum < 0:  # each pair is taken for a click
        cells, values = Moments(cells.n, mean=1.0), np.ones(1)
    logged = min(estimate.log.density / advice._exposed, 1) if advice._exposed else 1
    weights = np.append(np.full(len(values), logged / len(values)), 1 - logged)
    values = np.append(values, 0.0)
    quantiles = np.quantile(values, _QUANTILES, method="inverted_cdf", weights=weights)
    sd = math.sqrt(zero_filled_variance(cells, logged))
    return [logged * cells.mean, sd, *quantiles, 1 - logged * (1 - cells.zeros / cells.n)]


def _misfit(check: list[Comparison], advice: Advice) -> Iterator[RunWarning]:
    if parted := list(filter(is_outside, check)):
        gaps = ", ".join(
            f"{STATISTICS[each.statistic]} {shown(each, each.predicted)} (the log's is "
            f"{shown(each, each.log)})"
            for each in parted
        )
        yield RunWarning(
            "prior_misfit",
            f"The priors do not describe this log well. Over {which_cells(advice)}, they predict: "
            f"{gaps}. Take them as a starting point."
            + " The settings of ALS do not depend on them."
            * bool(advice.als),
        )


def shown(comparison: Comparison, figure: float) -> str:
    if comparison.statistic == "zeros":
        digits = 3 if figure < 0.99 or figure == 1 else 3 - math.floor(math.log10(1 - figure))
        return f"{100 * figure:.{digits}g}%"
    return f"{figure:,.0f}" if 100 <= abs(figure) < 1e15 else f"{figure:.3g}"
