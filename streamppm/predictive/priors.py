"""The prior of one factor, and what the priors of any likelihood can do."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from streamppm.phrases import number
from streamppm.predictive.forward import Components, predict
from streamppm_native.arrays import Floats, Ints


@dataclass(frozen=True)
class GammaPrior:
    mean: float
    variance: float
    shape: float
    rate: float

    @classmethod
    def with_moments(cls, mean: float, variance: float) -> Self:
        return cls(mean, variance, mean * mean / variance, mean / variance)

    @classmethod
    def with_shape(cls, shape: float, rate: float) -> Self:
        return cls(shape / rate, shape / rate**2, shape, rate)

    def with_shape_at_least(self, floor: float) -> Self:
        """With the same mean."""
        enough = self.shape >= floor * (1 - 1e-9)
        return self if enough else self.with_shape(floor, floor / self.mean)

    def draw(self, random: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return random.gamma(self.shape, 1 / self.rate, size)

    def centred(self, draws: Floats) -> Floats:
        return draws / float(draws.mean() or 1) * self.mean

    def log_density(self, x: Floats) -> Floats:
        scaled = self.rate * x
        return self.shape * np.log(scaled) - scaled - math.lgamma(self.shape) - np.log(x)

    def code(self) -> tuple[str, str]:
        """Its name and its arguments, in a probabilistic language."""
        return "Gamma", f"{self.shape:#.6g}, {self.rate:#.6g}"

    def __str__(self) -> str:
        return f"Gamma(shape {number(self.shape)}, rate {number(self.rate)})"


@dataclass(frozen=True)
class NormalPrior:
    mean: float
    variance: float

    def draw(self, random: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return random.normal(self.mean, math.sqrt(self.variance), size)

    def centred(self, draws: Floats) -> Floats:
        return draws + (self.mean - float(draws.mean()))

    def log_density(self, x: Floats) -> Floats:
        return -((x - self.mean) ** 2 / self.variance + math.log(math.tau * self.variance)) / 2

    def code(self) -> tuple[str, str]:
        return "Normal", f"{self.mean:.8g}, {math.sqrt(self.variance):#.6g}"

    def __str__(self) -> str:
        return f"Normal(mean {number(self.mean)}, variance {number(self.variance)})"


@dataclass(frozen=True)
class GaussianPrior(NormalPrior):
    regularization: float  # λ, which shrinks toward the mean and not toward zero

    def __str__(self) -> str:
        return f"{super().__str__()}, λ = {number(self.regularization)} toward that mean"


@dataclass(frozen=True)
class Priors(ABC):
    """Of a whole model. Each likelihood has a subclass, whose fields are the keys of the JSON."""

    k: int
    user: GammaPrior | NormalPrior
    item: GammaPrior | NormalPrior
    is_linear: ClassVar[bool] = True  # `moments` are the values', and not their logarithms'
    is_symmetric: ClassVar[bool] = False  # so its values have no floor at 0

    @property
    def gives_counts(self) -> bool:
        return False

    @property
    def effects(self) -> tuple[NormalPrior, ...]:
        """Of a user and of an item, if they are added to the factors' product."""
        return ()

    @property
    @abstractmethod
    def noise(self) -> float:
        """A value's variance about its expectation, on average."""

    @abstractmethod
    def draw(self, products: Floats, random: np.random.Generator) -> Floats:
        """The values of cells whose user's and item's factors have these dot products."""

    @abstractmethod
    def describe(self) -> str:
        """The likelihood, in words."""

    @abstractmethod
    def code(self, product: str) -> tuple[list[str], str, str]:
        """Lines that set `mean`, and then the name and the arguments of a value's distribution."""

    def totals(
        self, side: int, cells: Ints, random: np.random.Generator
    ) -> tuple[Ints, Floats] | None:
        """Draws users (side 0) or items with so many exposed cells. Returns how many of each one's
        values would be logged if zeros were not, and their sum. None if sums say nothing."""
        return None

    def describe_sides(self) -> list[str]:
        return [str(self.user), str(self.item)]

    def moments(self) -> Components:
        user, item, noise_sd = self.user, self.item, math.sqrt(self.noise)
        return predict(self.k, user.mean, user.variance, item.mean, item.variance, noise_sd)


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
