import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    accumulate,
    assert_same,
    by_explicit_pairs,
    observed_by_explicit_pairs,
    random_rows,
    refused,
    summary_of,
    table_of,
)

import streamppm
from streamppm.accumulators.hashes import GOLDEN, SIEVE_SIZE, KnownHashes, id_hashes
from streamppm.accumulators.id_table import IdTable
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.sorting import file_rows
from streamppm.accumulators.statistics import Accumulators, Statistics
from streamppm_connectors.cells import Cells


def columns(rows):
    user, item, value = zip(*rows, strict=True) if rows else ((), (), ())
    return np.array(user, np.int64), np.array(item, np.int64), np.array(value, float)


def components(model):
    return model.user_variance, model.item_variance, model.residual_variance


@given(st.data(), st.integers(0, 999), st.sampled_from([None, 10]))
def test_any_chunking_order_and_merge_tree_gives_the_brute_force_statistics(data, seed, limit):
    rows = data.draw(st.permutations(random_rows(40, 14, 5, seed)))
    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, 40), max_size=6))), 40]
    parts = [accumulate(*columns(rows[a:b]), limit) for a, b in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
    while len(parts) > 1:
        first, second = (parts.pop(data.draw(st.integers(0, len(parts) - 1))) for _ in range(2))
        parts.append(first.merge(second))
    result = streamppm.estimate(summary_of(parts[0]))

    assert_same(result, streamppm.estimate(summary_of(accumulate(*columns(rows), limit))))
    if limit is None:
        assert result.to_dict()["zero_filled"] == pytest.approx(by_explicit_pairs(rows), abs=1e-12)
        expected = observed_by_explicit_pairs(rows)
        assert components(result.models["observed"]) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(
    "ids",
    [np.arange(5000), np.arange(5000) << 32, -np.arange(5000), np.arange(5000) * 2**50 + 7],
    ids=["dense", "high bits", "negative", "huge"],
)
def test_a_growing_table_matches_numpy(ids):
    rng = np.random.default_rng(0)
    which, values = rng.integers(0, len(ids), 60_000), rng.normal(3, 2, 60_000)
    table = IdTable()
    for piece in np.array_split(np.arange(len(which)), 7):
        table.update(ids[which[piece]], values[piece])
    records = np.concatenate(table.freeze(3))
    found = {key: rest for key, *rest in records.tolist()}
    assert len(found) == len(records) == len(set(which))
    for index in which[:200]:
        own = values[which == index]
        assert found[ids[index]] == pytest.approx([len(own), own.mean(), own.var() * len(own)])


def test_single_precision_values_are_summed_in_double():
    values = np.float32([1e-3, *np.random.default_rng(0).normal(1e6, 1, 999)])
    table = IdTable()
    table.update(np.arange(1000).clip(0, 1), values)
    rest = values[1:].astype(float)
    expected = [1, 999, rest.mean(), 999 * rest.var()]
    assert table.freeze()[0][1].tolist() == pytest.approx(expected, rel=1e-9)


def test_ids_that_share_a_bucket_and_a_tag_stay_apart():
    """They fill the last bucket of any index, and run on into the first."""
    ids = np.array([0, *(unhashed((n << 56) + 2**56 - 1) for n in range(40))])
    assert len(set(id_hashes(ids[1:]) << np.uint64(8))) == 1
    which = np.random.default_rng(0).integers(0, len(ids), 20_000)
    table, merged = IdTable(), IdTable()
    table.update(ids[which], which)
    for shard in table.freeze(7) * 2:
        merged.absorb(shard)
    expected = zip(ids, 2 * np.bincount(which), range(len(ids)), [0] * len(ids), strict=True)
    assert sorted(merged.freeze()[0].tolist()) == sorted(expected)


def unhashed(x):
    for shift, factor in ((31, 0x94D049BB133111EB), (27, 0xBF58476D1CE4E5B9), (30, 1)):
        x = (x ^ x >> shift ^ x >> 2 * shift) * pow(factor, -1, 2**64) % 2**64
    return (x - int(GOLDEN) + 2**63) % 2**64 - 2**63


@pytest.mark.parametrize("limit", [None, 50])
def test_shards_merge_apart_and_join(limit):
    rows = random_rows(3000, 400, 60)
    halves = [accumulate(*columns(half), limit, shards=5) for half in (rows[:1000], rows[1000:])]
    joined = Statistics.join(*map(Statistics.merge, *halves))
    whole = accumulate(*columns(rows), limit)
    assert len(joined.users) == (limit or len({row[0] for row in rows}))
    assert_same(streamppm.estimate(summary_of(joined)), streamppm.estimate(summary_of(whole)))


def test_variances_survive_adding_a_billion(tiny_pieces):
    rows = random_rows(5000, 100, 80)
    raised = [(user, item, value + 1e9) for user, item, value in rows]
    plain, high = (streamppm.estimate(table_of(each), threads=3) for each in (rows, raised))
    assert high.log.variance == pytest.approx(plain.log.variance, rel=1e-7)
    expected = components(plain.models["observed"])
    assert components(high.models["observed"]) == pytest.approx(expected, rel=1e-6)


def test_summaries_add_without_changing():
    rows = random_rows()
    first, second = (streamppm.summarize(table_of(half)) for half in (rows[:1], rows[1:]))
    before = streamppm.estimate(second).to_dict()
    assert_same(streamppm.estimate(sum([first, second])), streamppm.estimate(table_of(rows)))
    assert streamppm.estimate(second).to_dict() == before


def test_adding_summaries_keeps_the_limit_on_repeats():
    summary = streamppm.summarize(table_of(random_rows()))
    with refused("50.0% of the rows repeat"):
        summary + summary
    with refused("update"):
        summary + streamppm.summarize(table_of(random_rows()), repeats="sum")


def test_the_repeat_share_is_exact_up_to_the_size_of_the_sample():
    pairs = np.concatenate([np.arange(65_536), [5, 5, 9]])
    statistics = accumulate(pairs // 300, pairs % 300, np.ones(len(pairs)))
    assert statistics.pairs.is_exact
    assert statistics.pairs.repeat_share(len(pairs)) == 3 / len(pairs)


@pytest.mark.parametrize("hot", [False, True], ids=["spread", "one hot pair"])
def test_the_repeat_share_of_a_large_log_is_estimated(hot):
    pairs = np.concatenate([np.arange(900_000), np.arange(100_000) * (not hot) + 17])
    halves = [accumulate(p // 999, p % 999, np.ones(len(p))) for p in np.array_split(pairs, 2)]
    assert Statistics.merge(*halves).pairs.repeat_share(len(pairs)) == pytest.approx(0.1, abs=0.012)


@pytest.mark.parametrize(
    "odd_row",
    [
        (1, 1, 2.0),
        (1, 1, 0.25),
        (1, 1, 32.0),
        (1, 1, 2.0**32),
        (1, 1, -1.0),
        (-1, 1, 1.0),
        (1, 2**40, 1.0),
    ],
)
@pytest.mark.parametrize("kinds", [("i8", "f8"), ("i4", "f4")])
def test_the_shortcut_for_stars_matches_numpy(odd_row, kinds):
    """Two ids with enough of the largest value to fill their words, and a row that may not fit."""
    rng = np.random.default_rng(0)
    user, item = rng.integers(0, 2, 300_000), rng.geometric(0.9, 300_000) * 700
    value = np.where(user, 31.5, rng.integers(0, 64, 300_000) / 2)
    user[200_000], item[200_000], value[200_000] = odd_row
    accumulator = Accumulators(Scope(columns={}))
    for piece in np.array_split(np.arange(300_000), 5):
        accumulator.update(
            Cells(user[piece].astype(kinds[0]), item[piece], value[piece].astype(kinds[1]))
        )
    [statistics] = accumulator.freeze()
    for table, keys in ((statistics.users, user), (statistics.items, item)):
        groups = {key: value[keys == key] for key in np.unique(keys)}
        expected = [(key, len(v), v.mean(), v.var() * len(v)) for key, v in groups.items()]
        assert np.array(sorted(table.records.tolist())) == pytest.approx(
            np.array(expected), rel=1e-9, abs=1e-6
        )
    cells = statistics.moments
    assert (cells.minimum, cells.maximum) == (value.min(), value.max())
    assert (cells.zeros, cells.fractional) == ((value == 0).sum(), (value % 1 != 0).sum())
    assert len(statistics.pairs.hashes) == len(set(zip(user, item, strict=True)))


@pytest.mark.parametrize("extras", [0, 2])
def test_rows_are_filed_as_a_stable_sort_would(extras):
    draw = np.random.default_rng(extras)
    columns, bins = draw.integers(-99, 99, (3 + extras, 500)), draw.integers(-1, 7, 500)
    filed = np.empty_like(columns)
    starts = file_rows(tuple(columns[:3]), columns[3:], bins, 8, tuple(filed[:3]), filed[3:])
    order = np.argsort(bins, kind="stable")[(bins < 0).sum() :]
    assert starts.tolist() == np.searchsorted(bins[order], range(9)).tolist()
    assert filed[:, : len(order)].tolist() == columns[:, order].tolist()


@pytest.mark.parametrize("size", [0, 1, 50])
def test_known_hashes_are_told_from_those_that_pass_the_sieve(size):
    known = np.sort(id_hashes(np.arange(size)))
    hashes = np.concatenate([known + SIEVE_SIZE, id_hashes(np.arange(100)), known - SIEVE_SIZE])
    expected = np.flatnonzero(np.isin(hashes, known))
    assert KnownHashes(known).rows_in(hashes).tolist() == expected.tolist()
