"""The moments of all the log's cells."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistic import Saved, Statistic
from streamppm_connectors.cells import Cells
from streamppm_native.arrays import frozen
from streamppm_native.kernels import kernel


@dataclass(frozen=True)
class Moments(Statistic):
    """`m2` is the sum of squared deviations from the mean."""

    n: int = 0
    mean: float = 0.0
    m2: float = 0.0
    minimum: float = math.inf
    maximum: float = -math.inf
    zeros: int = 0
    fractional: int = 0

    @property
    def variance(self) -> float:
        return self.m2 / self.n

    @property
    def is_constant(self) -> bool:
        return self.maximum - self.minimum <= 1e-13 * abs(self.maximum)

    def __add__(self, other: Moments) -> Moments:
        """Chan, Golub and LeVeque's pairwise form of Welford's update."""
        n, gap = self.n + other.n, other.mean - self.mean
        share = other.n / max(n, 1)
        return Moments(
            n,
            self.mean + gap * share,
            self.m2 + other.m2 + gap * gap * (self.n * share),
            min(self.minimum, other.minimum),
            max(self.maximum, other.maximum),
            self.zeros + other.zeros,
            self.fractional + other.fractional,
        )

    @classmethod
    def empty(cls, scope: Scope) -> Moments:
        return cls()

    def accumulator(self) -> _Running:
        return _Running()

    def merge(self, *others: Moments) -> Moments:
        return sum(others, self)

    def saved(self) -> Saved:
        return Saved(asdict(self), {})

    def restored(self, saved: Saved) -> Moments:
        return Moments(**saved.facts)


class _Running:
    total = Moments()

    def update(self, cells: Cells) -> None:
        mean, m2, zeros, fractional = _moments(value := frozen(cells.value))
        extremes = float(value.min()), float(value.max())
        self.total += Moments(len(value), mean, m2, *extremes, zeros, fractional)

    def freeze(self, shards: int) -> list[Moments]:
        return [self.total]


@partial(kernel, fastmath={"reassoc", "nnan", "nsz"})  # so that the loops use vector registers
def _moments(value: NDArray[Any]) -> tuple[float, float, int, int]:
    origin = np.float64(value[0])
    total, m2, zeros, fractional = 0.0, 0.0, 0, 0
    for row in range(len(value)):
        each = np.float64(value[row])
        total += each - origin
        zeros += each == 0
        fractional += each != np.floor(each)
    mean = origin + total / len(value)
    for row in range(len(value)):
        m2 += (value[row] - mean) ** 2
    return mean, m2, zeros, fractional
