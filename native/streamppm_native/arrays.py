"""Arrow arrays as NumPy sees them. pyarrow's own conversions import pandas, which is slow."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]
Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]


def numbers_of(array: pa.Array) -> NDArray[Any]:
    """A view of a numeric array. What stands at its nulls is arbitrary."""
    kind = array.type
    letter = "f" if pa.types.is_floating(kind) else "i"
    dtype = np.dtype(f"{'u' if pa.types.is_unsigned_integer(kind) else letter}{kind.byte_width}")
    data = array.buffers()[1] or b""
    return np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize)


def in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    """Arrow would copy even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def nulls_of(array: pa.Array) -> Mask:
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    nulls: Mask = bits[array.offset : array.offset + len(array)] == 0
    return nulls


def is_text(kind: pa.DataType) -> bool:
    return str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def text_of(array: pa.Array) -> tuple[Bytes, NDArray[np.int32]]:
    """The bytes of a text array, and the offsets that cut them into entries."""
    if array.type not in (pa.binary(), pa.string()):
        array = array.cast(pa.large_binary())
    _, offsets, data = array.buffers()
    width = 8 if array.type == pa.large_binary() else 4
    cuts: NDArray[Any] = np.frombuffer(offsets, f"i{width}", len(array) + 1, array.offset * width)
    text = np.frombuffer(data or b"", np.uint8)
    if width == 8:
        text, cuts = text[cuts[0] : cuts[-1]], (cuts - cuts[0]).astype(np.int32)
    return frozen(text), frozen(cuts)


def text_array(data: Any, offsets: NDArray[np.int32]) -> pa.Array:
    """Text in the file's own encoding. Cast it to binary before anything decodes it."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def text_from(*entries: str) -> pa.Array:
    encoded = [entry.encode() for entry in entries]
    return text_array(b"".join(encoded), np.cumsum([0, *map(len, encoded)], dtype=np.int32))


def decoded(array: pa.Array) -> list[str]:
    """A text array's entries, less surrounding space. A null is empty."""
    # A cast imports Arrow's compute functions, which a small run can do without.
    stored = array.view(pa.binary()) if array.type == pa.string() else array.cast(pa.large_binary())
    return [(entry or b"").decode(errors="replace").strip() for entry in stored.to_pylist()]


def plain(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view: numba would compile a kernel once for each kind of array."""
    view = array.view()
    view.flags.writeable = False
    return view


def to_arrow(array: NDArray[Any]) -> pa.Array:
    data = pa.py_buffer(np.ascontiguousarray(array))
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, data])


def from_python(entries: Any) -> pa.Array:
    """A list, or a NumPy or pandas column. Mixed types and numbers past 64 bits become text."""
    try:
        column = pa.array(entries, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        missing = entries.isna() if hasattr(entries, "isna") else [e is None for e in entries]
        column = pa.array(list(map(str, entries)), pa.string(), mask=np.asarray(missing))
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def taken(array: pa.Array, rows: Ints) -> pa.Array:
    """Numbers and times are taken without Arrow's compute functions, which are slow to import."""
    kind, is_a = array.type, pa.types
    is_plain = is_a.is_integer(kind) or is_a.is_timestamp(kind) or is_a.is_date(kind)
    if array.null_count or not is_plain:
        return array.take(to_arrow(rows))
    return to_arrow(numbers_of(array).take(rows)).view(kind)


def rows_where(array: pa.Array, mask: Mask) -> pa.Array:
    return array.take(to_arrow(np.flatnonzero(mask)))


def repeated(array: pa.Array, rows: Ints) -> pa.Array:
    """Its entries at these rows, held so that each id is hashed once."""
    if array.null_count or not is_text(array.type):
        return array.take(to_arrow(rows))
    return pa.DictionaryArray.from_arrays(to_arrow(rows), array)
