"""A file's fingerprints equal their definitions, however its rows are batched."""

import random
from collections import Counter

import numpy as np
import pytest
from click_logs import clicks

from streamppm.engine.copies.file_ends import joints
from streamppm.engine.copies.hashing import row_hashes
from streamppm.engine.copies.sink import FingerprintSink
from streamppm_connectors.cells import Cells, Stamps


def sighting_of(rows, batch):
    sink = FingerprintSink({"a"})
    sink.open()
    for start in range(0, len(rows), batch):
        sink.add(cells_of(rows[start : start + batch]))
    sink.collect([sink.close(1)])
    return sink.sightings["a"]


def cells_of(rows):
    user, item, value, time = (np.array(column) for column in zip(*rows, strict=True))
    return Cells(user, item, value.astype(float), origin="a", stamps=Stamps(time, "seconds"))


@pytest.mark.parametrize("seed", range(20))
def test_fingerprints_against_brute_force(seed):
    draw = random.Random(seed)
    rows = clicks(draw.choice([1, 5, 130, 900]), seed, draw.choice([2, 50]), 3)
    plain, stamped = (each.tolist() for each in row_hashes(cells_of(rows)))
    seen = sighting_of(rows, draw.choice([1, 7, 200, 1000]))
    assert seen.fingerprint.rows == dict(sorted(Counter(plain).items())[:16])
    assert (seen.fingerprint.total, seen.ends.total) == (sum(plain) % 2**64, sum(stamped) % 2**64)
    lower = [[h, n] for n, h in enumerate(stamped) if all(h < other for other in stamped[:n])]
    no_higher = [[h, n] for n, h in enumerate(stamped) if h <= min(stamped[n:])]
    assert [record[:2] for record in seen.ends.first] == lower
    assert [record[:2] for record in seen.ends.last] == no_higher
    assert seen.ends == sighting_of(rows, 1000).ends
    draw.shuffle(mixed := rows.copy())
    timed = {(row[3], h) for row, h in zip(rows, stamped, strict=True)}
    for name, out in (("earliest", -1), ("latest", 1)):
        inward = sorted(timed, key=lambda each: (out * each[0], each[1] % 2**20), reverse=True)
        edge = [[t, h] for n, (t, h) in enumerate(inward) if all(h < o for _, o in inward[:n])]
        assert vars(seen.ends)[name] == vars(sighting_of(mixed, 300).ends)[name] == edge

    size = draw.randint(1, len(rows))
    later = rows[-size:] + clicks(50, seed + 1, start=1_800_000_000)
    assert size in dict(joints(seen.ends, sighting_of(later, 33).ends))
