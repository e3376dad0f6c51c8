"""Takes users out of statistics whose cells are gone, as far as that can be done."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamppm.accumulators.hashes import ALL_HASHES, Hashes, are_pairs_of, in_sample
from streamppm.accumulators.id_moments import UserMoments
from streamppm.accumulators.moments import Moments
from streamppm.accumulators.pairs import PairSample
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistics import Accumulators, Statistics
from streamppm.accumulators.timeline import USER
from streamppm_connectors.cells import Cells
from streamppm_native.arrays import Ints, Mask

ITEMS = "the items' totals, and the lowest and highest value"
ALL_TOTALS = "the rows, their mean and variance"


class Erased(NamedTuple):
    rest: Statistics
    found: Ints  # the users that it held
    still_in: list[str]  # the totals that include them


def without_users(
    old: Statistics, scope: Scope, is_gone: Callable[[Ints], Mask], listed: Ints
) -> Erased:
    """`listed` has their keys, as far as they are known: a sample of users may lack some."""
    gone, stay = old.users.keys_where(is_gone), ~is_gone((panel := old.panel).user)
    are_theirs = is_gone(in_timeline := old.timeline.pairs[:, USER])
    found = np.union1d(gone, np.append(panel.user[~stay], in_timeline[are_theirs]))
    unsampled = listed[~in_sample(listed, old.users.ceiling)]
    if not len(found) and not len(unsampled):
        return Erased(old, found, [])
    timeline = old.timeline.without(are_theirs)
    panel = replace(panel, user=panel.user[stay], item=panel.item[stay], value=panel.value[stay])
    users, is_sample = old.users.without(is_gone), old.users.is_sample
    moments = old.moments if is_sample else _of_users(users, old.moments)
    if not moments.n or (panel.ceiling == ALL_HASHES and len(panel.user) == moments.n):
        (afresh := Accumulators(scope)).update(Cells(panel.user, panel.item, panel.value))
        return Erased(afresh.freeze()[0].having(timeline=timeline), found, [])
    theirs = are_pairs_of(old.pairs.hashes, np.union1d(found, unsampled), old.items.records["key"])
    pairs = _without_pairs(old.pairs, theirs, keep_counts=is_sample)
    rest = old.having(moments=moments, users=users, pairs=pairs, panel=panel, timeline=timeline)
    rest = rest.having(reserve=old.reserve.without(found))
    return Erased(rest, found, [ALL_TOTALS, ITEMS] if is_sample else [ITEMS])


def _of_users(table: UserMoments, before: Moments) -> Moments:
    total = Moments()
    for users in table.pieces():
        mean = float(users["n"] @ users["mean"]) / (n := int(users["n"].sum()))
        m2 = float(users["m2"].sum() + users["n"] @ (users["mean"] - mean) ** 2)
        total += Moments(n, mean, m2)
    if not (n := total.n):
        return total
    zeros, fractional = min(before.zeros, n), min(before.fractional, n)
    return replace(before, n=n, mean=total.mean, m2=total.m2, zeros=zeros, fractional=fractional)


def _without_pairs(sample: PairSample, theirs: Mask, keep_counts: bool) -> PairSample:
    """While the rows still include them, random pairs stand in, or those would pass for repeats."""
    rest = replace(sample, hashes=sample.hashes[~theirs], counts=sample.counts[~theirs])
    if not keep_counts:
        return rest
    draw = np.random.default_rng(int(sample.counts.sum()))
    others: Hashes = draw.integers(sample.ceiling, size=theirs.sum(), dtype=np.uint64)
    return rest.merge(replace(sample, hashes=np.sort(others), counts=sample.counts[theirs]))
