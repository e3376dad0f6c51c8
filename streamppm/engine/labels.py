"""The log's own id behind each key, gathered while it is read."""

import re
from collections import ChainMap

import numpy as np
import pyarrow as pa

from streamppm.accumulators.numbering import Numbering
from streamppm.accumulators.summary import LEAST_HASH
from streamppm.engine.sinks import Sink
from streamppm_connectors.cells import Cells
from streamppm_connectors.reading import spelled
from streamppm_native.arrays import Ints, is_text, plain, to_arrow

HEAVY_ROWS = 200
WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)(\.0+)?")
LABELS = pa.schema({"key": pa.int64(), "id": pa.large_string()})
Labels = dict[str, list[pa.Table]]  # by role, of the ids that are not simply their key


class LabelSink(Sink):
    wants_ids = True

    def open(self) -> None:
        self._seen = {"user": Numbering(), "item": Numbering()}
        self._labels: Labels = {role: [] for role in self._seen}

    def add(self, cells: Cells) -> None:
        assert cells.ids is not None
        for role, seen in self._seen.items():
            keys, ids = getattr(cells, role), cells.ids(role)
            if not pa.types.is_signed_integer(ids.type) and len(rows := seen.add(keys)):
                self._labels[role].append(labels_of(ids.take(to_arrow(rows)), keys[rows]))

    def close(self, shards: int) -> Labels:
        return self._labels

    def collect(self, pieces: list[Labels]) -> None:
        self._pieces = pieces

    def ids(self, role: str, keys: Ints) -> pa.Array:
        return ids_of(keys, [table for piece in self._pieces for table in piece[role]])


class HeavyIdSink(Sink):
    """Names the few ids that may come to dominate the variance: the owners of the largest values,
    and those of the first rows, since an id that many rows repeat turns up early."""

    wants_ids = True

    def open(self) -> None:
        self._largest, self.names = np.full(HEAVY_ROWS, -np.inf), dict[tuple[str, int], str]()

    def add(self, cells: Cells) -> None:
        assert cells.ids is not None
        rows = np.flatnonzero(cells.value > (floor := self._largest[0].item()))
        if len(rows) > HEAVY_ROWS:
            rows = rows[np.argpartition(cells.value[rows], -HEAVY_ROWS)[-HEAVY_ROWS:]]
        self._largest = np.sort(np.append(self._largest, cells.value[rows]))[-HEAVY_ROWS:]
        if floor == -np.inf:
            rows = np.union1d(rows, np.arange(min(len(cells.value), HEAVY_ROWS)))
        for role in ("user", "item"):
            keys = getattr(cells, role)
            if len(hashed := rows[np.abs(keys[rows].astype(np.int64)) >= LEAST_HASH]):
                ids, own = cells.ids(role), keys[hashed].tolist()
                is_whole = pa.types.is_signed_integer(ids.type)
                named = {} if is_whole else _named(ids.take(to_arrow(hashed)), keys[hashed])
                self.names |= {(role, key): named.get(key, str(key)) for key in own}

    def close(self, shards: int) -> dict[tuple[str, int], str]:
        return self.names

    def collect(self, pieces: list[dict[tuple[str, int], str]]) -> None:
        self.names = dict(ChainMap(*pieces))


def _named(ids: pa.Array, keys: Ints) -> dict[int, str]:
    ids = spelled(plain(ids))
    entries = (ids.cast(pa.large_binary()) if is_text(ids.type) else ids).to_pylist()
    pairs = zip(keys.tolist(), map(_written, entries), strict=True)
    return {key: text for key, text in pairs if text != str(key)}


def labels_of(ids: pa.Array, keys: Ints) -> pa.Table:
    named = _named(ids, keys)
    return pa.table([[*named], [*named.values()]], schema=LABELS)


def ids_of(keys: Ints, tables: list[pa.Table]) -> pa.Array:
    """Integers if every id is a whole number, and else text."""
    if not any(map(len, tables)):
        return to_arrow(keys)
    import pyarrow.compute as pc  # a scan need not wait for it

    labels = pa.concat_tables(tables)
    texts = labels["id"].take(pc.index_in(to_arrow(keys), labels["key"])).combine_chunks()
    return pc.coalesce(texts, to_arrow(keys).cast(pa.large_string()))


def _written(entry: object) -> str:
    if isinstance(entry, float) and entry.is_integer():
        return str(int(entry))
    if isinstance(entry, bool):
        return str(entry).lower()
    text = entry.decode(errors="backslashreplace") if isinstance(entry, bytes) else str(entry)
    text = text.strip(" \t\n\v\f\r\xa0\ufeff")
    return whole[1] if (whole := WHOLE_NUMBER.fullmatch(text)) else text
