"""The segment that a row belongs to: a value of the --by column, as text."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamppm_connectors.cells import Segments, segment_key
from streamppm_connectors.errors import InputError, NeedsOption, quoted
from streamppm_connectors.values.binary_ids import spelled
from streamppm_native.arrays import Ints, is_text, nulls_of, numbers_of, to_arrow

MOST_SEGMENTS = 1000


class NamedSegments(NamedTuple):
    names: list[str]  # an empty field's is ""
    codes: NDArray[Any]
    sizes: Ints  # the rows of each code

    def keyed(self) -> Segments:
        return Segments(np.array(list(map(segment_key, self.names)), np.int64), self.codes)


def read_segments(column: pa.Array, place: str) -> NamedSegments:
    if not pa.types.is_dictionary(column.type):
        column = spelled(column).dictionary_encode()
    entries, codes = column.dictionary, numbers_of(column.indices)
    if column.indices.null_count:
        codes = np.where(nulls_of(column.indices), np.int64(len(entries)), codes)
    sizes = np.bincount(codes.astype(np.intp, copy=False), minlength=len(entries) + 1)
    # A dictionary may hold many entries that no row uses.
    used = np.flatnonzero(sizes[:-1])
    texts = _texts(entries.take(to_arrow(used)), place) if len(used) else []
    if len(used) == len(entries):
        return NamedSegments([*texts, ""], codes, sizes)
    used = np.append(used, len(entries))
    return NamedSegments([*texts, ""], np.searchsorted(used, codes), sizes[used])


def _texts(entries: pa.Array, place: str) -> list[str]:
    entries = spelled(entries)
    no_number = "nan" if pa.types.is_floating(entries.type) else ""
    entries = entries if is_text(entries.type) else entries.cast(pa.string())
    stored = entries.cast(pa.large_binary()).to_pylist()
    try:
        texts = [(entry or b"").decode().strip() for entry in stored]
    except UnicodeDecodeError as error:
        raise NeedsOption(
            f"{place}: the --by value {quoted(error.object)} is not UTF-8 text",
            "Give the right --encoding, such as cp1252",
        ) from None
    return ["" if text == no_number else text for text in texts]


def too_many(place: str) -> InputError:
    return InputError(
        f"{place}: the --by column has more than {MOST_SEGMENTS:,} values. Choose a coarser "
        "column, or keep some of its values with --where. A state can change neither: to keep "
        "one, give it the log without the rows of the further values."
    )
