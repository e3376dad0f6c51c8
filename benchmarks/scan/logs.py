"""The logs that the scan is timed on: star ratings of distinct pairs, in random order."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

ROW_GROUP = 1 << 20
FACTORS = 4


@dataclass(frozen=True)
class Log:
    name: str
    rows: int = 100_000_000
    users: int = 480_189
    items: int = 17_770
    ids: str = "dense"  # or "text", "uuid", or "sparse" for 64-bit ids
    counts: bool = False  # in the hundreds and thousands, in place of stars
    skewed: bool = False  # a third of the rows go to user 1, whose pairs then repeat
    by_user: bool = False
    files: int = 1
    segments: str = ""  # 20 countries: each user's own, if "by user", or else drawn for each row
    first_row: int = 0  # logs over different rows of one shape share no pair
    times: str = ""  # rising through a year: as a "timestamp", "epoch" seconds or "iso" text
    pairs: int = 0  # if given, the rows are clicks with no value, drawn from so many pairs

    def make(self, folder: Path) -> Path:
        """Write the log into `folder`, unless it is there already."""
        path = folder / self.name
        if not path.exists():
            draft = folder / f"draft-{self.name}"
            self._write(draft)
            draft.rename(path)
        return path

    def _write(self, path: Path) -> None:
        if self.files > 1:
            path.mkdir(exist_ok=True)
            for number, table in enumerate(self.tables(self.rows // self.files)):
                pq.write_table(table, path / f"part-{number:05}.parquet")
            return
        tables = self.tables(ROW_GROUP)
        if self.by_user:
            tables = iter([pa.concat_tables(tables).sort_by("user")])
        first = next(tables)
        writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter
        with writer(path, first.schema) as out:
            out.write_table(first)
            for table in tables:
                out.write_table(table)

    def tables(self, rows_each: int) -> Iterator[pa.Table]:
        rng = np.random.default_rng(0)
        p = rng.normal(0.94, 0.25, (self.users, FACTORS)).astype(np.float32)
        q = rng.normal(0.94, 0.25, (self.items, FACTORS)).astype(np.float32)
        user_ids = pa.array(np.arange(1, self.users + 1, dtype=np.int32))
        item_ids = pa.array(np.arange(1, self.items + 1, dtype=np.int32))
        if self.ids == "sparse":
            user_ids = pa.array(rng.integers(0, 2**63 - 1, self.users))
            item_ids = pa.array(rng.integers(0, 2**63 - 1, self.items))
        elif self.ids == "text":
            user_ids, item_ids = _labels("A", user_ids, 13), _labels("B", item_ids, 9)
        elif self.ids == "uuid":
            user_ids, item_ids = (
                pa.array([str(uuid.UUID(bytes=rng.bytes(16), version=4)) for _ in ids])
                for ids in (user_ids, item_ids)
            )
        stop = self.first_row + self.rows
        for start in range(self.first_row, stop, rows_each):
            pairs = _shuffled(start, min(start + rows_each, stop), self.users * self.items)
            if self.pairs:
                pairs = _shuffled(0, self.pairs, self.users * self.items).take(pairs % self.pairs)
            user, item = np.divmod(pairs, self.items)
            mean = np.einsum("nk,nk->n", p.take(user, axis=0), q.take(item, axis=0))
            stars = np.rint(mean + 0.8 * rng.standard_normal(len(pairs), np.float32)).clip(1, 5)
            if self.counts:
                stars = rng.poisson(20 * np.exp(mean)).astype(np.float64)
            if self.skewed:
                user[::3] = 0
            columns = {"user": user_ids.take(user), "item": item_ids.take(item), "rating": stars}
            if self.segments:
                own = user % 20 if self.segments == "by user" else rng.integers(0, 20, len(user))
                columns["country"] = _labels("country ", pa.array(range(20)), 2).take(own)
            if self.pairs:
                del columns["rating"]
            if self.times:
                columns["time"] = self._times(start + np.arange(len(user)))
            yield pa.table(columns)

    def _times(self, rows: np.ndarray) -> pa.Array:
        seconds = pa.array(1_704_067_200 + rows * (365 * 86_400) // self.rows)
        moments = seconds.cast(pa.timestamp("s"))
        if self.times == "iso":
            return pc.replace_substring(moments.cast(pa.string()), " ", "T")
        return moments if self.times == "timestamp" else seconds


def _labels(letter: str, numbers: pa.Array, digits: int) -> pa.Array:
    padded = pc.utf8_lpad(numbers.cast(pa.string()), digits, "0")
    return pc.binary_join_element_wise(letter, padded, "")


@numba.njit
def _shuffled(start: int, stop: int, size: int) -> np.ndarray:
    """Entries start to stop of a fixed permutation of range(size), by cycle walking."""
    bits = int(np.ceil(np.log2(size)))
    mask = (1 << bits) - 1
    out = np.empty(stop - start, np.int64)
    for row in range(start, stop):
        x = row
        while True:
            for _ in range(3):
                x = (x * 0x2545F4914F6CDD1D + 0x632BE59B) & mask
                x ^= x >> (bits // 2)
            if x < size:
                break
        out[row - start] = x
    return out
