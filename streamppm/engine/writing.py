"""Writes rows to a file in the format that its name says."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from streamppm.errors import InputError, UsageError
from streamppm.predictive.simulation import Simulation
from streamppm.progress import progress
from streamppm.storage.folders import whole_file
from streamppm_native.arrays import to_arrow


def _text_writer(separator: str) -> partial[pyarrow.csv.CSVWriter]:
    options = pyarrow.csv.WriteOptions(delimiter=separator, quoting_header="none")
    return partial(pyarrow.csv.CSVWriter, write_options=options)


WRITERS = {".parquet": pq.ParquetWriter, ".csv": _text_writer(","), ".tsv": _text_writer("\t")}


def format_of(path: Path) -> str:
    if path.suffix.lower() not in WRITERS:
        raise UsageError(f"{path}: the format is not known. End the name in {', '.join(WRITERS)}.")
    return path.suffix.lower()


@contextmanager
def table_file(path: Path, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Gives a function that appends rows. The file appears only once it is whole."""
    writer = WRITERS[format_of(path)]
    try:
        with whole_file(path) as file, writer(file, schema) as out:
            yield out.write_table
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{path} cannot be written: {cause}. Choose another place.") from None


def check_new_log(path: Path) -> None:
    format_of(path)
    if path.exists():
        raise InputError(f"{path} exists, and will not be overwritten. Remove it or name another.")


def write_log(simulation: Simulation, path: Path) -> int:
    """Returns the number of rows."""
    check_new_log(path)
    kind, rows = np.int64 if simulation.is_whole else np.float64, 0
    schema = pa.schema({"user": pa.int64(), "item": pa.int64(), "value": pa.from_numpy_dtype(kind)})
    with table_file(path, schema) as append, progress("Simulating") as show:
        for user, item, value in simulation.blocks():
            if len(user):
                columns = [to_arrow(column) for column in (user, item, value.astype(kind))]
                append(pa.Table.from_arrays(columns, schema=schema))
                rows += len(user)
                show(user[-1] / simulation.users)
    return rows
