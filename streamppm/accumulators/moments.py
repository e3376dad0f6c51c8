"""The frozen statistics. Merging is compiled, and lives apart so that these load quickly."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

ID_RECORD = np.dtype([("key", "<i8"), ("n", "<f8"), ("mean", "<f8"), ("m2", "<f8")])
ALL_HASHES = 2**64 - 1
PAIR_SAMPLE_SIZE = 65_536


@dataclass(frozen=True)
class Moments:
    """The whole log's cells. `m2` is the sum of squared deviations from the mean."""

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


@dataclass(frozen=True, eq=False)
class IdMoments:
    """Count, mean and M2 of every id whose hash is at most `ceiling`."""

    records: NDArray[np.void]
    ceiling: int = ALL_HASHES

    def __post_init__(self) -> None:
        self.records.flags.writeable = False

    def __len__(self) -> int:
        return len(self.records)

    @property
    def is_sample(self) -> bool:
        return self.ceiling < ALL_HASHES

    @property
    def distinct(self) -> int:
        """The number of ids in the log: an estimate, if this is a sample."""
        return round(len(self) * 2**64 / (self.ceiling + 1))


@dataclass(frozen=True, eq=False)
class PairSample:
    """How often each (user, item) pair occurs, for the pairs whose hash is at most `ceiling`."""

    hashes: NDArray[np.uint64]
    counts: NDArray[np.int64]
    ceiling: int = ALL_HASHES

    @staticmethod
    def empty() -> PairSample:
        return PairSample(np.empty(0, np.uint64), np.empty(0, np.int64))

    @property
    def is_exact(self) -> bool:
        return self.ceiling == ALL_HASHES

    def __add__(self, other: PairSample) -> PairSample:
        ceiling = min(self.ceiling, other.ceiling)
        hashes = np.concatenate([self.hashes, other.hashes])
        order = np.argsort(hashes, kind="stable")  # two sorted runs: a linear merge
        hashes, counts = hashes[order], np.concatenate([self.counts, other.counts])[order]
        if len(hashes):
            firsts = np.flatnonzero(np.concatenate([[True], hashes[1:] != hashes[:-1]]))
            hashes, counts = hashes[firsts], np.add.reduceat(counts, firsts)
        if len(hashes) > PAIR_SAMPLE_SIZE:
            ceiling = min(ceiling, int(hashes[PAIR_SAMPLE_SIZE]) - 1)
        kept = np.searchsorted(hashes, np.uint64(ceiling), "right")
        return PairSample(hashes[:kept], counts[:kept], ceiling)

    def repeat_share(self, rows: int) -> float:
        """The share of the log's rows that repeat an earlier pair."""
        if not len(self.hashes):
            return 0.0
        sampled_rows = int(self.counts.sum())
        in_sample = (sampled_rows - len(self.hashes)) / sampled_rows
        if self.is_exact:
            return in_sample
        # A few pairs that repeat very often fall outside the sample, or swamp it. The number of
        # distinct pairs is noisier, but sees them: it overrules the sample past five errors.
        distinct_share = len(self.hashes) * 2**64 / (self.ceiling + 1) / rows
        if abs(1 - in_sample - distinct_share) > 5 * distinct_share / math.sqrt(len(self.hashes)):
            return max(1 - distinct_share, 0.0)
        return in_sample
