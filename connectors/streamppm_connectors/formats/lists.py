"""`--layout lists`: a row is a user and then its items, or its `item:count` pairs."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamppm_connectors.errors import InputError, NeedsOption, NoRows, bad_row, quoted
from streamppm_connectors.formats.delimited import DelimitedReader
from streamppm_connectors.formats.dialect import COMMENT, SNIFFED_ROWS, Dialect, separators_in
from streamppm_connectors.formats.files import Stretch
from streamppm_connectors.formats.records import Records, split_records
from streamppm_connectors.formats.streams import Stream
from streamppm_connectors.formats.table import Batch, Table, by_row, for_compute, numbered_rows
from streamppm_connectors.options import Reading
from streamppm_connectors.schema.header import Header
from streamppm_connectors.schema.layout_evidence import first_fields_are_users
from streamppm_connectors.schema.names import ROW_NUMBER, names_the_user, role_of
from streamppm_connectors.schema.sample import PAIR
from streamppm_connectors.values.arrays import (
    Ints,
    Mask,
    decoded,
    is_list,
    numbers_of,
    repeated,
    rows_where,
    text_of,
    to_arrow,
)
from streamppm_connectors.values.ids import id_keys
from streamppm_connectors.values.learned import settle

BRACKETS = "[]{}'\" "
SNIFFED_ITEMS = 1000  # of a row


class _Flattened(NamedTuple):
    """Some rows' entries, end to end."""

    entries: pa.Array
    rows: Ints  # the row of each

    def where(self, keep: Mask) -> "_Flattened":
        return self if keep.all() else _Flattened(rows_where(self.entries, keep), self.rows[keep])


class _Spelling(NamedTuple):
    """How a file writes its lists."""

    has_first: bool  # a field before the items
    inner: str  # the separator within a field that holds several items
    in_brackets: bool
    has_pairs: bool
    is_counted: bool  # the first field is the number of items, as in LDA-C

    def lists(self, records: Records) -> _Flattened:
        rows = np.repeat(np.arange(len(records.start)), records.filled)
        found = _Flattened(records.fields(records.filled), rows)
        found = found.where(np.diff(rows, prepend=-1) == 0) if self.has_first else found
        if self.inner:
            pieces = pc.split_pattern(found.entries, self.inner)
            found = _Flattened(pieces.flatten(), found.rows[_parents(pieces)])
        if self.in_brackets:
            found = found._replace(entries=pc.ascii_trim(found.entries, BRACKETS))
        found = found.where(np.diff(text_of(found.entries)[1]) > 0)
        return _without_remarks(found) if self.has_pairs else found


def text_lists(
    stretch: Stretch, stream: Stream, start: int, at_end: bool, reading: Reading
) -> Table:
    name, text = stretch.file.name, stream.head[start:]
    separator = _separator(text, at_end, reading)
    head = split_records(text, separator, at_end)
    rows = [head.texts(n, SNIFFED_ITEMS) for n in range(min(len(head.start), SNIFFED_ROWS))]
    above = _rows_above(rows, reading)
    if above == len(head.start):
        raise NoRows(f"{name} is empty. Give a log with at least one row.")
    sample = head.select(slice(above, above + SNIFFED_ROWS))
    spelling = _spelling(sample)
    dialect = Dialect(separator, Header([]), start + int(sample.start[0]), 1, "lists")
    reader = DelimitedReader(stretch, stream, dialect, reading)
    settle(reader.learned, "spelling", list(spelling), name, "--sep")
    names = [*["user"] * spelling.has_first, "item", *["count"] * spelling.has_pairs, ROW_NUMBER]
    has_users = spelling.has_first and not spelling.is_counted
    if has_users and spelling.has_pairs:
        has_users = first_fields_are_users(Header(["user"], sample.column).sample[0])
    roles = {"user": names.index("user" if has_users else ROW_NUMBER), "item": names.index("item")}

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        for records, batch in reader.whole_rows():
            numbers = numbered_rows(table, len(records.start), names.index(ROW_NUMBER) in wanted)
            found = _checked(spelling, records, batch, reading)
            columns = {"item": found.entries}
            if spelling.has_pairs:
                halves = pc.split_pattern(found.entries, ":", max_splits=1, reverse=True)
                columns = {"item": pc.list_element(halves, 0), "count": pc.list_element(halves, 1)}
            columns[ROW_NUMBER] = to_arrow(numbers[found.rows])
            if spelling.has_first:
                columns["user"] = repeated(records.column(0), found.rows)
            chosen = [columns[names[index]] for index in wanted]
            yield replace(batch, columns=chosen, place=by_row(batch.place, found.rows))

    table = replace(reader.table(), header=Header(names, roles=roles), batches=batches)
    return table


def _separator(text: bytes, at_end: bool, reading: Reading) -> bytes:
    """The one that ends the first field."""
    if not reading.sep and re.match(rb"(#.*\n)*[-+\d.,]+ (qid:\d+ )?\d+:[-\d.]", text):
        return b" "  # LIBSVM joins several labels with commas
    best, most = b" ", 0.0
    for separator in separators_in(text, reading):
        records = split_records(text, separator, at_end).select(slice(SNIFFED_ROWS))
        firsts = decoded(records.column(0))
        is_cut = [
            filled > 1 and not re.match(r"\S*\d\S*[ ,;|]\S*\d", first)
            for first, filled in zip(firsts, records.filled, strict=True)
            if not first.startswith(COMMENT)
        ]
        if (share := sum(is_cut) / max(len(is_cut), 1)) > 2 * most or reading.sep:
            best, most = separator, share
    return best


def _rows_above(rows: list[list[str]], reading: Reading) -> int:
    """Comments, a title or a header."""
    has_digits = [any(map(str.isdigit, "".join(row[1:3] or row))) for row in rows]
    is_numbered = [row[0][:1].isdigit() for row in rows]
    for number, row in enumerate(rows):
        is_comment = re.match(r"(#|%|//)+( |$)", row[0]) or (
            row[0].startswith(COMMENT) and np.mean(is_numbered) > 0.5
        )
        is_words = (not has_digits[number] and np.mean(has_digits) > 0.5) or (
            not is_numbered[number] and np.mean(is_numbered[number + 1 :] or [False]) == 1
        )
        if not is_comment and (reading.no_header or not (is_words or names_the_user(row[0]))):
            return number
    return len(rows)


def _spelling(sample: Records) -> _Spelling:
    firsts, seconds = decoded(sample.column(0)), list(filter(None, decoded(sample.column(1))))
    in_brackets = bool(seconds) and all(second[0] in "[{" for second in seconds)
    inner = next((mark for mark in ",;| " if any(mark in second for second in seconds)), "")
    inner *= bool(in_brackets or sample.filled.max() <= 2)
    spelling = _Spelling(True, inner, in_brackets, False, False)
    found = spelling.lists(sample)
    entries = decoded(found.entries[:SNIFFED_ITEMS])
    pairs = [entry.rpartition(":")[0] for entry in entries if PAIR.fullmatch(entry)]
    has_pairs = len(pairs) > len(entries) / 2 and (len(set(pairs)) > 1 or pairs[0].isdecimal())
    # A user may be spelled like a pair too, but then always with the same word.
    words = {first.rpartition(":")[0] for first in firsts}
    starts_with_pair = has_pairs and all(map(PAIR.fullmatch, firsts))
    has_first = not (starts_with_pair and (len(words) > 1 or words.pop().isdecimal()))
    spelling = spelling._replace(has_first=has_first, has_pairs=has_pairs)
    lengths = np.bincount(spelling.lists(sample).rows, minlength=len(firsts))
    agreeing = (id_keys(sample.column(0)) == lengths).sum()
    return spelling._replace(
        is_counted=bool(agreeing > 0.8 * len(firsts) and agreeing > 1 - has_pairs)
    )


def _without_remarks(found: _Flattened) -> _Flattened:
    """LIBSVM's rows may name a query with `qid:`, and end in a comment."""
    data, cuts = text_of(found.entries)
    if not np.isin(data[cuts[:-1]], list(b"#q")).any():
        return found
    opens, is_query = (
        numbers_of(test.cast(pa.int8())).astype(bool)
        for test in (
            pc.match_substring_regex(found.entries.cast(pa.binary()), "^#[^:]*$"),
            pc.starts_with(found.entries, "qid:"),
        )
    )
    commented = np.maximum.accumulate(np.where(opens, found.rows, -1)) == found.rows
    return found.where(~(commented | is_query))


def _checked(spelling: _Spelling, records: Records, batch: Batch, reading: Reading) -> _Flattened:
    """The lists of the sound rows. The others are added to the batch's count."""
    found, rows = spelling.lists(records), len(records.start)
    faults = {}
    if spelling.has_pairs:
        is_bare = numbers_of(pc.find_substring(found.entries, ":")) < 0
        faults["an item has no count after a colon"] = np.isin(np.arange(rows), found.rows[is_bare])
    if spelling.is_counted:
        lengths = np.bincount(found.rows, minlength=rows)
        faults["the first number is not that of the items"] = id_keys(records.column(0)) != lengths
    faulty = np.zeros(rows, bool)
    for cause, mask in faults.items():
        if mask.any() and reading.bad_rows == "error":
            cause = f"{batch.place(int(mask.argmax()))}: {cause}, unlike the first rows"
            raise bad_row(cause, "Mend the row", mask, "Write all rows alike")
        faulty |= mask
    batch.malformed += int(faulty.sum())
    return found.where(~faulty[found.rows])


def exploded(table: Table) -> Table:
    """A row for each entry of a typed table's columns of lists, with the other columns repeated."""
    header, names = table.header, table.header.names
    listed = [n for n in range(len(names)) if is_list(header.first_entries(n).type)]
    if not listed:
        raise NeedsOption(f"{table.name} has no column of lists", "Leave --layout out")
    roles = [role_of(name) or role_of(name.removesuffix("s")) for name in names]
    items = min(listed, key=lambda index: {"item": 0, None: 1}.get(roles[index], 2))
    scalars = [index for index in range(len(names)) if index not in listed]
    if not scalars:
        raise InputError(f"{table.name} has lists alone. Add a column of users.")
    user = min(scalars, key=lambda index: roles[index] != "user")

    def flat(columns: list[pa.Array], place: Callable[[int], str]) -> tuple[list[pa.Array], Ints]:
        """The first column holds the items."""
        lists = [column for column in columns if is_list(column.type)]
        lengths = [numbers_of(pc.list_value_length(each).fill_null(0)) for each in lists]
        for other in (other for other in lengths if (other != lengths[0]).any()):
            raise InputError(
                f"{place(int((other != lengths[0]).argmax()))}: its lists differ in length from "
                f"that of {quoted(names[items])}. Mend the row."
            )
        rows = np.repeat(np.arange(len(columns[0])), lengths[0])
        return [
            for_compute(each.flatten()) if is_list(each.type) else each.take(to_arrow(rows))
            for each in columns
        ], rows

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        for batch in table.batches(needed := sorted({items, *wanted})):
            read = dict(zip(needed, batch.columns, strict=True))
            columns, rows = flat([read[index] for index in (items, *wanted)], batch.place)
            yield replace(batch, columns=columns[1:], place=by_row(batch.place, rows))

    def first_entries(index: int) -> pa.Array:
        column = header.first_entries(index)
        return for_compute(column.flatten()) if index in listed else column

    flattened = replace(header, first_entries=first_entries, roles={"user": user, "item": items})
    return replace(table, header=flattened, batches=batches)


def _parents(lists: pa.Array) -> Ints:
    return np.repeat(np.arange(len(lists)), numbers_of(pc.list_value_length(lists)))
