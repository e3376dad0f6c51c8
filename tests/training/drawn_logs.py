"""Small logs with a known truth, drawn from the trainers' own models."""

import numpy as np
import pyarrow as pa

from streamppm.training import layout
from streamppm.training.workers import Workers


def cells_of(table, mask):
    users, items = np.nonzero(mask)
    return users, items, table[mask].astype(float)


def table_of(cells):
    return pa.table(dict(zip(("user", "item", "value"), cells, strict=False)))


def matrix_of(cells):
    with Workers(2) as workers:
        return layout.matrix_of(cells, False, workers)


def draw_ratings(seed=0, users=300, items=120, k=3, density=0.3, noise=0.3):
    """Factors are N(1, 0.5²). Returns the logged cells, every true mean and the logged mask."""
    random = np.random.default_rng(seed)
    truth = random.normal(1, 0.5, (users, k)) @ random.normal(1, 0.5, (k, items))
    mask = random.random(truth.shape) < density
    return cells_of(random.normal(truth, noise), mask), truth, mask


def draw_counts(seed=0, users=300, items=150, k=4, shape=0.5, mean=0.5):
    """Gamma factors. Returns every count and every true rate."""
    random = np.random.default_rng(seed)
    scale = mean / shape
    rates = random.gamma(shape, scale, (users, k)) @ random.gamma(shape, scale, (k, items))
    return random.poisson(rates), rates


def draw_clicks(seed=0, users=400, items=250, k=12):
    """Counts above 0, from sparse tastes."""
    counts, _ = draw_counts(seed, users, items, k, shape=0.1, mean=0.12)
    return cells_of(counts, counts > 0)


def write_log(path, cells):
    rows = (f"{user},{item},{value}\n" for user, item, value in zip(*cells, strict=True))
    path.write_text("user,item,value\n" + "".join(rows))
    return path


def draw_events(life=None, rows=16_000, returns=0.0, seed=0, users=400, items=400, days=200):
    """Users of eight tastes, over time. Each item's exposure peaks once and fades over about `life`
    days, or else is steady. A share of the rows repeat one of the user's last few items."""
    random = np.random.default_rng(seed)
    day, user = np.sort(random.uniform(0, days, rows)), random.integers(users, size=rows)
    chances = np.where(user[:, None] % 8 == np.arange(items) % 8, 10, 1) * random.gamma(
        2, size=items
    )
    if life:
        age = day[:, None] - random.uniform(-life, days, items)
        chances *= np.where(age > 0, np.exp(-age.clip(0) / life), 0) + 0.003
    item, own = (np.log(chances) + random.gumbel(size=chances.shape)).argmax(axis=1), {}
    for row, returning in enumerate(random.random(rows) < returns):
        past = own.setdefault(user[row], [])
        item[row] = random.choice(past[-6:]) if returning and past else item[row]
        past.append(item[row])
    time = (1_700_000_000 + day * 86_400).astype(int)
    return pa.table({"user": user, "item": item, "timestamp": time})


def lists_by_user(table):
    lists = {}
    for user, item in zip(table["user"].to_pylist(), table["item"].to_pylist(), strict=True):
        lists.setdefault(user, []).append(item)
    return lists


def recall_by_hand(list_of, past, later, include_seen=False):
    """`list_of` gives a user's items, best first. Seen ones are dropped here, unless included."""
    seen, known, recalls = lists_by_user(past), set(past["item"].to_pylist()), []
    for user, items in lists_by_user(later).items():
        barred = set() if include_seen else set(seen.get(user, ()))
        if user in seen and (wanted := set(items) & known - barred):
            top = [item for item in list_of(user) if item not in barred][:20]
            recalls.append(len(wanted.intersection(top)) / len(wanted))
    return np.mean(recalls)
