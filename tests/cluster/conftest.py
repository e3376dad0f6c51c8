"""A cluster of two workers, and logs that make many tasks."""

import random
from contextlib import closing

import pyarrow.parquet as pq
import pytest
from oracle import text_of

from cluster.dask_processes import ROWS, TABLE, Processes


@pytest.fixture(scope="module")
def cluster(s3):
    with closing(Processes()) as processes:
        processes.add_worker()
        processes.add_worker()
        yield processes


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.setattr("streamppm_connectors.log.SMALLEST_TASK", 1)
    monkeypatch.setattr("streamppm.engine.combine.RANGE_ROWS", 2000)
    (folder := tmp_path / "logs").mkdir()
    pq.write_table(TABLE.slice(0, 12_000), folder / "a.parquet", row_group_size=1000)
    (folder / "b.csv").write_text(text_of(ROWS[12_000:]))
    return folder


@pytest.fixture
def long_log(tmp_path):
    for number in range(8):
        (tmp_path / f"{number}.csv").write_text(
            text_of(random.Random(number).sample(ROWS, len(ROWS)), None) * (100 + number)
        )
    return tmp_path
