"""Takes the spectrum of a sample of users, and projects its count to the whole log."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from streamppm.accumulators.hashes import ALL_HASHES, in_sample
from streamppm.accumulators.numbering import ranks_of
from streamppm.accumulators.populations import PANELS_CELLS
from streamppm.accumulators.reserve import ENOUGH_PANELS, WELL_LINKED
from streamppm.accumulators.statistics import Statistics
from streamppm.estimators.spectrum.count import LEVEL, count, count_of_sample, spread
from streamppm.estimators.spectrum.matrix import PanelMatrix
from streamppm.estimators.spectrum.reserve_matrix import Entries, adds_to_panel, reserve_matrix
from streamppm.estimators.spectrum.search import Seeker, has_spare_directions
from streamppm.estimators.spectrum.subspace import Curve, Mapper
from streamppm_native.arrays import Floats

MOST_FACTORS = 512
WIDTHS, DEEP_WIDTHS = (64, 192, 576), (32, 64)
WORK = 4 * 10**8
RICH_PANEL = 64  # factors: it shows how their number grows, and the reserve would take far longer
MOST_GROWTH = 0.8  # as a power of the number of users
THIN_LINKAGE, THIN_SAMPLE = 15, 64  # a sample must also rule out the factors that all users show


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    level: float


@dataclass(frozen=True)
class PanelFacts:
    users: int
    cells: int
    share: float  # of the log's users
    k: int


@dataclass(frozen=True)
class Spectrum:
    of: str  # "presence", "values" or "logs"
    k: int  # for the whole log; 0 if no factors show
    ending: str  # "cliff", "fades" or "capped"
    interval: Interval
    panel: PanelFacts
    singular_values: list[float] = field(repr=False)
    held_out: list[float] = field(repr=False)
    # Not in the JSON. A factor shows if its share of the variance is well above 1 / linkage.
    linkage: float = field(repr=False)

    @property
    def baseline(self) -> str:
        """What explains a log that has no factors."""
        return "popularity" if self.of == "presence" else "the biases"

    @property
    def is_thin(self) -> bool:
        """Whether it could well miss factors that are there."""
        return self.linkage < (THIN_LINKAGE if self.panel.share == 1 else THIN_SAMPLE)


class _Sampled(NamedTuple):
    matrix: PanelMatrix
    quarter: Callable[[], PanelMatrix | None]  # that of a quarter of its users
    users: int
    cells: int
    is_whole: bool


def spectrum_of(
    statistics: Statistics,
    of: str,
    entries: Floats,
    of_reserve: Entries,
    threads: int,
    seed: int = 0,
) -> Spectrum | None:
    """`entries` lie as the panel's cells do."""
    if not (np.count_nonzero(entries) if of == "presence" else len(entries)):
        return None
    panel = statistics.panel
    # Segments that share a budget of cells share the work too.
    work = WORK * panel.limit // PANELS_CELLS if panel.is_cut_short(statistics.moments.n) else WORK
    with ThreadPoolExecutor(threads) as pool:
        of_panel, reserve = cache(partial(_panel, statistics, of, entries, seed)), None
        if _needs_reserve(statistics, of_panel):
            reserve = _reserve(statistics, None if of == "presence" else of_reserve, seed, pool.map)
        sample, search, curve = _searched(of_panel, reserve, Seeker(of, WIDTHS, work, pool.map))
        share = 1.0 if sample.is_whole else min(sample.users / statistics.users.distinct, 1)
        trivial = sample.matrix.trivial_directions
        found, growth = (count if share == 1 else count_of_sample)(curve, trivial), 1.0
        is_capped = found.k >= min(len(curve.held_out), MOST_FACTORS)
        may_grow = share < 1 and found.k > 0 and not (found.is_cliff or is_capped)
        if may_grow and (quarter := sample.quarter()):
            growth = share ** -_growth_rate(count(search.curve(quarter), trivial).k, found.k)

    def factors(directions: float) -> int:
        biases = of == "values" and directions > 0  # they were taken out, and need one of their own
        sides = (statistics.users.distinct, len(statistics.items))
        return min(round(directions) + biases, MOST_FACTORS, *sides)

    low, high = spread(curve, trivial)
    return Spectrum(
        of,
        factors(found.k * growth),
        "cliff" if found.is_cliff else "capped" if is_capped else "fades",
        # A count may stop growing, or grow as fast as the users.
        Interval(factors(low), factors(high / share if may_grow else high), LEVEL),
        PanelFacts(sample.users, sample.cells, share, factors(found.k)),
        curve.singular_values.tolist(),
        curve.held_out.tolist(),
        sample.matrix.linkage if share == 1 else sample.matrix.typical_linkage,
    )


def _needs_reserve(statistics: Statistics, panel: Callable[[], _Sampled]) -> bool:
    """One that has grown large says by itself that the panel is thin."""
    if not adds_to_panel(statistics):
        return False
    is_large = len(statistics.reserve.keys) > (ENOUGH_PANELS + 1) * len(statistics.panel.user)
    return is_large or panel().matrix.typical_linkage ** 2 < WELL_LINKED


def _searched(
    panel: Callable[[], _Sampled], reserve: _Sampled | None, wide: Seeker
) -> tuple[_Sampled, Seeker, Curve]:
    """A large log's sample is first searched deeply for a few factors, which is quick."""
    if reserve or not panel().is_whole:
        sample = reserve or panel()
        deep = wide._replace(widths=DEEP_WIDTHS if reserve else DEEP_WIDTHS[:1], is_deep=True)
        first, width = deep.first_fold(sample.matrix)
        if has_spare_directions(first):
            return sample, deep, deep.all_folds(sample.matrix, first, width)
    first, width = wide.first_fold(panel().matrix)
    if reserve and count(first, 0).k < RICH_PANEL:
        wider = wide._replace(widths=WIDTHS[1:])
        return reserve, wider, wider.curve(reserve.matrix)
    return panel(), wide, wide.all_folds(panel().matrix, first, width)


def _panel(statistics: Statistics, of: str, entries: Floats, seed: int) -> _Sampled:
    panel, is_presence = statistics.panel, of == "presence"
    logged = entries != 0 if is_presence else slice(None)
    user, item, value = panel.user[logged], panel.item[logged], entries[logged]

    def matrix_of(rows: np.ndarray | slice) -> PanelMatrix:
        return PanelMatrix.of(user[rows], item[rows], None if is_presence else value[rows], seed)

    def quarter() -> PanelMatrix | None:
        return matrix_of(rows) if (rows := in_sample(user, panel.ceiling // 4)).any() else None

    users, is_whole = ranks_of(panel.user)[1], panel.ceiling == ALL_HASHES
    return _Sampled(matrix_of(slice(None)), quarter, users, len(panel.user), is_whole)


def _reserve(
    statistics: Statistics, entries: Entries | None, seed: int, each: Mapper
) -> _Sampled | None:
    matrix, users, rows = reserve_matrix(statistics, entries, seed, each)
    if not rows:
        return None
    quarter, reserve = partial(matrix.first_rows, rows), statistics.reserve
    return _Sampled(matrix, quarter, users, len(reserve.keys), reserve.ceiling == ALL_HASHES)


def _growth_rate(quarter: int, whole: int) -> float:
    """The power of the number of users that the count has followed, which only slows."""
    return min(max(math.log(whole / max(quarter, 0.5), 4), 0), MOST_GROWTH)
