"""From any connector's batches to checked cells: the one place that decides what a row means."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamppm_connectors.errors import InputError, quoted
from streamppm_connectors.formats.table import Batch, Bookmark, Table
from streamppm_connectors.options import Reading, Selection
from streamppm_connectors.schema.columns import choose_columns, listed
from streamppm_connectors.schema.names import is_placeholder, simplified
from streamppm_connectors.values.arrays import Ints, Mask, is_text, rows_where
from streamppm_connectors.values.ids import MISSING, id_keys, read_ids
from streamppm_connectors.values.numbers import NumberReader
from streamppm_connectors.values.times import UNREADABLE, YEAR_LAST, read_times

if TYPE_CHECKING:
    from streamppm_connectors.schema.where import Condition

LARGEST_VALUE = 1e70  # its fourth power, which the estimators need, is still a float
SKIP_HINT = "Mend the row, or leave such rows out with --bad-rows skip."


class Cells(NamedTuple):
    """32-bit columns stay so: widening them would cost as much as accumulating them."""

    user: NDArray[Any]  # keys
    item: NDArray[Any]
    value: NDArray[Any]
    time: Ints | None = None  # nanoseconds, if the consumer asked for them
    ids: Callable[[str], pa.Array] | None = None  # behind the "user" or "item" keys, as read


def larger_shape(one: tuple[int, int], other: tuple[int, int]) -> tuple[int, int]:
    return max(one[0], other[0]), max(one[1], other[1])


@dataclass
class Tally:
    """The rows that reading gave, and what else it found."""

    rows: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # "empty", "bad" and "rounded"
    shape: tuple[int, int] = (0, 0)
    bookmarks: dict[str, Bookmark] = field(default_factory=dict)
    with_rows: set[str] = field(default_factory=set)  # the tables that have any, used or not

    def __add__(self, other: Self) -> "Tally":
        bookmarks = self.bookmarks | other.bookmarks
        for name in self.bookmarks.keys() & other.bookmarks.keys():  # two parts of one file
            lines = self.bookmarks[name].lines + other.bookmarks[name].lines
            bookmarks[name] = bookmarks[name]._replace(lines=lines)
        return Tally(
            self.rows + other.rows,
            self.counts + other.counts,
            larger_shape(self.shape, other.shape),
            bookmarks,
            self.with_rows | other.with_rows,
        )


class CellReader:
    def __init__(
        self, table: Table, reading: Reading, selection: Selection, timed: bool, tally: Tally
    ) -> None:
        self.table, self.reading, self.where, self.tally = table, reading, selection.where, tally
        self.all_names = [*table.header.names, *table.folder_columns]
        self.roles = choose_columns(
            table.name, table.header, selection, timed, [*table.folder_columns]
        )
        self.names = {role: self.all_names[index] for role, index in self.roles.items()}
        self.numbers = self._number_reader()

    def check_columns(self, expected: Mapping[str, str]) -> None:
        table = self.table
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

    def _number_reader(self) -> NumberReader:
        mark = "," if self.reading.decimal_comma else "." if self.reading.decimal_point else None
        return NumberReader(mark, self.table.doubt_points)

    def batches(self) -> Iterator[tuple[Cells, float]]:
        """Each with the share of the table that has been read."""
        condition = None
        if self.where is not None:
            from streamppm_connectors.schema.where import Condition

            condition = Condition(self.where, self.table.name, self.all_names, self._number_reader)
        needed = sorted({*self.roles.values(), *(condition.indices if condition else [])})
        stored = [index for index in needed if index < len(self.table.header.names)]
        for batch in self.table.batches(stored or [0]):
            self.tally.counts["bad"] += batch.malformed
            columns = dict(zip(stored, batch.columns, strict=False))
            size = len(batch.columns[0])
            if size or batch.malformed:
                self.tally.with_rows.add(self.table.name)
            for index in needed[len(stored) :]:
                text = self.table.folder_columns[self.all_names[index]]
                columns[index] = pa.repeat(pa.scalar(text, pa.string()), size)
            if size and condition:
                columns, batch = self._filter(condition, columns, batch)
            if len(columns[needed[0]]):
                cells = self._check({role: columns[n] for role, n in self.roles.items()}, batch)
                self.tally.rows += len(cells.user)
                yield cells, batch.done
        self.tally.shape = larger_shape(self.tally.shape, self.table.shape or (0, 0))
        if self.table.bookmark:
            self.tally.bookmarks[self.table.name] = self.table.bookmark()

    def _filter(
        self, condition: "Condition", columns: dict[int, pa.Array], batch: Batch
    ) -> tuple[dict[int, pa.Array], Batch]:
        used = [columns[index] for index in condition.indices]
        keep, unreadable = condition.matches(used, len(batch.columns[0]), batch.place)
        bad = np.zeros(len(keep), bool)
        for name, mask in unreadable.items():
            if mask.any() and self.reading.bad_rows == "error":
                raise InputError(
                    f"{batch.place(int(mask.argmax()))}: --where compares {quoted(name)} as a "
                    f"number, and here it is not one. Compare it with 'text' in quotes or through "
                    "CAST(... AS TEXT), or leave such rows out with --bad-rows skip."
                )
            bad |= mask
        self.tally.counts["bad"] += int(bad.sum())
        keep = keep & ~bad
        kept = {index: rows_where(column, keep) for index, column in columns.items()}
        return kept, Batch([], lambda row: batch.place(np.flatnonzero(keep)[row]), batch.done)

    def _check(self, columns: dict[str, pa.Array], batch: Batch) -> Cells:
        for role, column in columns.items():
            self._check_type(role, column.type)
        user, item = read_ids(columns["user"]), read_ids(columns["item"])
        self.tally.counts["rounded"] += user.rounded + item.rounded
        if "value" in columns:
            value, empty = self.numbers.read(columns["value"], batch.place)
        else:
            value, empty = np.ones(len(user.keys)), None
        time = read_times(columns["time"]) if "time" in columns else None

        if user.any_missing or item.any_missing:
            no_id = (user.keys == MISSING) | (item.keys == MISSING)
            empty = no_id if empty is None else empty | no_id
        faults = {}
        if not (float(value.min()) >= -LARGEST_VALUE and float(value.max()) <= LARGEST_VALUE):
            faults["value"] = ~(np.abs(value, dtype=np.float64) <= LARGEST_VALUE)
        if time is not None and time.min() == UNREADABLE:
            faults["time"] = time == UNREADABLE
        dropped = self._repeated_headers(user.keys, item.keys)
        if empty is not None:
            self.tally.counts["empty"] += int(empty.sum())
            dropped = empty if dropped is None else dropped | empty
        for role, faulty in faults.items():
            faulty = faulty if dropped is None else faulty & ~dropped
            if faulty.any():
                row = int(faulty.argmax())
                self._refuse(role, columns[role][row].as_py(), batch.place(row))
            self.tally.counts["bad"] += int(faulty.sum())
            dropped = faulty if dropped is None else dropped | faulty

        if dropped is None or not dropped.any():
            return Cells(user.keys, item.keys, value, time, columns.__getitem__)
        keep = ~dropped
        return Cells(
            user.keys[keep],
            item.keys[keep],
            value[keep],
            None if time is None else time[keep],
            lambda role: rows_where(columns[role], keep),
        )

    def _check_type(self, role: str, kind: pa.DataType) -> None:
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        scalar = is_text(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind)
        scalar |= pa.types.is_primitive(kind) or pa.types.is_fixed_size_binary(kind)
        number = not (pa.types.is_temporal(kind) or pa.types.is_fixed_size_binary(kind))
        if not scalar or (role == "value" and not number):
            raise InputError(
                f"{self.table.name}: column {quoted(self.names[role])} holds {kind}, which cannot "
                f"be the {role}. Choose another with --{role}."
            )

    def _repeated_headers(self, user: Ints, item: Ints) -> Mask | None:
        """Files joined end to end carry their header again."""
        if self.table.bookmark is None or self.table.header.sample:
            return None
        user_name, item_name = (id_keys(_text(self.names[role]))[0] for role in ("user", "item"))
        repeated: Mask = user == user_name
        return repeated & (item == item_name) if repeated.any() else None

    def _refuse(self, role: str, entry: object, place: str) -> None:
        text = entry.decode(errors="replace") if isinstance(entry, bytes) else str(entry or "")
        if role == "time" and YEAR_LAST.match(text.strip()):
            raise InputError(
                f"{place}: dates written like {quoted(text)} are ambiguous, as the day or the "
                "month may come first. Write them as 2024-01-31, or as epoch seconds."
            )
        if self.reading.bad_rows == "error":
            kind = "an epoch number or an ISO date"
            if role == "value":
                kind = f"a finite number (at most {LARGEST_VALUE:g} in size)"
            raise InputError(f"{place}: the {role} {quoted(text)} is not {kind}. {SKIP_HINT}")


def _text(name: str) -> pa.Array:
    data = name.encode()
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), 1, buffers)
