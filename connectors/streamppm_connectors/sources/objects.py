"""Which parts a Python object stands for."""

import sys
from typing import Any

import numpy as np
import pyarrow as pa

from streamppm_connectors.errors import InputError
from streamppm_connectors.sources.frames import DaskPart, FramePart, StreamPart
from streamppm_connectors.sources.matrices import matrix_part
from streamppm_connectors.sources.part import Part


def parts_of(source: Any, number: int | None) -> list[Part]:
    """`number` is its place in a list of several."""

    def the(kind: str) -> str:
        return f"the {kind}" if number is None else f"the {kind} at place {number} of the list"

    if _is(source, "dask.dataframe", "DataFrame"):
        from dask.dataframe.dispatch import make_meta

        partitions, meta = enumerate(source.to_delayed()), make_meta(source)
        return [DaskPart(each, the("Dask DataFrame"), n, meta) for n, each in partitions]
    if _is(source, "pandas", "DataFrame") or isinstance(source, pa.Table):
        return [FramePart(source, the("frame"))]
    if _is(source, "polars", "DataFrame") or isinstance(source, pa.RecordBatch):
        return [FramePart(pa.table(source), the("frame"))]
    if _is(source, "anndata", "AnnData"):
        return [matrix_part(source.X, the("AnnData's X"), (source.obs_names, source.var_names))]
    is_sparse = "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(source)
    is_on_disk = _is(source, "h5py", "Dataset") or type(source).__module__.startswith("anndata.")
    if is_sparse or is_on_disk or isinstance(source, np.ndarray):
        return [matrix_part(source, the("matrix"))]
    return [StreamPart(_stream_of(source), the("Arrow stream"))]


def _stream_of(source: Any) -> pa.RecordBatchReader:
    if _is(source, "polars", "LazyFrame"):
        schema = pa.table(source.clear().collect()).schema
        batches = (b for frame in source.collect_batches() for b in pa.table(frame).to_batches())
        return pa.RecordBatchReader.from_batches(schema, batches)
    if _is(source, "pyarrow.dataset", "Dataset"):
        return source.scanner().to_reader()
    if hasattr(source, "__arrow_c_stream__") and not _is(source, "pandas", "Series"):
        return pa.RecordBatchReader.from_stream(source)
    raise InputError(
        f"A {type(source).__name__} is not a log. Give paths, a Polars, pandas, Arrow or Dask "
        "frame, an Arrow stream, or a sparse or dense matrix."
    )


def _is(source: Any, module: str, name: str) -> bool:
    """isinstance, without importing a library that the caller does not use."""
    return module in sys.modules and isinstance(source, getattr(sys.modules[module], name))
