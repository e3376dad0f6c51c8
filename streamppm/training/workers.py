"""Threads that share out a matrix's rows."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from streamppm.options import cores
from streamppm.training.matrix import RowBlock, SparseRows
from streamppm_connectors.values.arrays import Floats

Done = TypeVar("Done")


class Workers:
    """Runs a task on every block of rows. Tasks write only their own rows of an output, so
    results do not depend on the number of threads."""

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or cores()
        self._pool = ThreadPoolExecutor(self.threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def map(self, task: Callable[[Any], Done], inputs: Iterable[Any]) -> list[Done]:
        return list(self._pool.map(task, inputs))

    def each_block(self, rows: SparseRows, task: Callable[[slice, RowBlock], object]) -> None:
        spans = rows.spans(at_least=2 * self.threads)
        self.map(lambda span: task(span, rows.block(span)), spans)

    def sum_over_cells(self, rows: SparseRows, table: Floats) -> Floats:
        """For each row, the sum of `table[column]` over its cells."""
        sums = np.empty((len(rows), table.shape[1]))

        def add(span: slice, block: RowBlock) -> None:
            pattern = (np.ones(len(block.columns)), block.columns, block.starts)
            sums[span] = sparse.csr_array(pattern, (len(block.starts) - 1, len(table))) @ table

        self.each_block(rows, add)
        return sums
