"""A file that lists users: one id a line, or any table with a column that is named for them."""

import re
from collections.abc import Callable, Iterator

import pyarrow as pa

from streamppm_connectors.errors import InputError, NeedsOption, quoted
from streamppm_connectors.formats.table import Table
from streamppm_connectors.options import Reading, UsersOnly
from streamppm_connectors.schema.columns import choose_user
from streamppm_connectors.schema.names import names_the_user, simplified
from streamppm_connectors.sources.source import Source
from streamppm_connectors.values.arrays import Ints, Mask, decoded, from_python
from streamppm_connectors.values.ids import id_keys

FIX = "Save the users in UTF-8 with one id a line, or as a table with one column named user."


def listed_users(source: Source, are_known: Callable[[Ints], Mask]) -> Iterator[pa.Array]:
    """The ids as written. The known keys tell a header, or a row of a table, from an id."""
    selection = UsersOnly(count_known=lambda ids: int(are_known(id_keys(from_python(ids))).sum()))
    try:
        for part in source.parts:
            with part.open(Reading(), selection) as table:
                yield from _ids_in(table, are_known)
    except NeedsOption as error:  # the options that mend a log do not apply here
        raise InputError(f"{error.cause}. {FIX}") from None


def _ids_in(table: Table, are_known: Callable[[Ints], Mask]) -> Iterator[pa.Array]:
    is_bare, first, any_known = table.header.names == [""], "", False
    for number, batch in enumerate(table.batches([choose_user(table.name, table.header)])):
        ids = batch.columns[0]
        if pa.types.is_nested(ids.type):
            raise InputError(f"{table.name}: its users are of the type {ids.type}. {FIX}")
        if is_bare and not any_known:
            any_known = bool((known := are_known(id_keys(ids))).any())
            if not number:
                first = decoded(ids[:1])[0]
                is_header = not known[0] and (names_the_user(first) or simplified(first) == "id")
                ids = ids[int(is_header) :]
        yield ids
    if not any_known and re.search(r"[,;\t]|::|\d \d", first):
        raise InputError(
            f"{table.name}: {quoted(first)} looks like a row of several columns, and no header "
            f"names the user's. {FIX}"
        )
