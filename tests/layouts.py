"""One log as lists, as a wide table and as a matrix."""

import pandas as pd
from oracle import random_rows, table_of

import streamppm

ROWS = sorted(random_rows(step=1))
CLICKS = [(user, item, 1.0) for user, item, _ in ROWS]
OF_USER = {user: {i: v for u, i, v in ROWS if u == user} for user in range(1, 31)}
PIVOT = pd.DataFrame(ROWS, columns=["user_id", "item", "v"]).pivot(
    index="user_id", columns="item", values="v"
)
DENSE = PIVOT.fillna(0).to_numpy().astype(int)
CLEAN = streamppm.estimate(table_of(ROWS), spectrum=False)


def listed(line, between=" ", entry="{i}", top=""):
    def one(u, cells):
        entries = between.join(entry.format(i=i, v=v) for i, v in cells.items())
        return line.format(u=u, n=len(cells), label=u % 2, entries=entries) + "\n"

    return top + "".join(one(*pair) for pair in OF_USER.items())
