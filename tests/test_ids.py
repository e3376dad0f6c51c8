from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import codes, table_of

import streamppm
from streamppm_connectors.values.ids import MISSING, id_keys


def keys(*ids, kind=None):
    return id_keys(pa.array(ids, kind)).tolist()


def test_an_id_is_its_text():
    different = [
        "7",
        "007",
        "+7",
        "-7",
        "7.",
        "7.5",
        "7.50",
        "7e0",
        "NA",
        "na",
        "0",
        "-0",
        "00",
        "a b",
        "a  b",
    ]
    assert len(set(keys(*different))) == len(different)
    assert keys("7", " 7 ", "7.0", "7.00", "\t7") == [7] * 5
    assert keys("", "  ", None) == [MISSING] * 3


@given(st.integers(-(2**63) + 1, 2**64 - 1))
def test_a_whole_number_is_one_id_in_any_type(number):
    forms = [
        pa.array([number], pa.uint64() if number >= 0 else pa.int64()),
        pa.array([f"{number}.00"], pa.large_string()),
        pa.array([Decimal(number)], pa.decimal128(38, 10)),
        pa.array([str(number)]).dictionary_encode(),
        *([pa.array([float(number)])] if float(number) == number else []),
    ]
    assert {id_keys(form)[0] for form in forms} == set(keys(str(number)))


def test_ids_stay_exact_past_every_power_of_two():
    numbers = [
        sign * (2**power + step)
        for power in (53, 63, 64, 65, 70)
        for step in (-1, 0, 1, 2)
        for sign in (1, -1)
    ]
    found = keys(*map(str, [*numbers, 0, 1, 2, -1]))
    assert len(set(found)) == len(found)
    assert MISSING not in found
    assert keys(*(f"{number}.0" for number in numbers)) == found[:-4]


@given(st.lists(st.text("abcdefgh", min_size=1, max_size=30), min_size=1, unique=True))
def test_a_key_does_not_depend_on_its_neighbours(texts):
    together = keys(*texts)
    assert together == [keys(text)[0] for text in texts]
    assert len(set(together)) == len(texts)


@pytest.mark.parametrize(
    "ids", [np.array([2.0**60, 1]), np.array([2**25, 1], np.float32), ["1.23457E+11", "1"]]
)
def test_ids_that_lost_digits_are_warned_of(ids):
    assert "rounded_ids" in codes(
        streamppm.estimate(table_of(zip(ids, [1, 2], [3, 4], strict=True)))
    )
