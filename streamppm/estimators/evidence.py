"""What a log shows, before anything is advised. The records' fields are keys of the JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from streamppm.accumulators.summary import Summary
from streamppm.estimators.kinds import kind_of
from streamppm.estimators.matching import Reason
from streamppm.estimators.sides import SideSums
from streamppm.estimators.spectrum.measure import Interval, Spectrum, spectrum_of
from streamppm.predictive.forward import Components
from streamppm.predictive.priors import Priors

FEW_IDS, FEW_CELLS = 30, 1000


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

    @property
    def narrower_side(self) -> int:
        """Of the ids that occur, whatever shape was declared."""
        return min(self.users.table.distinct, self.items.table.distinct)

    @property
    def ids(self) -> int:
        return self.users.table.distinct + self.items.table.distinct

    def spectrum(self, of: str) -> Spectrum | None:
        """Of "presence" or "values". Each takes seconds, and so waits until it is asked for."""
        if of not in self._spectra:
            statistics, compressed = self.summary.statistics, self.kind != "ratings"
            self._spectra[of] = spectrum_of(statistics, of, compressed, self.threads)
        return self._spectra[of]

    def exposed(self, model: str) -> float | None:
        """A model that has more cells exposed than were logged takes the others for zeros."""
        theta = self.models[model].theta or 0
        return theta if model != "observed" and theta > self.log.density else None
