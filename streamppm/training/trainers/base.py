"""The interface that every training method implements."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from streamppm.accumulators.moments import Moments
from streamppm.options import NUMBER
from streamppm.predictive.priors import Priors
from streamppm.training.advised import Advisor
from streamppm.training.factors import Factors
from streamppm.training.matrix import Matrix
from streamppm.training.workers import Workers
from streamppm_connectors.options import Domain, Record, option, whole

POSITIVE = NUMBER._replace(wanted="a number above 0", holds=lambda x: 0 < x < math.inf)
PRIOR = Domain(
    "MEAN VARIANCE",
    "a mean, and a variance above 0",
    lambda pair: () if isinstance(pair, str) else tuple(map(float, pair)),
    lambda pair: len(pair) == 2 and math.isfinite(pair[0]) and POSITIVE.holds(pair[1]),
    tuple[float, float],
)
Arguments = dict[str, Any]  # of `streamppm.fit`


@dataclass(frozen=True)
class Setting:
    """Everything that decides a training run. `sweeps` of None means until converged."""

    priors: Priors
    variant: Mapping[str, Any] = field(default_factory=dict)  # the method's own keys of the JSON
    sweeps: int | None = None
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class TrainerOptions(Record, ABC):
    """What a user may choose of any method. None leaves a choice to the advice."""

    seed: int = option(whole(0), "The same seed gives the same result. Default: 0.", 0)
    sweeps: int | None = option(whole(1), "Run exactly N sweeps.")
    user_prior: tuple[float, float] | None = option(PRIOR, "The prior of a user's factors.")
    item_prior: tuple[float, float] | None = option(PRIOR, "The prior of an item's factors.")

    @abstractmethod
    def setting(self, advisor: Advisor, k: int) -> Setting:
        """Where the method starts: the advice, overruled by these options."""


class Trainer(ABC):
    name: ClassVar[str]
    description: ClassVar[str]
    options: ClassVar[type[TrainerOptions]]
    for_ratings: ClassVar[bool]  # if not, for counts and clicks
    samples_posterior: ClassVar[bool] = False
    default_sweeps: ClassVar[int]
    tolerance: ClassVar[float | None] = 1e-4
    """Training stops once a sweep lowers the loss by less than this. None never stops early."""

    @classmethod
    def fault_of(cls, values: Moments) -> str | None:
        """Why it cannot learn from a log, if it cannot."""
        if cls.for_ratings:
            return f"every value is {values.maximum:g}" if values.is_constant else None
        return "no value is above 0" if values.maximum <= 0 else None

    @classmethod
    def trials(cls, advisor: Advisor, matrix: Matrix) -> Iterator[tuple[str, Arguments]]:
        """The settings that `verify` should try, each with a label."""
        return iter(())

    @classmethod
    def warn_of(cls, setting: Setting, advisor: Advisor) -> None:
        """Warns of a setting that the user is about to rely on."""
        return

    def __init__(self, matrix: Matrix, setting: Setting, workers: Workers) -> None:
        self.matrix = matrix
        self.setting = setting
        self.workers = workers
        self.sweeps = setting.sweeps or self.default_sweeps
        self.random = np.random.default_rng(setting.seed)
        self.start()

    @abstractmethod
    def start(self) -> None:
        """Set the first factors, drawing only from `self.random`."""

    @abstractmethod
    def sweep(self) -> None:
        """Update every user and every item once."""

    @abstractmethod
    def loss(self) -> float:
        """What the method minimises, after a sweep, in nats per observation up to a constant."""

    @abstractmethod
    def factors(self) -> Factors:
        """The result so far."""
