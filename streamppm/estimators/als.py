"""Settings for weighted ALS, from how clicks are spread over users and items, and their count.

The constants are those that `benchmarks.ranking.constants` finds.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.summary import Summary
from streamppm.estimators.evidence import Evidence
from streamppm.predictive.popularity import Tally
from streamppm_native.arrays import Floats

SWEEPS = 15
ALPHA_SCALE, LEAST_ALPHA, MOST_ALPHA = 11.0, 2.0, 256.0
SHARE_OF_EDGE, RICH_COUNT, LEAST_SHARE = 0.6, 140, 0.1
FEWEST_FACTORS, MOST_FACTORS = 64, 256
SPARK_SCALE = 0.55  # busy ids, which hold most clicks, have more than the mean; by simulation


@dataclass(frozen=True)
class ALS:
    """Settings of weighted ALS, with the meanings that `implicit` gives them."""

    factors: int
    regularization: float
    alpha: float


class Activity(NamedTuple):
    """Ids in groups that have about as many clicks."""

    clicks: Floats  # of each id
    ids: Floats

    @classmethod
    def of(cls, sizes: Tally, click_share: float, ids_each: float = 1) -> Self:
        groups = (2 * np.log2(sizes.cells)).astype(np.intp)
        ids = np.bincount(groups, sizes.ids).astype(np.float64)
        totals = np.bincount(groups, sizes.ids * sizes.cells)
        return cls(totals[ids > 0] / ids[ids > 0] * click_share, ids[ids > 0] * ids_each)

    @property
    def mean(self) -> float:
        return float(np.average(self.clicks, weights=self.ids))


@dataclass(frozen=True)
class ClickFacts:
    """A click is a cell whose value is above 0."""

    users: Activity
    items: Activity
    click_share: float  # of the cells
    count: float | None  # of the spectrum's factors
    ends_sharply: bool
    is_weighted: bool  # by 1 + log(1 + value). A rating says nothing of how often.

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        users, items, share = evidence.users, evidence.items, _share(evidence.summary)
        spectrum = evidence.spectrum("presence")
        return cls(
            Activity.of(users.sizes, share, users.table.distinct / len(users.table)),
            Activity.of(items.sizes, share),
            share,
            spectrum.k if spectrum else None,
            spectrum is not None and spectrum.ending == "cliff",
            evidence.kind not in ("clicks", "ratings"),
        )

    def of_part(self, user_cells: NDArray[Any], item_cells: NDArray[Any]) -> Self:
        """For some of the log's cells. A count that fades grows as about the root of the data."""
        sizes = Tally.of(user_cells), Tally.of(item_cells)
        users, items = (Activity.of(each, self.click_share) for each in sizes)
        part = replace(self, users=users, items=items)
        growth = 1 if self.ends_sharply else math.sqrt(part.clicks / self.clicks)
        return replace(part, count=self.count and self.count * growth)

    @property
    def clicks(self) -> float:
        return float(self.items.clicks @ self.items.ids)

    def als(self, factors: int | None) -> ALS:
        return ALS(factors or self.factors, rounded(self.regularization(self.alpha)), self.alpha)

    @property
    def factors(self) -> int:
        """λ, and not their number, keeps factors from overfitting: more cost time, but no recall.
        Below a count that fades lie many weak ones, which together are worth a few percent."""
        wanted = MOST_FACTORS
        if self.count is not None:
            wanted = 16 * math.ceil(self.count * (8 if self.ends_sharply else 32) / 16)
        sides = (round(side.ids.sum()) for side in (self.users, self.items))
        return min(max(wanted, FEWEST_FACTORS), MOST_FACTORS, *sides)

    @property
    def alpha(self) -> float:
        """The fewer clicks a user has among the more items, the more each must weigh. A sample of
        users gives the same."""
        alpha = ALPHA_SCALE * math.sqrt(self.items.ids.sum()) / self.users.mean
        return rounded(min(max(alpha, LEAST_ALPHA), MOST_ALPHA))

    def regularization(self, alpha: float) -> float:
        """A direction whose pull is below λ shrinks to nothing, so λ goes by the pull of noise.
        Where the log has more factors than a model can hold, no room is left for noise."""
        share = SHARE_OF_EDGE / (1 + ((self.count or 0) / RICH_COUNT) ** 2)
        return max(share, LEAST_SHARE) * self.noise_edge(alpha)

    def noise_edge(self, alpha: float) -> float:
        """About the largest singular value of the weighted residuals, if popularity were all.

        A cell with chance p is scored αp / (1 + (α − 1) p), which gives its residual's variance.
        """
        users, items = self.users, self.items
        chance = -np.expm1(-np.outer(users.clicks, items.clicks) / self.clicks)
        chance = chance.clip(max=0.99)  # so that a full matrix has some noise
        variance = chance * (1 - chance) * (alpha / (1 + (alpha - 1) * chance)) ** 2
        by_user, by_item = variance @ items.ids, users.ids @ variance
        return sum(
            math.sqrt(np.average(sums, weights=sums * side.ids))
            for sums, side in ((by_user, users), (by_item, items))
        )

    def for_spark(self, als: ALS) -> tuple[float, float]:
        """Spark's alpha and regParam. It adds 1 to the one, and scales the other by id's clicks."""
        typical = math.sqrt(self.users.mean * self.items.mean)
        return max(als.alpha - 1, 0), SPARK_SCALE * als.regularization / typical


def rounded(setting: float) -> float:
    return float(f"{setting:.3g}")


def _share(summary: Summary) -> float:
    """Of the cells that are clicks. No statistic counts negative values, so those are estimated."""
    cells, sample = summary.statistics.moments, summary.statistics.panel.value
    share = 1 - cells.zeros / cells.n
    if cells.minimum < 0 and len(sample):
        share = float(np.mean(sample > 0))
    elif cells.minimum < 0 < cells.maximum:
        share = NormalDist().cdf(cells.mean / math.sqrt(cells.variance))
    return max(share, 1 / cells.n)
