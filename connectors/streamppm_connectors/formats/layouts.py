"""Turns a table whose rows are users into one whose rows are cells, if `--layout` asks for it.

The reader of lists needs Arrow's compute functions, which are slow to import.
"""

from streamppm_connectors.formats.files import Stretch
from streamppm_connectors.formats.streams import Stream
from streamppm_connectors.formats.table import Table
from streamppm_connectors.formats.wide import text_wide, typed_wide
from streamppm_connectors.options import Reading, Selection


def laid_out(table: Table, reading: Reading, selection: Selection, first_row: int = 1) -> Table:
    if reading.layout == "lists":
        from streamppm_connectors.formats.list_columns import exploded

        return exploded(table, selection)
    return typed_wide(table, selection, first_row) if reading.layout == "wide" else table


def text_laid_out(
    stretch: Stretch, stream: Stream, start: int, at_end: bool, reading: Reading, asked: Selection
) -> Table:
    if reading.layout == "wide":
        return text_wide(stretch, stream, start, at_end, reading, asked)
    from streamppm_connectors.formats.lists import text_lists

    return text_lists(stretch, stream, start, at_end, reading, asked)
