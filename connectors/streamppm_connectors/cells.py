"""From any connector's batches to checked cells: the one place that decides what a row means."""

import time as clock
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamppm_connectors.bad_rows import LARGEST_VALUE, NO_NUMBER, ROUNDED_ID, no_time, time_after
from streamppm_connectors.errors import InputError, NeedsOption, bad_row, quoted
from streamppm_connectors.formats.table import Batch, LateColumns, Table
from streamppm_connectors.omissions import Omissions
from streamppm_connectors.options import NO_TIME, Reading, Selection
from streamppm_connectors.read_result import ReadResult, larger_shape
from streamppm_connectors.row_counts import UNDATED, count_rows, day_of
from streamppm_connectors.schema.columns import (
    OR_BY_ORDER,
    Columns,
    choose_columns,
    listed,
    missed_role,
)
from streamppm_connectors.schema.names import is_placeholder, simplified
from streamppm_connectors.values.binary_ids import is_bytes
from streamppm_connectors.values.dates import YEAR_LAST
from streamppm_connectors.values.ids import id_keys, read_ids
from streamppm_connectors.values.learned import settle
from streamppm_connectors.values.numbers import NumberReader
from streamppm_connectors.values.segments import Segments, read_segments
from streamppm_connectors.values.stamps import Stamps, read_stamps, stamps_of_times
from streamppm_connectors.values.text_ids import MISSING
from streamppm_connectors.values.times import DAY, UNREADABLE, TimeReader
from streamppm_native.arrays import (
    Ints,
    Mask,
    decoded,
    is_list,
    is_text,
    plain,
    rows_where,
    text_from,
)

if TYPE_CHECKING:
    from streamppm_connectors.schema.where import Condition


class Cells(NamedTuple):
    """32-bit columns stay so: widening them would cost as much as accumulating them."""

    user: NDArray[Any]  # keys
    item: NDArray[Any]
    value: NDArray[Any]
    time: Ints | None = None  # nanoseconds, if the consumer asked for them
    ids: Callable[[str], pa.Array] | None = None  # behind the "user" or "item" keys, as read
    segments: Segments | None = None  # under --by
    origin: str = ""  # the file or frame, until repeats are combined
    stamps: Stamps | None = None  # if the consumer asked for them, and the table has times
    as_read: "Cells | None" = None  # if that is more: with the rows of forgotten users

    def extra(self, name: str) -> Ints:
        """Its "time" or "segment", as a column."""
        column = self.segments.by_row() if name == "segment" and self.segments else self.time
        assert column is not None
        return column

    def only(self, kept: Mask) -> "Cells":
        time = None if self.time is None else self.time[kept]
        segments = self.segments and Segments(self.segments.keys, self.segments.codes[kept])
        ids = self.ids
        kept_ids = None if ids is None else lambda role: rows_where(ids(role), kept)
        user, item, value = self.user[kept], self.item[kept], self.value[kept]
        stamps = self.stamps and self.stamps._replace(keys=self.stamps.keys[kept])
        return Cells(user, item, value, time, kept_ids, segments, self.origin, stamps)


class CellReader:
    def __init__(
        self, table: Table, reading: Reading, selection: Selection, timed: bool, result: ReadResult
    ) -> None:
        self.table, self.reading, self.selection, self.result = (
            table,
            reading,
            selection,
            result,
        )
        self.all_names = [*table.header.names, *table.folder_columns]
        self.roles, self.ambiguities, self.time_is_guessed = self._columns(timed)
        wanted = ["value"] * (not selection.count) + ["time"] * (timed and not selection.time)
        self.unfilled = [role for role in wanted if role not in self.roles]
        self.omissions = Omissions()
        self._wants_stamps, self._for_stamps = False, dict[str, int]()
        self._or_by_order = OR_BY_ORDER * (not selection.window)
        self._number_readers: dict[str, NumberReader] = {}

    def _columns(self, timed: bool) -> Columns:
        table, layout = self.table, self.reading.layout
        return choose_columns(
            table.name, table.header, self.selection, timed, table.folder_columns, layout
        )

    @property
    def names(self) -> dict[str, str]:
        return {role: self.all_names[index] for role, index in self.roles.items()}

    def check_columns(self, expected: Mapping[str, str]) -> None:
        table = self.table
        if self.time_is_guessed and "time" not in expected:
            del self.roles["time"]
            self.ambiguities = self.ambiguities - {"guessed_time"} | {"unused_time"}
        for role in ("value", "time"):
            ours, theirs = self.names.get(role), expected.get(role)
            if ours is not None and theirs is None:
                raise InputError(
                    f"{table.name} has the {role} column {quoted(ours)}, which the first file "
                    f"lacks. Give every file the same columns{', or --count' * (role == 'value')}."
                )
            named = ours and theirs and not (is_placeholder(ours) or is_placeholder(theirs))
            renamed = named and role == "value" and simplified(str(ours)) != simplified(str(theirs))
            if theirs is not None and (ours is None or renamed):
                raise InputError(
                    f"{table.name} lacks the {role} column {quoted(theirs)} that the first file "
                    f"has. Its columns are: {listed(table.header.names)}. Mend it or leave it out."
                )

    def ask_for_stamps(self) -> None:
        """They come from the time, which need not be read otherwise. An unclear one gives none."""
        self._wants_stamps = True
        if "time" not in self.roles and len(self.all_names) > len(self.roles):
            with suppress(NeedsOption):
                time = self._columns(timed=True).roles.get("time")
                if time is not None and time not in self.roles.values():
                    self._for_stamps = {"stamp": time}

    def _numbers(self, name: str) -> NumberReader:
        if name not in self._number_readers:
            reading, table = self.reading, self.table
            mark = "," if reading.decimal_comma else "." if reading.decimal_point else None
            self._number_readers[name] = NumberReader(mark, table.doubt_points, table.learned, name)
        return self._number_readers[name]

    def _times(self, name: str) -> TimeReader:
        return TimeReader(self.table.learned, name)

    def batches(self) -> Iterator[tuple[Cells, float]]:
        """Each with the share of the table that has been read."""
        table, condition = self.table, None
        settle(table.learned, "columns", self.names, table.name, "--user, --item and --value")
        if (sql := self.selection.where) is not None:
            from streamppm_connectors.schema.where import Condition

            readers = (self._numbers, self._times)
            condition = Condition(sql, table.name, self.all_names, table.header.temporal, *readers)
        roles = self.roles | self._for_stamps
        needed = sorted({*roles.values(), *(condition.indices if condition else [])})
        stored = [index for index in needed if index < len(self.table.header.names)]
        for batch in self.table.batches(stored or [0]):
            self.result.skipped["bad"] += batch.malformed
            if batch.late:
                self._check_late(batch.late)
            columns = dict(zip(stored, batch.columns, strict=False))
            size = len(batch.columns[0])
            if size or batch.malformed:
                self.result.with_rows.add(self.table.name)
            for index in needed[len(stored) :]:
                text = self.table.folder_columns[self.all_names[index]]
                columns[index] = pa.repeat(pa.scalar(text, pa.string()), size)
            if size and condition:
                columns, batch = self._filter(condition, columns, batch)
            if len(columns[needed[0]]):
                cells = self._check({role: columns[n] for role, n in roles.items()}, batch)
                self.result.rows += len(cells.user)
                yield cells, batch.done
        shape = table.sizes.get(self.roles["user"], 0), table.sizes.get(self.roles["item"], 0)
        self.result.shape = larger_shape(self.result.shape, shape)
        self.result.ambiguities.update([*self.ambiguities, *table.ambiguities.elements()])
        if self.table.bookmark:
            self.result.bookmarks[self.table.name] = self.table.bookmark()

    def _check_late(self, late: LateColumns) -> None:
        for column, name in zip(late.header.sample, late.header.names, strict=True):
            if role := missed_role(name, column, self.unfilled):
                without = "--count to count each row" if role == "value" else f"--time {NO_TIME}"
                raise NeedsOption(
                    f"{late.place(column.index)}: the key {quoted(name)} first occurs here, and "
                    f"may be the {role}",
                    f"Name it with --{role} to read the lines that have it, or give {without}",
                )

    def _filter(
        self, condition: "Condition", columns: dict[int, pa.Array], batch: Batch
    ) -> tuple[dict[int, pa.Array], Batch]:
        used = [columns[index] for index in condition.indices]
        keep, unreadable = condition.matches(used, len(batch.columns[0]), batch.place)
        bad = np.zeros(len(keep), bool)
        for (name, kind), mask in unreadable.items():
            if mask.any() and self.reading.bad_rows == "error":
                row = int(mask.argmax())
                entry = _entry(columns[condition.index_of(name)], row)
                fix = "Compare it through CAST(... AS TEXT)"
                if kind == "time":
                    fix += ", or give its form, as in STRPTIME(..., '%m/%d/%Y %H:%M')"
                elif any(mark in entry for mark in "-/:"):
                    fix += " or CAST(... AS TIMESTAMP)"
                raise bad_row(
                    f"{batch.place(row)}: --where compares {quoted(name)} as a {kind}, and "
                    f"{quoted(entry)} is not plainly one",
                    *(fix, mask, fix),
                )
            bad |= mask
        self.result.skipped["bad"] += int(bad.sum())
        keep = keep & ~bad
        kept = {index: rows_where(column, keep) for index, column in columns.items()}
        return kept, Batch([], lambda row: batch.place(np.flatnonzero(keep)[row]), batch.done)

    def _check(self, columns: dict[str, pa.Array], batch: Batch) -> Cells:
        stamps = read_stamps(columns.pop("stamp")) if "stamp" in columns else None
        for role, column in columns.items():
            self._check_type(role, column.type)
        user, item = read_ids(columns["user"]), read_ids(columns["item"])
        if "value" in columns:
            value, empty = self._numbers(self.names["value"]).read(columns["value"], batch.place)
        else:
            value, empty = np.ones(len(user.keys)), None
        time = self._times(self.names["time"]).read(columns["time"]) if "time" in columns else None

        if user.any_missing or item.any_missing:
            no_id = (user.keys == MISSING) | (item.keys == MISSING)
            empty = no_id if empty is None else empty | no_id
        rounded = {"user": user.rounded, "item": item.rounded}
        faults = {role: rows for role, rows in rounded.items() if rows is not None}
        if not (float(value.min()) >= -LARGEST_VALUE and float(value.max()) <= LARGEST_VALUE):
            faults["value"] = ~(np.abs(value, dtype=np.float64) <= LARGEST_VALUE)
        undated = None if time is None else self._undated(time)
        if undated is not None:
            faults["time"] = undated
        headers = self._repeated_headers(user.keys, item.keys)
        skipped = {} if empty is None else {"empty": empty}
        dropped = _either(headers, empty)
        for role, faulty in faults.items():
            faulty = faulty if dropped is None else faulty & ~dropped
            if faulty.any():
                self._refuse(role, columns[role], faulty, batch)
            skipped["bad"] = faulty | skipped.get("bad", False)
            dropped = _either(dropped, faulty)
        repeated = self.omissions.repeated(len(value), dropped)
        forgotten = self.omissions.forgotten(user.keys)
        if (omitted := _either(repeated, forgotten)) is not None:
            skipped = {kind: rows & ~omitted for kind, rows in skipped.items()}
        uncounted = _either(headers, omitted)
        segments = self._count(skipped, uncounted, columns.get("by"), time, undated)

        if self._wants_stamps and time is not None:
            stamps = stamps_of_times(time)
        ids, origin = columns.__getitem__, self.table.name
        cells = Cells(user.keys, item.keys, value, time, ids, segments, origin, stamps)
        as_read = _without(cells, dropped := _either(dropped, repeated))
        if forgotten is None:
            return as_read
        cells = _without(cells, _either(dropped, forgotten))
        self.result.forgotten += len(as_read.user) - len(cells.user)
        return cells._replace(as_read=as_read)

    def _undated(self, time: Ints) -> Mask | None:
        """A window ends on its latest day, so a time far ahead would leave every row behind."""
        undated = time == UNREADABLE if time.min() == UNREADABLE else None
        given = self.reading.last_day
        last_day = day_of(given) if given else clock.time_ns() // DAY + 1
        if self.selection.window and time.max() // DAY > last_day:
            return _either(undated, time // DAY > last_day)
        return undated

    def _count(
        self,
        skipped: dict[str, Mask],
        uncounted: Mask | None,
        by: pa.Array | None,
        time: Ints | None,
        undated: Mask | None,
    ) -> Segments | None:
        """Adds a batch's rows to the result, and returns their segments."""
        result, name, days = self.result, self.table.name, None
        if by is None and not self.selection.window:
            result.skipped.update({kind: int(rows.sum()) for kind, rows in skipped.items()})
            return None
        if self.selection.window and time is not None:
            days = time // DAY if undated is None else np.where(undated, UNDATED, time // DAY)
        segments = None if by is None else read_segments(by, name)
        counts = count_rows(skipped, uncounted, segments, days)
        result.date(name, counts.by_day())
        result.counts = result.counts.joined(counts, self.selection.days, name)
        return segments.keyed() if segments else None

    def _check_type(self, role: str, kind: pa.DataType) -> None:
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        scalar = is_text(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind)
        is_id = not scalar and is_bytes(kind)
        scalar |= pa.types.is_primitive(kind) or (is_id and role in ("user", "item"))
        if not scalar or (role == "value" and pa.types.is_temporal(kind)):
            raise NeedsOption(
                f"{self.table.name}: column {quoted(self.names[role])} holds {kind}, which cannot "
                f"be the {role}",
                f"Choose another with --{role}" + ", or give --layout lists" * is_list(kind),
            )

    def _repeated_headers(self, user: Ints, item: Ints) -> Mask | None:
        """Files joined end to end carry their header again."""
        if not self.table.header.in_text:
            return None
        user_name, item_name = id_keys(text_from(self.names["user"], self.names["item"]))
        repeated: Mask = user == user_name
        return repeated & (item == item_name) if repeated.any() else None

    def _refuse(self, role: str, column: pa.Array, faulty: Mask, batch: Batch) -> None:
        row = int(faulty.argmax())
        text, place = _entry(column, row), batch.place(row)
        if role == "time" and YEAR_LAST.match(text):
            raise NeedsOption(
                f"{place}: dates written like {quoted(text)} are ambiguous, as the day or the "
                "month may come first",
                f"Write them as 2024-01-31{self._or_by_order}",
            )
        if self.reading.bad_rows == "error":
            fault = NO_NUMBER if role == "value" else ROUNDED_ID
            if role == "time" and self._times(self.names["time"]).read(column)[row] == UNREADABLE:
                fault = no_time(self._or_by_order)
            elif role == "time":
                fault = time_after("--last-day" if self.reading.last_day else "tomorrow")
            raise fault.error(place, role, text, faulty)


def _without(cells: Cells, rows: Mask | None) -> Cells:
    return cells if rows is None or not rows.any() else cells.only(~rows)


def _either(one: Mask | None, other: Mask | None) -> Mask | None:
    return other if one is None else one if other is None else one | other


def _entry(column: pa.Array, row: int) -> str:
    entry = plain(column[row : row + 1])
    return decoded(entry if is_text(entry.type) else entry.cast(pa.string()))[0]
