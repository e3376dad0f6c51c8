"""Ids as 64-bit keys: a plainly written whole number is itself, any other text is its hash."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamppm_connectors.values.binary_ids import spelled
from streamppm_connectors.values.text_ids import MISSING, text_keys, unsigned_key
from streamppm_native.arrays import (
    Ints,
    Mask,
    frozen,
    is_text,
    nulls_of,
    numbers_of,
    rows_where,
    text_of,
)
from streamppm_native.kernels import kernel


class Keys(NamedTuple):
    keys: NDArray[Any]  # int64, MISSING where the id is empty; or int32, as stored
    any_missing: bool
    rounded: Mask | None = None  # if any ids have lost digits before they reached us


def id_keys(ids: pa.Array) -> Ints:
    return read_ids(ids).keys.astype(np.int64, copy=False)


def read_ids(ids: pa.Array) -> Keys:
    kind = ids.type
    if len(ids) == ids.null_count:
        return Keys(np.full(len(ids), MISSING), len(ids) > 0)
    if pa.types.is_dictionary(kind):
        found = _from_dictionary(ids)
    elif pa.types.is_integer(kind):
        found = Keys(_from_integers(numbers_of(ids)), False)
    elif pa.types.is_floating(kind):
        found = _from_floats(ids)
    elif pa.types.is_decimal(kind):
        import pyarrow.compute as pc

        # Arrow writes a zero that has many decimals as 0E-10.
        found = read_ids(pc.replace_substring_regex(ids.cast(pa.string()), r"^0E-\d+$", "0"))
    else:
        text = spelled(ids)
        found = Keys(*text_keys(*text_of(text if is_text(text.type) else ids.cast(pa.string()))))
    if ids.null_count:
        return Keys(np.where(nulls_of(ids), np.int64(MISSING), found.keys), True, found.rounded)
    return found


def _from_dictionary(ids: pa.DictionaryArray) -> Keys:
    entries = read_ids(ids.dictionary) if len(ids.dictionary) <= len(ids) else None
    if entries is None or entries.rounded is not None:  # perhaps in an entry that no row uses
        return read_ids(ids.dictionary_decode())
    codes = numbers_of(ids.indices).astype(np.intp, copy=False)  # a null's is arbitrary
    return entries._replace(keys=entries.keys.take(codes, mode="clip"))


def _from_integers(numbers: NDArray[Any]) -> NDArray[Any]:
    if numbers.dtype == np.uint64:
        return _from_unsigned(frozen(numbers))
    return numbers if numbers.dtype == np.int32 else numbers.astype(np.int64, copy=False)


def _from_floats(ids: pa.Array) -> Keys:
    numbers = numbers_of(ids)
    exact_up_to = 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
    numbers = numbers.astype(np.float64)
    if ids.null_count:
        numbers[nulls_of(ids)] = np.nan
    missing, whole = np.isnan(numbers), numbers == np.floor(numbers)
    signed = whole & (np.abs(numbers) < 2.0**63)
    unsigned = whole & (numbers >= 2.0**63) & (numbers < 2.0**64)
    keys = np.full(len(ids), MISSING)
    keys[signed] = numbers[signed]
    if unsigned.any():
        keys[unsigned] = _from_integers(numbers[unsigned].astype(np.uint64))
    if (other := ~(signed | unsigned | missing)).any():
        keys[other] = id_keys(rows_where(ids, other).cast(pa.string()))
    rounded = np.abs(numbers) > exact_up_to
    return Keys(keys, bool(missing.any()), rounded if rounded.any() else None)


@kernel
def _from_unsigned(numbers: NDArray[np.uint64]) -> Ints:
    keys = np.empty(len(numbers), np.int64)
    for row in range(len(numbers)):
        keys[row] = unsigned_key(numbers[row])
    return keys
