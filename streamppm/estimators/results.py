"""What the estimators return. The fields are the keys of the JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from streamppm.accumulators.summary import Summary
from streamppm.errors import RunWarning
from streamppm.options import Assumptions
from streamppm.predictive.priors import Priors

History = Sequence[Mapping[str, Any]]  # a state's estimates, oldest first


@dataclass(frozen=True)
class Reason:
    """Why a model is invalid."""

    code: str
    message: str


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    level: float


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


@dataclass(frozen=True)
class ZeroFilled:
    mean: float
    variance: float
    rho_user: float | None
    rho_item: float | None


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
class PanelFacts:
    users: int
    cells: int
    share: float  # of the log's users
    k: int


@dataclass(frozen=True)
class Spectrum:
    of: str  # "presence" or "values"
    k: int  # for the whole log; 0 if no factors show
    ending: str  # "cliff", "fades" or "capped"
    interval: Interval
    panel: PanelFacts
    singular_values: list[float] = field(repr=False)
    held_out: list[float] = field(repr=False)
    # Not in the JSON. A factor shows if its share of the variance is well above 1 / linkage.
    linkage: float = field(repr=False)


@dataclass(frozen=True)
class ALS:
    """Settings of weighted ALS, with the meanings that `implicit` gives them."""

    factors: int
    regularization: float
    alpha: float


@dataclass(frozen=True)
class Advice:
    model: str
    likelihood: str
    k: int
    k_source: str  # "spectrum", "projected", "estimate", "given" or "default"
    priors: Priors
    why: str
    task: str
    # Not in the JSON. The priors describe the logged cells alone if it is None. Else they describe
    # this share of the whole matrix, evenly spread, in which an absent cell is a zero.
    _exposed: float | None = field(repr=False)
    als: ALS | None = None  # for ranking


def advice_as_dict(advice: Advice | None) -> dict[str, Any] | None:
    if advice is None:
        return None
    return {key: value for key, value in asdict(advice).items() if key != "_exposed"}


@dataclass(frozen=True)
class Window:
    """Its days, as ISO dates in UTC."""

    first: str
    last: str


@dataclass(frozen=True)
class Change:
    """What an update did. A segment's has no inputs of its own."""

    rows: int
    read: list[str] | None
    skipped: list[str] | None
    retrain: bool = False
    why: str | None = None


@dataclass(frozen=True)
class Erasure:
    """What `forget` did."""

    listed: int
    users: int  # of those, as many as the state was seen to hold
    rows: int


@dataclass(frozen=True)
class Comparison:
    """A statistic of the log, beside what logs drawn from the advised priors show."""

    statistic: str
    log: float
    predicted: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    log: LogFacts
    zero_filled: ZeroFilled
    models: dict[str, ModelEstimate]
    spectrum: Spectrum | None
    advice: Advice | None
    warnings: list[RunWarning]
    summary: Summary = field(repr=False, compare=False)
    check: list[Comparison] | None = None
    window: Window | None = None
    segments: Mapping[str, "Estimate"] | None = None  # the largest first
    change: Change | None = None
    forgotten: Erasure | None = None

    @property
    def assumptions(self) -> Assumptions:
        return self.summary.assumptions
