"""Adds and subtracts tables of per-id moments that are in the order of their keys, in one walk."""

import numpy as np

from streamppm.accumulators.id_table import COUNT, ID_RECORD, M2, MEAN, WORDS, Records
from streamppm_native.arrays import Floats, frozen
from streamppm_native.kernels import i64, kernel, u64


def is_in_order(records: Records) -> bool:
    keys = records["key"]
    return all((some[1:] > some[:-1]).all() for some in (keys[:64], keys))  # most fail early


def by_key(records: Records) -> Records:
    return records if is_in_order(records) else records.take(np.argsort(records["key"]))


def added(total: Records, part: Records) -> Records:
    return _shifted(total, part, 1.0) if len(part) else total


def removed(total: Records, part: Records) -> Records:
    """The cells of `part` must be among those of `total`."""
    return _shifted(total, part, -1.0)


def _shifted(total: Records, part: Records, sign: float) -> Records:
    words = np.empty(4 * (len(total) + len(part) * (sign > 0)))
    size = _shift(frozen(total.view(np.float64)), frozen(part.view(np.float64)), sign, words)
    words.resize(size, refcheck=False)
    return words.view(ID_RECORD)


@kernel
def _shift(total: Floats, part: Floats, sign: float, out: Floats) -> int:
    """Chan's update, which holds for a negative count and M2 as well."""
    ours, theirs, keys = total.view(np.int64), part.view(np.int64), out.view(np.int64)
    at = to = u64(0)
    for record in range(len(part) // 4):
        new = u64(record) * WORDS
        while at < len(total) and ours[at] < theirs[new]:
            for word in range(WORDS):
                keys[to + word] = ours[at + word]
            at, to = at + WORDS, to + WORDS
        before = mean = m2 = 0.0
        if at < len(total) and ours[at] == theirs[new]:
            before, mean, m2 = total[at + COUNT], total[at + MEAN], total[at + M2]
            at += WORDS
        count = before + sign * part[new + COUNT]
        if count > 0:
            share, gap = sign * part[new + COUNT] / count, part[new + MEAN] - mean
            m2 += sign * part[new + M2] + gap * gap * before * share
            keys[to], out[to + COUNT], out[to + MEAN] = theirs[new], count, mean + gap * share
            out[to + M2] = max(m2, 0.0) * (count > 1)
            to += WORDS
    for rest in range(at, u64(len(total))):
        keys[to + rest - at] = ours[rest]
    return int(i64(to + u64(len(total)) - at))
