import numpy as np
from drawn_logs import matrix_of
from hypothesis import given, settings
from hypothesis import strategies as st

from streamppm.training import layout
from streamppm.training.workers import Workers

KEYS = st.sampled_from([-(2**63), -5, 0, 1, 2, 7, 2**53 + 1, 2**63 - 1])
CELLS = st.dictionaries(st.tuples(KEYS, KEYS), st.floats(-1e300, 1e300), min_size=1)


def listed(rows, other):
    return [
        (rows.keys[row], other.keys[column], value)
        for block in map(rows.cells, rows.spans())
        for row, column, value in zip(*block, strict=True)
    ]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(CELLS, st.integers(1, 9), st.integers(1, 4))
def test_any_chunking_gives_the_same_sorted_cells_on_both_sides(cells, pieces, threads):
    columns = (*np.array(list(cells)).T, np.array(list(cells.values())))
    chunks = list(zip(*(np.array_split(column, pieces) for column in columns), strict=True))
    sides = [np.unique(keys, return_counts=True) for keys in columns[:2]]
    with Workers(threads) as workers:
        matrix = layout.lay_out([lambda c=chunk: c for chunk in chunks], sides, False, workers)
    assert listed(matrix.users, matrix.items) == sorted((u, i, v) for (u, i), v in cells.items())
    assert listed(matrix.items, matrix.users) == sorted((i, u, v) for (u, i), v in cells.items())


def test_cells_are_memory_mapped_and_leave_no_file(tmp_path):
    cells = (np.arange(5), np.arange(5), np.full(5, 3.5))
    with Workers(1) as workers:
        matrix = layout.matrix_of(cells, False, workers, str(tmp_path))
    assert isinstance(matrix.items.values.base, np.memmap)
    assert matrix.items.values.dtype == np.float32
    assert not list(tmp_path.iterdir())


def test_a_log_of_several_blocks_keeps_every_cell():
    users, items = np.divmod(np.random.default_rng(0).permutation(1_200_000), 1000)
    matrix = matrix_of((users, items, users * 1000.0 + items))
    assert len(matrix.users.spans()) > 1
    assert np.array_equal(matrix.users.values, np.arange(1_200_000))
    assert np.array_equal(matrix.items.values, np.arange(1_200_000).reshape(-1, 1000).T.ravel())
