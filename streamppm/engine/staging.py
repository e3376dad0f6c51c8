"""A log's cells in scratch files, with its own ids, for work that needs more than one pass."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from streamppm.accumulators.accumulator import Accumulator
from streamppm.accumulators.cells import HASH_RANGE, CellTable
from streamppm.accumulators.summary import Summary
from streamppm.engine.reading import rows_of
from streamppm.engine.scan import checked, summary_of, with_policy
from streamppm.engine.scratch import open_scratch
from streamppm.engine.spill import BUCKETS, SEGMENT_ROWS, Spill, SpillSink
from streamppm.options import COMBINING, Options
from streamppm.progress import progress
from streamppm_connectors.cells import Tally
from streamppm_connectors.log import describe, open_log
from streamppm_connectors.sources.frames import DaskPart
from streamppm_connectors.values.arrays import Floats, Ints, is_text, rows_where
from streamppm_connectors.values.ids import id_keys

WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)(\.0+)?")


@dataclass(frozen=True)
class StagedCells:
    summary: Summary
    chunks: Callable[[], Iterator[tuple[Ints, Ints, Floats]]]  # user keys, item keys, values
    user_ids: pa.Table  # `key`, ascending, and `id`: int64 if every id is whole, else text
    item_ids: pa.Table


@contextmanager
def stage_cells(source: Any, options: Options) -> Iterator[StagedCells]:
    """One thread reads, so that the cells come in one order on any machine."""
    log = open_log(source, options)
    options = with_policy(options, log)
    parts = (p.computed(p.partition.compute()) if isinstance(p, DaskPart) else p for p in log.parts)
    with open_scratch(options.temp_dir) as scratch:
        sink, tally = SpillSink(scratch, "time" in log.columns), Tally()
        labels = {"user": _Labels(), "item": _Labels()}
        with progress("Reading") as show:
            for number, part in enumerate(parts):

                def pulse(share: float, before: int = number) -> None:
                    show((before + share) / len(log.parts))

                for rows in rows_of([part], options, log.columns, tally, pulse):
                    sink.add(rows)
                    for role, found in labels.items():
                        found.add(rows.ids(role))
        spill = Spill(scratch, sink.finish()[0])
        accumulator = Accumulator(options.max_users, options.repeats not in COMBINING)
        for chunk in _chunks(spill, options):
            accumulator.update(*chunk)
        summary = summary_of(accumulator.freeze()[0], tally, log, options)
        checked(summary, describe(source), options)
        ids = [found.table() for found in labels.values()]
        yield StagedCells(summary, lambda: _chunks(spill, options), *ids)


def _chunks(spill: Spill, options: Options) -> Iterator[tuple[Ints, Ints, Floats]]:
    step = HASH_RANGE // min(1 << (spill.rows // SEGMENT_ROWS).bit_length(), BUCKETS)
    with ExitStack() as stack:
        read = spill.reader(stack)
        for low in range(0, HASH_RANGE, step):
            if options.repeats in COMBINING:
                table = CellTable(options.repeats)
                table.restart(low, low + step, spill.rows * step // HASH_RANGE)
                for rows in read(low, low + step):
                    table.add(rows)
                yield table.cells().user, table.cells().item, table.values()
            else:
                for rows in read(low, low + step):
                    yield rows.user.copy(), rows.item.copy(), rows.value.copy()


class _Labels:
    """The text behind each key."""

    def __init__(self) -> None:
        self._texts: dict[int, str] = {}
        self._waiting: list[pa.Array] = []
        self._waiting_ids = 0

    def add(self, ids: pa.Array) -> None:
        ids = ids.dictionary_decode() if pa.types.is_dictionary(ids.type) else ids
        full = self._waiting_ids > max(16 * len(self._texts), 4 * SEGMENT_ROWS)
        if self._waiting and (full or ids.type != self._waiting[0].type):
            self._learn()
        self._waiting.append(ids)
        self._waiting_ids += len(ids)

    def _learn(self) -> None:
        ids = pa.chunked_array(self._waiting).unique()
        ids = rows_where(ids, ~np.isin(id_keys(ids), np.fromiter(self._texts, np.int64)))
        texts = ids.cast(pa.large_binary()) if is_text(ids.type) else ids
        for key, entry in zip(id_keys(ids).tolist(), texts.to_pylist(), strict=True):
            self._texts.setdefault(key, _written(entry))
        self._waiting, self._waiting_ids = [], 0

    def table(self) -> pa.Table:
        self._learn()
        keys = np.sort(np.fromiter(self._texts, np.int64))
        texts = [self._texts[key] for key in keys.tolist()]
        whole = all(str(key) == text for key, text in zip(keys.tolist(), texts, strict=True))
        return pa.table({"key": keys, "id": keys if whole else pa.array(texts, pa.large_string())})


def _written(entry: object) -> str:
    if isinstance(entry, float) and entry.is_integer():
        return str(int(entry))
    text = entry.decode(errors="backslashreplace") if isinstance(entry, bytes) else str(entry)
    text = text.strip(" \t\n\v\f\r\xa0\ufeff")
    return whole[1] if (whole := WHOLE_NUMBER.fullmatch(text)) else text
