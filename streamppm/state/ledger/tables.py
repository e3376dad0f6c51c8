"""Follows tables that have versions, by what each version appended."""

from collections.abc import Mapping
from typing import Any

from streamppm.errors import StateError
from streamppm_connectors.reading import Part, Source

TableRecords = Mapping[str, dict[str, Any]]  # by the table's id: where it was, and the version read


def unread_versions(
    source: Source, read: TableRecords
) -> tuple[list[Part], dict[str, dict[str, Any]]]:
    """Its parts less the versions that were read, and the records once it has been read too."""
    parts, records = list(source.parts), dict(read)
    for table in source.tables:
        try:
            if table.id in records:
                whole = set(map(id, table.parts))
                parts = [part for part in parts if id(part) not in whole]
                parts += table.appended_since(records[table.id])
            elif any(record["path"] == table.folder.path for record in records.values()):
                raise ValueError("another table has taken its place")
        except ValueError as cause:
            raise StateError(
                f"{table.folder.name} has changed in a way that an update cannot follow: {cause}. "
                "A state follows appends and compaction only. To keep this one, give it the new "
                "rows as files or frames from now on. Or build a new state from the table."
            ) from None
        records[table.id] = table.record()
    return parts, records
