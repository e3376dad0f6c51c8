"""The one reader of delimited text, whatever its dialect."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamppm_connectors.errors import InputError, bad_row
from streamppm_connectors.formats.blocks import Blocks
from streamppm_connectors.formats.dialect import Dialect
from streamppm_connectors.formats.files import Stretch
from streamppm_connectors.formats.records import (
    MANY_LINES,
    NUL_BYTE,
    OPEN_QUOTE,
    Records,
    split_records,
    swallows_rows,
)
from streamppm_connectors.formats.streams import Stream
from streamppm_connectors.formats.table import Batch, Table
from streamppm_connectors.options import Reading
from streamppm_connectors.schema.layout_evidence import LAYOUT_FIXES
from streamppm_connectors.values.ids import id_keys
from streamppm_connectors.values.learned import settle
from streamppm_native.arrays import Mask, rows_where, to_arrow

# A cause, its fix, and the fix if many rows have it.
FIELD_FAULTS = {
    NUL_BYTE: ("this row holds a NUL byte, so the file is damaged", "Restore it", "Restore it"),
    OPEN_QUOTE: (
        "a quote opens and never closes, so the file may be truncated",
        "Mend the row",
        "Close the quotes",
    ),
}
RAGGED_FIXES = (
    "Check for a separator or decimal comma outside quotes, a row cut short or a title "
    "(--skip-rows). Mend the row",
    f"{LAYOUT_FIXES['lists']}. If not, check --sep, and quote the fields that hold it",
)


class DelimitedReader:
    def __init__(
        self, stretch: Stretch, stream: Stream, dialect: Dialect, reading: Reading
    ) -> None:
        self.file, self.dialect, self.reading = stretch.file, dialect, reading
        self.learned = dict(self.file.learned)
        self.learned["separator"] = dialect.separator.decode()
        start = "first row's offset"
        settle(self.learned, start, dialect.data_start, self.file.name, "--no-header")
        if dialect.entries is not None:  # their number says when the file is whole
            stretch = replace(stretch, file=replace(self.file, still_written=False))
        self.blocks = Blocks(
            stretch,
            stream,
            dialect.data_start,
            lambda text, at_end: split_records(text, dialect.separator, at_end),
            resume=dialect.layout not in ("netflix", "matrix_market"),
        )
        if dialect.layout == "table" and stream.plain:
            self.blocks.cut()
        self.item = pa.nulls(1, pa.string())  # the Netflix layout's current item
        self.entries = 0

    def table(self) -> Table:
        return Table(
            self.file.name,
            self.dialect.header,
            self.batches,
            points_may_group=self.dialect.separator == b";",
            bookmark=self.blocks.bookmark,
            can_pick=self.dialect.layout == "table" and not self.reading.has_user_rows,
            sizes=dict(enumerate(self.dialect.shape or ())),
            learned=self.learned,
        )

    def whole_rows(self) -> Iterator[tuple[Records, Batch]]:
        """The sound records, for a layout that takes all their fields. The batch has no column."""
        for records in self.blocks:
            if len(records.start):
                faulty = self._faulty(records, range(2))
                records = records.select(~faulty)
                yield records, self._batch([], records, int(faulty.sum()))

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        for records in self.blocks:
            if not len(records.start):
                continue
            items = None
            if self.dialect.layout == "netflix":
                records, items = self._lift_items(records)
            self.entries += len(records.start)
            faulty = self._faulty(records, wanted)
            if faulty.any():
                records = records.select(~faulty)
                items = None if items is None else rows_where(items, ~faulty)
            if items is None:
                columns = [records.column(index) for index in wanted]
            else:
                columns = [records.column(index - 1) if index else items for index in wanted]
            if self.dialect.shape:
                self._check_within_shape(records, self.dialect.shape)
            yield self._batch(columns, records, int(faulty.sum()))
        if self.dialect.entries not in (None, self.entries):
            raise InputError(
                f"{self.file.name} declares {self.dialect.entries:,} entries and holds "
                f"{self.entries:,}, so it is truncated or was edited. Get a whole copy."
            )

    def _batch(self, columns: list[pa.Array], records: Records, malformed: int) -> Batch:
        name = self.blocks.namer()
        batch = Batch(columns, lambda row: name(records.start[row]), self.blocks.done(), malformed)
        batch.pick = lambda index, rows: (records if rows is None else records.select(rows)).column(
            index
        )
        return batch

    def _place(self, records: Records, mask: Mask) -> str:
        return self.blocks.namer()(records.start[mask.argmax()])

    def _faulty(self, records: Records, wanted: Sequence[int]) -> Mask:
        width = 2**31 - 1 if self.dialect.layout == "lists" else len(self.dialect.header.names)
        faulty = (records.width < self.dialect.least_width) | (records.filled > width)
        if records.flag.any():
            self._check_quotes(records, faulty, wanted)
            faulty |= records.flag > MANY_LINES
        if self.reading.bad_rows == "error" and faulty.any():
            row = faulty.argmax()
            found = records.width[row] if records.filled[row] <= width else records.filled[row]
            fields = "1 field" if found == 1 else f"{found} fields"
            cause = f"this row has {fields} where the file has {width}"
            cause, fix, if_many = FIELD_FAULTS.get(records.flag[row], (cause, *RAGGED_FIXES))
            raise bad_row(f"{self._place(records, faulty)}: {cause}", fix, faulty, if_many)
        return faulty

    def _check_quotes(self, records: Records, ragged: Mask, wanted: Sequence[int]) -> None:
        """Two stray quotes make the rows between them look like one field."""
        spanning = records.flag == MANY_LINES
        stray = spanning & (ragged | (self.dialect.layout == "lists"))
        sound = spanning & ~ragged
        separator, width = self.dialect.separator, self.dialect.least_width
        # Where quoting is the standard, free text may look like anything.
        for index in wanted if separator in (b",", b";") else range(width):
            if index < width and sound.any():
                marks = np.frombuffer(separator, np.uint8)
                fields = records.first_field[sound]
                stray[sound] |= swallows_rows(
                    records.data, records.spans, fields, index, width, marks
                )
        if stray.any():
            raise InputError(
                f'{self._place(records, stray)}: a stray quote (") here pairs with one on a later '
                "line, and would hide the rows between them. Remove it, or quote the field and "
                "double the quote inside."
            )

    def _lift_items(self, records: Records) -> tuple[Records, pa.Array]:
        """In the Netflix Prize layout, a line such as `24:` names the item of the rows below it."""
        ends = records.spans[records.first_field, 1]
        headings = (records.filled == 1) & (records.data[ends - 1] == ord(":"))
        records.spans[records.first_field[headings], 1] -= 1
        items = pa.concat_arrays([self.item, records.select(headings).column(0)])
        self.item = items[-1:]
        keep = ~headings & (records.start >= self.file.bookmark.offset - self.blocks.offset)
        return records.select(keep), items.take(to_arrow(np.cumsum(headings)[keep]))

    def _check_within_shape(self, records: Records, shape: tuple[int, int]) -> None:
        for index, size in enumerate(shape):
            keys = id_keys(records.column(index))
            if (outside := (keys < 1) | (keys > size)).any():
                raise InputError(
                    f"{self._place(records, outside)}: this entry lies outside the declared shape "
                    f"{shape[0]} x {shape[1]}, counted from 1. Mend it or the size line."
                )
