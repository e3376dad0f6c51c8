"""The timed clicks that the tests of copies and overlaps share."""

import pyarrow.parquet as pq
from oracle import assert_same, random_rows, table_of, text_of
from states import batch_run

HEADER = "user,item,rating,timestamp"
OPTIONS = {"repeats": "sum", "spectrum": False}


def clicks(count, seed=0, users=40, items=30, start=1_700_000_000):
    rows = random_rows(count, users, items, seed, repeats=True)
    return [(*row, start + number // 3) for number, row in enumerate(rows)]


CLICKS = clicks(3000)


DAYS = [(*row[:3], 86_400 * (19_000 + n // 100)) for n, row in enumerate(clicks(3000, 1, 90, 90))]
LATE_ROW = (7, 7, 1, CLICKS[0][3])
SAME_PERIOD = {
    "a date in another order": [DAYS[:1000], sorted(DAYS[900:1000]) + DAYS[1000:2000]],
    "half a date": [DAYS[:950], sorted(DAYS[900:2000])],
    "a late row": [CLICKS[:1000], [*CLICKS[900:950], LATE_ROW, *CLICKS[950:2000]]],
    "by user": [sorted(CLICKS[:1000]), sorted(CLICKS[400:1400])],
    "by user, briefly": [sorted(CLICKS[:999]), sorted(CLICKS[978:2000])],
    "inside": [CLICKS[:1000], CLICKS[400:600]],
    "a third file": [CLICKS[:1000], CLICKS[1000:1050], CLICKS[950:]],
}


def save(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(table_of(rows), path)
    else:
        path.write_text(text_of(rows, ",".join(HEADER.split(",")[: len(rows[0])])))


def assert_holds(result, rows):
    assert_same(result, batch_run([row[:3] for row in rows], **OPTIONS))
