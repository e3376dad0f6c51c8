"""What a log shows, before anything is advised. The records' fields are keys of the JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from streamppm.accumulators.summary import Summary
from streamppm.estimators.kinds import kind_of
from streamppm.estimators.log_scale import LogScale
from streamppm.estimators.matching import Reason
from streamppm.estimators.sides import SideSums
from streamppm.estimators.spectrum.measure import Interval, Spectrum, spectrum_of
from streamppm.options import OF_LOGGED_CELLS, POPULARITY
from streamppm.predictive.forward import Components
from streamppm.predictive.popularity import CellsPrior, Popularity
from streamppm.predictive.priors import Priors
from streamppm_native.arrays import Floats

FEW_IDS, FEW_CELLS = 30, 1000
MOST_STEPS = 101


@dataclass(frozen=True)
class LogFacts:
    rows: int
    skipped_rows: int
    cells: int
    users: int
    items: int
    density: float
    mean: float
    variance: float
    repeat_share: float

    @property
    def is_small(self) -> bool:
        return min(self.users, self.items) < FEW_IDS or self.cells < FEW_CELLS


@dataclass(frozen=True)
class ModelEstimate:
    valid: bool
    k: float | None = None
    raw_k: float | None = None
    reason: Reason | None = None
    interval: Interval | None = None
    theta: float | None = None
    rho_user: float | None = None
    rho_item: float | None = None
    mean: float | None = None
    user_variance: float | None = None
    item_variance: float | None = None
    residual_variance: float | None = None
    priors: Priors | None = None


@dataclass(frozen=True, kw_only=True)
class PopularityEstimate(ModelEstimate):
    """Its values are those of `observed`. It also says which cells are logged."""

    activity: CellsPrior
    popularity: CellsPrior


@dataclass(frozen=True)
class Evidence:
    summary: Summary
    log: LogFacts
    users: SideSums
    items: SideSums
    components: Mapping[str, Components]  # of each exposure model that could be solved
    models: dict[str, ModelEstimate]
    exposure_is_uneven: bool  # as `hidden_zeros` sees it
    threads: int
    _spectra: dict[str, Spectrum | None] = field(default_factory=dict)

    @cached_property
    def kind(self) -> str:
        """Of the values. Whoever names the Poisson likelihood takes them for counts."""
        return kind_of(self.summary, self.summary.assumptions.likelihood == "poisson")

    @cached_property
    def steps(self) -> Floats:
        """Those of the scale on which the values are written, if they have one."""
        steps = np.unique(self.summary.statistics.panel.value)
        has_scale = self.kind in ("ratings", "weights") and len(steps) <= MOST_STEPS
        return steps if has_scale else steps[:0]

    @cached_property
    def log_scale(self) -> LogScale | None:
        return LogScale.of(self.summary.statistics)

    @property
    def popularity(self) -> Popularity:
        model, shape = self.models[POPULARITY], (self.users.table.distinct, len(self.items.table))
        assert isinstance(model, PopularityEstimate)
        return Popularity(model.activity, model.popularity, shape, self.log.cells)

    @property
    def narrower_side(self) -> int:
        """Of the ids that occur, whatever shape was declared."""
        return min(self.users.table.distinct, self.items.table.distinct)

    @property
    def ids(self) -> int:
        return self.users.table.distinct + self.items.table.distinct

    def spectrum(self, of: str) -> Spectrum | None:
        """Of "presence", "values" or "logs". Each takes seconds, and so waits to be asked for."""
        if of not in self._spectra:
            self._spectra[of] = self.measured(of)
        return self._spectra[of]

    def measured(self, of: str, seed: int = 0) -> Spectrum | None:
        """The seed chooses the cells that are held out."""
        statistics, values = self.summary.statistics, self.summary.statistics.panel.value
        if of == "logs":
            if not (scale := self.log_scale):
                return None
            of_reserve = partial(scale.residuals_of, threads=self.threads)
            return spectrum_of(statistics, of, scale.residuals, of_reserve, self.threads, seed)
        # The noise of other values grows with their size.
        scaled = np.cbrt if of == "values" and self.kind != "ratings" else np.positive
        return spectrum_of(
            statistics, of, scaled(values), lambda _, __, own: scaled(own, own), self.threads, seed
        )

    def exposed(self, model: str) -> float | None:
        """A model that has more cells exposed than were logged takes the others for zeros."""
        theta = self.models[model].theta or 0
        return theta if model not in OF_LOGGED_CELLS and theta > self.log.density else None
