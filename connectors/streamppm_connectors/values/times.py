"""Times as nanoseconds since 1970, so that files of different kinds can be put in one order."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamppm_connectors.values.arrays import Ints, is_text, nulls_of, numbers_of

UNREADABLE = -(2**63)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
YEAR_LAST = re.compile(r"\d{1,2}([/.-])\d{1,2}\1(\d{4}|\d{2})\b")


def read_times(column: pa.Array) -> Ints:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        times = _from_epoch(numbers_of(column))
    else:
        times = _from_other(column)
    if column.null_count == len(column):
        return np.full(len(column), UNREADABLE)
    return np.where(nulls_of(column), UNREADABLE, times) if column.null_count else times


def _from_other(column: pa.Array) -> Ints:
    kinds = [pa.timestamp("ns"), pa.timestamp("ns", "UTC")]
    if not pa.types.is_temporal(column.type):
        kinds = [pa.int64(), pa.float64(), *kinds]
    for kind in kinds:
        with suppress(pa.ArrowException):
            cast = (column.cast(pa.string()) if is_text(column.type) else column).cast(kind)
            return numbers_of(cast) if pa.types.is_timestamp(kind) else read_times(cast)
    texts = column if is_text(column.type) else column.cast(pa.string())
    entries = texts.cast(pa.large_binary()).to_pylist()
    return np.array([_from_text((entry or b"").decode(errors="replace")) for entry in entries])


def _from_epoch(numbers: NDArray[Any]) -> Ints:
    """Seconds, milliseconds, microseconds or nanoseconds: the largest unit that fits."""
    size = np.abs(numbers.astype(np.float64))
    readable = size < 9e18
    numbers = np.where(readable, numbers, 0)
    unit = np.select([size < 9e9, size < 9e12, size < 9e15], [10**9, 10**6, 10**3], 1)
    times = numbers.astype(np.int64) * unit
    if numbers.dtype.kind == "f":
        times += np.rint((numbers - np.trunc(numbers)) * unit).astype(np.int64)
    return np.where(readable, times, UNREADABLE)


def _from_text(text: str) -> int:
    text = text.strip()
    if re.fullmatch(r"-?\d{1,19}(\.\d*)?", text, re.ASCII):
        return int(_from_epoch(np.array([float(text) if "." in text else int(text)]))[0])
    text = re.sub(r"^(\d{4})/(\d\d)/(\d\d)", r"\1-\2-\3", text).removesuffix(" UTC")
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        if 1678 <= moment.year <= 2261:
            since = moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH
            return since // timedelta(microseconds=1) * 1000
    return UNREADABLE
