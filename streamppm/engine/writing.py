"""Writes a simulated log to a file."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from streamppm.errors import InputError, UsageError
from streamppm.predictive.simulation import Simulation
from streamppm.progress import progress
from streamppm_connectors.values.arrays import to_arrow


def _text_writer(separator: str) -> partial[pyarrow.csv.CSVWriter]:
    options = pyarrow.csv.WriteOptions(delimiter=separator, quoting_header="none")
    return partial(pyarrow.csv.CSVWriter, write_options=options)


WRITERS = {".parquet": pq.ParquetWriter, ".csv": _text_writer(","), ".tsv": _text_writer("\t")}


def write_log(simulation: Simulation, path: Path) -> int:
    """Returns the number of rows. The file appears only once it is whole."""
    if path.suffix.lower() not in WRITERS:
        raise UsageError(f"{path}: the format is not known. End the name in {', '.join(WRITERS)}.")
    if path.exists():
        raise InputError(f"{path} exists, and will not be overwritten. Remove it or name another.")
    kind = np.int64 if simulation.noise_sd is None else np.float64
    schema = pa.schema({"user": pa.int64(), "item": pa.int64(), "value": pa.from_numpy_dtype(kind)})
    draft, rows = path.with_name(f".{path.name}.{os.getpid()}"), 0
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            WRITERS[path.suffix.lower()](str(draft), schema) as out,
            progress("Simulating") as show,
        ):
            for user, item, value in simulation.blocks():
                if len(user):
                    columns = [to_arrow(column) for column in (user, item, value.astype(kind))]
                    out.write_table(pa.Table.from_arrays(columns, schema=schema))
                    rows += len(user)
                    show(user[-1] / simulation.users)
        draft.rename(path)
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{path} cannot be written: {cause}. Choose another place.") from None
    finally:
        if draft.exists():
            draft.unlink()
    return rows
