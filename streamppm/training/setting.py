"""Everything that decides a training run, once the advice and the user's overrides are combined."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prior:
    """The mean and variance of one entry of a factor vector."""

    mean: float
    variance: float

    @property
    def shape(self) -> float:
        return self.mean**2 / self.variance

    @property
    def rate(self) -> float:
        return self.mean / self.variance

    def with_shape_at_least(self, floor: float) -> "Prior":
        return self if self.shape >= floor * (1 - 1e-9) else Prior.gamma(self.mean, floor)

    @classmethod
    def gamma(cls, mean: float, shape: float) -> "Prior":
        return cls(mean, mean**2 / shape)


@dataclass(frozen=True)
class Setting:
    """`offset` is added to values before training. `sweeps` of None means until converged."""

    method: str
    k: int
    user: Prior
    item: Prior
    noise_variance: float = 1.0
    offset: float = 0.0
    covariance: str = "diagonal"
    absent: str = "zero"
    log1p: bool = False
    sweeps: int | None = None
    seed: int = 0
