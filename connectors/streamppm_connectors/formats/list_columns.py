"""`--layout lists` for a typed table with columns of lists: a row for each of their entries."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamppm_connectors.errors import InputError, NeedsOption, quoted
from streamppm_connectors.formats.table import Batch, Table, by_row, for_compute
from streamppm_connectors.options import Selection
from streamppm_connectors.schema.columns import asked_column
from streamppm_connectors.schema.header import Header
from streamppm_connectors.schema.list_evidence import list_role
from streamppm_connectors.schema.names import ROW_INDEX, simplified
from streamppm_native.arrays import Ints, is_list, numbers_of, repeated


def exploded(table: Table, asked: Selection) -> Table:
    """The columns that are no lists are repeated."""
    header, names = table.header, table.header.names
    listed = [n for n in range(len(names)) if is_list(header.first_entries(n).type)]
    if not listed:
        raise NeedsOption(f"{table.name} has no column of lists", "Leave --layout out")
    scalars = [index for index in range(len(names)) if index not in listed]
    if not scalars:
        raise InputError(f"{table.name} has lists alone. Add a column of users.")
    items, user = column_of_items(names, listed, asked), _column_of_users(names, scalars, asked)
    idle = _idle_columns(table, [index for index in scalars if index != user], items, asked)
    shown = [index for index in range(len(names)) if index not in idle]

    def flat(columns: list[pa.Array], place: Callable[[int], str]) -> tuple[list[pa.Array], Ints]:
        """The first column holds the items."""
        lengths = [lengths_of(column) for column in columns if is_list(column.type)]
        for other in (other for other in lengths if (other != lengths[0]).any()):
            raise InputError(
                f"{place(int((other != lengths[0]).argmax()))}: its lists differ in length from "
                f"that of {quoted(names[items])}. Mend the row."
            )
        rows = np.repeat(np.arange(len(columns[0])), lengths[0])
        return [
            for_compute(each.flatten()) if is_list(each.type) else repeated(each, rows)
            for each in columns
        ], rows

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        indices = [items, *(shown[n] for n in wanted)]
        for batch in table.batches(needed := sorted(set(indices))):
            read = dict(zip(needed, batch.columns, strict=True))
            columns, rows = flat([read[index] for index in indices], batch.place)
            yield replace(batch, columns=columns[1:], place=by_row(batch.place, rows))

    def first_entries(n: int) -> pa.Array:
        column = header.first_entries(shown[n])
        return for_compute(column.flatten()) if shown[n] in listed else column

    flattened = replace(
        header,
        names=[names[index] for index in shown],
        first_entries=first_entries,
        temporal=frozenset(n for n, index in enumerate(shown) if index in header.temporal),
        roles={"user": shown.index(user), "item": shown.index(items)},
    )
    return replace(table, header=flattened, batches=batches)


def lengths_of(lists: pa.Array) -> Ints:
    return numbers_of(pc.list_value_length(lists).fill_null(0))


def column_of_items(names: Sequence[str], among: Sequence[int], asked: Selection) -> int:
    given, ranks = asked_column(names, asked.item), {"item": 0, None: 1}
    return min(among, key=lambda n: (n != given, ranks.get(list_role(names[n]), 2)))


def _column_of_users(names: Sequence[str], among: Sequence[int], asked: Selection) -> int:
    def rank(index: int) -> tuple[bool, int]:
        name = simplified(names[index])
        is_index = ROW_INDEX.fullmatch(name) and name != "id"
        by_name = {"user": 0, None: 2 if is_index else 1}.get(list_role(names[index]), 3)
        return index != asked_column(names, asked.user), by_name

    return min(among, key=rank)


def _idle_columns(table: Table, others: list[int], items: int, asked: Selection) -> list[int]:
    """Neither a list's length nor a remark is the value of its items."""
    header, given = table.header, asked.asked_columns
    if asked.count or asked.value or not others:
        return []
    lengths = lengths_of(header.first_entries(items))
    counters = [n for n in others if np.array_equal(header.sample[n].numbers, lengths)]
    idle = [n for n in others if n in counters or _is_remark(header, n)]
    if any(map(str.isdecimal, given)):  # positions must stay as they are
        idle = []
    idle = [n for n in idle if not _is_mentioned(header.names[n], given, asked.where or "")]
    for n in (n for n in counters if n not in idle and list_role(header.names[n]) == "value"):
        raise NeedsOption(
            f"{table.name}: column {quoted(header.names[n])} holds the number of a row's items",
            "Give --count to count each item as 1, or name the value with --value",
        )
    return idle


def _is_remark(header: Header, index: int) -> bool:
    column = header.sample[index]
    is_known = list_role(header.names[index]) or index in header.temporal
    return not (is_known or len(column.numbers) or column.is_time)


def _is_mentioned(name: str, given: Sequence[str], where: str) -> bool:
    words = [*given, *re.findall(r"\w+", where), *re.findall(r'"([^"]+)"', where)]
    return simplified(name) in {simplified(word) for word in words if word}
