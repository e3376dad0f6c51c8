"""Takes the panel's spectrum, as far as it goes, and projects its count to the whole log."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from streamppm.accumulators.hashes import ALL_HASHES, in_sample
from streamppm.accumulators.populations import PANELS_CELLS
from streamppm.accumulators.statistics import Statistics
from streamppm.estimators.spectrum.count import LEVEL, count, spread
from streamppm.estimators.spectrum.matrix import FOLDS, PanelMatrix
from streamppm.estimators.spectrum.subspace import Curve, Mapper, cross_validate
from streamppm_native.arrays import Floats

MOST_FACTORS = 512
WIDTHS = (64, 192, 576)  # directions sought; the last ninth only helps the others converge
ITERATIONS = {"presence": 4, "values": 8, "logs": 8}
WORK = 4 * 10**8  # cells × directions, over all folds: small logs are noisy, and get more of them
STRONG_TAIL = 0.5  # this share of signal in the last directions sought means many more follow
MOST_GROWTH = 0.6  # as a power of the number of users
THIN_LINKAGE, THIN_SAMPLE = 15, 100  # a sample must also rule out the factors that all users show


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


def spectrum_of(
    statistics: Statistics, of: str, entries: Floats, threads: int, seed: int = 0
) -> Spectrum | None:
    """`entries` lie as the panel's cells do."""
    panel, is_presence = statistics.panel, of == "presence"
    logged = entries != 0 if is_presence else slice(None)
    user, item, value = panel.user[logged], panel.item[logged], entries[logged]
    if not len(value):
        return None

    def matrix_of(rows: np.ndarray | slice) -> PanelMatrix:
        return PanelMatrix.of(user[rows], item[rows], None if is_presence else value[rows], seed)

    users = len(np.unique(panel.user))
    share = 1.0 if panel.ceiling == ALL_HASHES else min(users / statistics.users.distinct, 1)
    # Segments that share a budget of cells share the work too.
    work = WORK * panel.limit // PANELS_CELLS if panel.is_cut_short(statistics.moments.n) else WORK
    with ThreadPoolExecutor(threads) as pool:
        matrix = matrix_of(slice(None))
        curve, trivial = _curve(matrix, of, work, pool.map), matrix.trivial_directions
        found, growth = count(curve, trivial), 1.0
        is_capped = found.k >= min(len(curve.held_out), MOST_FACTORS)
        may_grow = share < 1 and found.k > 0 and not (found.is_cliff or is_capped)
        if may_grow and (quarter := in_sample(user, panel.ceiling // 4)).any():
            fewer = count(_curve(matrix_of(quarter), of, work, pool.map), trivial).k
            growth = share ** -_growth_rate(fewer, found.k)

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
        PanelFacts(users, len(panel.user), share, factors(found.k)),
        curve.singular_values.tolist(),
        curve.held_out.tolist(),
        matrix.linkage,
    )


def _growth_rate(quarter: int, whole: int) -> float:
    """The power of the number of users that the count has followed, which only slows."""
    return min(max(math.log(whole / max(quarter, 0.5), 4), 0), MOST_GROWTH)


def _curve(matrix: PanelMatrix, of: str, work: int, each: Mapper) -> Curve:
    """The mean over as many folds as the work allows."""
    widths = sorted({min(width, matrix.shape[1]) for width in WIDTHS})
    while True:
        width = widths.pop(0)
        first = _fold(matrix, of, width, each, 0)
        if not widths or count(first, 0).k < 0.7 * len(first.held_out):
            break
        if first.held_out[-8:].sum() > STRONG_TAIL * first.singular_values[-8:].sum():
            widths = widths[-1:]
    folds = min(max(work // (len(matrix.rows) * width), 1), FOLDS)
    others = each(partial(_fold, matrix, of, width, map), range(1, folds))
    singular_values, held_out, variance = np.mean([first, *others], axis=0)
    # Two cells in different folds each score what the other taught, so folds are not independent.
    return Curve(singular_values, held_out, variance * (1 + (folds - 1) / (FOLDS - 1)) / folds)


def _fold(matrix: PanelMatrix, of: str, width: int, each: Mapper, fold: int) -> Curve:
    basis = np.random.default_rng(fold).random((matrix.shape[1], width), np.float32)
    basis -= 0.5
    curve = cross_validate(*matrix.split(fold), basis, ITERATIONS[of], each)
    kept = width if width == matrix.shape[1] else width - width // 9
    return Curve._make(column[:kept] for column in curve)
