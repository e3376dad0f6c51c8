"""Threads that share out a matrix's rows."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np
from scipy import sparse

from streamppm.engine.runner import cores
from streamppm.training.arrays import Floats
from streamppm.training.matrix import Block, Rows


class Workers:
    """Runs a task on every block of rows. Tasks write only their own rows of an output, so
    results do not depend on the number of threads."""

    def __init__(self, threads: int | None = None) -> None:
        self._threads = threads or cores()
        self._pool = ThreadPoolExecutor(self._threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def each_block(self, rows: Rows, task: Callable[[slice, Block], object]) -> None:
        spans = rows.spans(at_least=2 * self._threads)
        list(self._pool.map(lambda span: task(span, rows.block(span)), spans))

    def sum_over_cells(self, rows: Rows, table: Floats) -> Floats:
        """For each row, the sum of `table[column]` over its cells."""
        sums = np.empty((len(rows), table.shape[1]))

        def add(span: slice, block: Block) -> None:
            pattern = (np.ones(len(block.columns)), block.columns, block.starts)
            sums[span] = sparse.csr_array(pattern, (len(block.starts) - 1, len(table))) @ table

        self.each_block(rows, add)
        return sums
