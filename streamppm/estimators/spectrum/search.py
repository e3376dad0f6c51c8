"""Seeks as many of a matrix's directions, on as many folds, as its count calls for."""

from functools import partial
from typing import NamedTuple

import numpy as np

from streamppm.estimators.spectrum.count import LEAST_SIGNAL, count, count_of_sample
from streamppm.estimators.spectrum.matrix import FOLDS, PanelMatrix
from streamppm.estimators.spectrum.subspace import Curve, Mapper, Subspace

ITERATIONS = {"presence": 4, "values": 8, "logs": 8}
FIRST_PASSES, FILTERED_PASSES = 2, 12  # of a deep search
CLEAR = LEAST_SIGNAL / 5  # the standard error of a direction's share of signal
STRONG_TAIL = 0.5  # this share of signal in the last directions sought means many more follow


class Seeker(NamedTuple):
    of: str
    widths: tuple[int, ...]  # directions sought; the last ninth only helps the others converge
    work: int  # cells × directions, over all folds: small logs are noisy, and get more of them
    each: Mapper
    is_deep: bool = False  # it also finds what barely stands out, as a sample's factors may

    def first_fold(self, matrix: PanelMatrix) -> tuple[Curve, int]:
        """At the first width that has directions to spare, or else at the last."""
        widths = sorted({min(width, matrix.width) for width in self.widths})
        while True:
            first = self._fold(matrix, width := widths.pop(0), self.each, 0)
            if not widths or has_spare_directions(first):
                return first, width
            if first.held_out[-8:].sum() > STRONG_TAIL * first.singular_values[-8:].sum():
                widths = widths[-1:]

    def all_folds(self, matrix: PanelMatrix, first: Curve, width: int) -> Curve:
        """The mean over as many as the work allows, unless the first has settled a deep search."""
        folds = min(max(self.work // (len(matrix.columns) * width), 1), FOLDS)
        if self.is_deep and _is_settled(first, matrix):
            return first
        others = self.each(partial(self._fold, matrix, width, map), range(1, folds))
        singular_values, held_out, variance = np.mean([first, *others], axis=0)
        # Cells in two folds each score what the other taught, so folds are not independent.
        return Curve(singular_values, held_out, variance * (1 + (folds - 1) / (FOLDS - 1)) / folds)

    def curve(self, matrix: PanelMatrix) -> Curve:
        return self.all_folds(matrix, *self.first_fold(matrix))

    def _fold(self, matrix: PanelMatrix, width: int, each: Mapper, fold: int) -> Curve:
        training, held_out = matrix.split(fold, favours_busy=self.is_deep)
        basis = np.random.default_rng(fold).random((matrix.width, width), np.float32)
        basis -= 0.5
        subspace = Subspace(training, basis, each)
        subspace.iterate(FIRST_PASSES if self.is_deep else ITERATIONS[self.of])
        if self.is_deep:
            subspace.sharpen(FILTERED_PASSES)
        kept = width if width == matrix.width else width - width // 9
        return Curve._make(column[:kept] for column in subspace.curve(held_out))


def has_spare_directions(curve: Curve) -> bool:
    return count(curve, 0).k < 0.7 * len(curve.held_out)


def _is_settled(curve: Curve, matrix: PanelMatrix) -> bool:
    found = count_of_sample(curve, matrix.trivial_directions)
    error = np.sqrt(curve.variance[-1]) / max(curve.singular_values[-1], 1e-30)
    return (found.is_cliff or not found.k) and bool(error < CLEAR)
