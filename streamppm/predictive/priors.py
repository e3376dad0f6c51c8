"""The priors of the user and item factors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class GammaPrior:
    mean: float
    variance: float
    shape: float
    rate: float

    @staticmethod
    def with_moments(mean: float, variance: float) -> GammaPrior:
        return GammaPrior(mean, variance, mean * mean / variance, mean / variance)

    @staticmethod
    def with_shape(shape: float, rate: float) -> GammaPrior:
        return GammaPrior(shape / rate, shape / rate**2, shape, rate)

    def with_shape_at_least(self, floor: float) -> GammaPrior:
        """With the same mean."""
        enough = self.shape >= floor * (1 - 1e-9)
        return self if enough else GammaPrior.with_shape(floor, floor / self.mean)


@dataclass(frozen=True)
class GaussianPrior:
    mean: float
    variance: float
    regularization: float  # λ, which shrinks toward the mean and not toward zero


@dataclass(frozen=True)
class GammaPriors:
    k: int
    user: GammaPrior
    item: GammaPrior
    family: str = "gamma"


@dataclass(frozen=True)
class GaussianPriors:
    k: int
    user: GaussianPrior
    item: GaussianPrior
    noise_variance: float
    offset: float  # add it to every value before training
    family: str = "gaussian"

    @staticmethod
    def with_moments(
        k: int, user: Sequence[float], item: Sequence[float], noise: float, offset: float = 0.0
    ) -> GaussianPriors:
        """Each side is a mean and a variance."""
        users, items = (GaussianPrior(mean, var, noise / var) for mean, var in (user, item))
        return GaussianPriors(k, users, items, noise, offset)


Priors = GammaPriors | GaussianPriors

# Table 1: the users' Gamma shape and rate, then the items'.
PAPER_PRIORS = {
    name: (GammaPrior.with_shape(a, b), GammaPrior.with_shape(c, d))
    for name, (a, b, c, d) in {
        "A": (10, 1, 10, 1),
        "B": (10, 2, 10, 2),
        "C": (0.001, 0.01, 0.01, 0.1),
        "D": (0.1, 1, 0.1, 1),
        "E": (0.1, 0.1, 0.1, 0.1),
        "F": (1, 1, 0.1, 0.1),
        "G": (1000, 1000, 1000, 1000),
    }.items()
}
