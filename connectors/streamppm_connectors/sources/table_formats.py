"""Folders whose files must not be read one by one, since they keep deleted rows."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from streamppm_connectors.errors import InputError

DELTA = "_delta_log"
TEXT_NAME = re.compile(r"(?i).*\.(csv|tsv|txt|dat|jsonl|mtx)(\.\w+)?")  # which no table's file has


class TableFormat(NamedTuple):
    name: str
    marker: str  # a glob, below the table's folder
    stream: str  # the call that gives its live rows


FORMATS = [
    TableFormat("a Delta", DELTA, ""),
    TableFormat("an Iceberg", "metadata/*.metadata.json*", "table.scan().to_arrow_batch_reader()"),
    TableFormat("a Hudi", ".hoodie", "HudiTable(path).read_snapshot()"),
    TableFormat("a Paimon", "snapshot/snapshot-[0-9]*", "read.to_arrow_batch_reader(splits)"),
]


class DeltaFolder(NamedTuple):
    name: str  # as the user would write it
    path: str  # absolute, or a URL
    filesystem: Any = None


def format_of(has: Callable[[str], object]) -> TableFormat | None:
    """`has` says whether anything in a folder matches a glob."""
    return next((each for each in FORMATS if has(each.marker)), None)


def refusal(folder: str, kind: TableFormat) -> InputError:
    fix = f"Pass it from Python as an Arrow stream instead: streamppm.estimate({kind.stream})"
    if kind.marker == DELTA:
        fix = "Give that folder itself, and choose rows with --where"
    return InputError(f"{folder} is {kind.name} table, whose files still hold deleted rows. {fix}.")


def folders_above(path: str) -> Iterable[str]:
    while (parent := path.rstrip("/").rpartition("/")[0]) != "":
        yield (path := parent)
