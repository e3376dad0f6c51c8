"""Takes a table's batches through --where and the checks."""

from collections.abc import Iterator

import pyarrow as pa

from streamppm_connectors.cells import Cells
from streamppm_connectors.checking import RowChecker
from streamppm_connectors.formats.table import by_row
from streamppm_connectors.read_result import larger_shape
from streamppm_connectors.roles import Clock
from streamppm_connectors.values.learned import settle
from streamppm_native.arrays import (
    to_arrow,
)


def cells_of(checker: RowChecker, with_times: bool) -> Iterator[tuple[Cells, float]]:
    """Each with the share of the table that has been read."""
    table, roles, result, condition = checker.table, checker.roles, checker.result, None
    settle(table.learned, "columns", roles.names, table.name, "--user, --item and --value")
    if (sql := checker.selection.where) is not None:
        from streamppm_connectors.schema.where import Condition

        readers = (checker.numbers, checker.times)
        condition = Condition(sql, table.name, roles.all_names, table.header.temporal, *readers)
    indices, clock = (
        dict(roles.indices),
        roles.clock() if checker.stamped or with_times else Clock(),
    )
    if clock.column is not None:
        if checker.stamped and clock.column not in indices.values():
            indices["stamp"] = clock.column
        if with_times and clock.is_dated:
            indices["times"] = clock.column
    if with_times and clock.doubt:
        result.ambiguities[clock.doubt] += 1
    needed = sorted({*indices.values(), *(condition.indices if condition else [])})
    stored = [index for index in needed if index < len(table.header.names)]
    for batch in table.batches(stored or [0]):
        result.skipped["bad"] += batch.malformed
        if batch.late:
            roles.check_late(batch.late)
        columns, size = dict(zip(stored, batch.columns, strict=False)), len(batch.columns[0])
        if size or batch.malformed:
            result.with_rows.add(table.name)
        for index in needed[len(stored) :]:
            text = table.folder_columns[roles.all_names[index]]
            columns[index] = pa.repeat(pa.scalar(text, pa.string()), size)
        if size and condition:
            keep, bad = condition.judge(columns, size, batch.place, checker.reading.bad_rows)
            result.skipped["bad"] += bad
            columns = {index: column.take(to_arrow(keep)) for index, column in columns.items()}
            batch.place = by_row(batch.place, keep)
        if len(columns[needed[0]]):
            cells = checker.cells({role: columns[n] for role, n in indices.items()}, batch)
            result.rows += len(cells.user)
            yield cells, batch.done
    shape = table.sizes.get(indices["user"], 0), table.sizes.get(indices["item"], 0)
    result.shape = larger_shape(result.shape, shape)
    result.ambiguities.update([*roles.ambiguities, *table.ambiguities.elements()])
    if table.bookmark:
        result.bookmarks[table.name] = table.bookmark()
