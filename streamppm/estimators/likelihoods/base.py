"""What the advice, the trainers and `verify` ask of a likelihood."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from streamppm.accumulators.moments import Moments
from streamppm.estimators.choice import Choice, MomentK
from streamppm.estimators.evidence import Evidence
from streamppm.estimators.spectrum.measure import Spectrum
from streamppm.predictive.priors import Priors


class Match(NamedTuple):
    """Priors describe the logged cells alone if `exposed` is None. Else they describe that share
    of the whole matrix, evenly spread, in which an absent cell is a zero."""

    priors: Priors
    model: str
    exposed: float | None
    remark: str = ""


@dataclass(frozen=True)
class Likelihood(ABC):
    name: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]]  # of values that it suits, the most typical first
    library: ClassVar[str]  # to suggest for it
    metrics: ClassVar[tuple[str, ...]]  # that score its models, the deciding one first
    fixes_its_noise: ClassVar[bool] = False  # so that the moments alone give a K̂
    spectrum_of: ClassVar[str] = "values"

    @abstractmethod
    def fault_of(self, values: Moments) -> str | None:
        """Why no model can learn from these, if none can."""

    @abstractmethod
    def plain(self, mean: float, variance: float, k: int) -> Priors:
        """Usual ones, for a log that no priors match."""

    @abstractmethod
    def k_hat(self, evidence: Evidence) -> tuple[str, MomentK | None]:
        """The exposure model that suits the log, and its K̂ if it has one."""

    @abstractmethod
    def default_k(self, evidence: Evidence) -> int | None:
        """For a log that does not fix K."""

    @abstractmethod
    def priors_at(self, evidence: Evidence, k: int, is_k_hat: bool = False) -> Match | None:
        """Those that match the log under an exposure model that suits it."""

    def objection(self, evidence: Evidence) -> str | None:
        """Why what the user asked for cannot be advised, even with plain priors."""
        return None

    def k_to_train(self, choice: Choice, spectrum: Spectrum | None) -> int:
        """With any factors that its trainer can use beyond those that the log shows."""
        return choice.k
