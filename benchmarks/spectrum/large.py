"""The advised K on large sparse logs whose K is known, beside an SVD of all their cells."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

import streamppm
from benchmarks.paper.scores import table
from streamppm.predictive.simulation import ITEM_SPREAD, USER_SPREAD, dot_rows

KINDS = ("ratings", "counts", "clicks")
ROWS, CELLS_A_USER = (5_000_000, 20_000_000, 100_000_000), (10, 20, 50)
ITEMS, FACTORS = (20_000, 200_000), (3, 10, 20)
BLOCK_USERS = 1 << 17
CLEAR_GAP, PLAIN_GAP = 1.05, 1.25  # ratios of two singular values. Past the second, it is settled.
FEWEST_PASSES, MOST_PASSES = 5, 12


class Setting(NamedTuple):
    kind: str
    long_tail: bool
    rows: int
    cells_a_user: int
    items: int
    k: int

    def log(self, seed: int) -> pa.Table:
        random = np.random.default_rng(seed)
        weights = np.exp(ITEM_SPREAD * self.long_tail * random.standard_normal(self.items))
        factors, biases = self._factors(random, self.items), random.normal(0, 0.3, self.items)
        blocks, users = [], self.rows // self.cells_a_user
        for first in range(0, users, BLOCK_USERS):
            own = self._factors(random, size := min(BLOCK_USERS, users - first))
            activity = np.exp(USER_SPREAD * self.long_tail * random.standard_normal(size))
            if self.kind == "clicks":
                user, item = self._clicks(
                    random, own * activity[:, None], factors * weights[:, None]
                )
            else:
                user, item = self._clicks(random, activity[:, None], weights[:, None])
            mean = dot_rows(own, factors, user, item)
            if self.kind == "ratings":
                mean += 3.5 + random.normal(0, 0.3, size)[user] + biases[item]
                value = random.normal(mean, 0.4)
            else:
                value = random.poisson(mean) if self.kind == "counts" else np.ones(len(user))
            columns = [(user + first).astype(np.int32), item.astype(np.int32), value.astype("f4")]
            blocks.append(pa.table(columns, ["user", "item", "value"]))
        return pa.concat_tables(blocks)

    def _factors(self, random: np.random.Generator, ids: int) -> np.ndarray:
        """Ratings' products have a variance of 0.64, and counts a mean of 10."""
        if self.kind == "ratings":
            return random.normal(0, (0.64 / self.k) ** 0.25, (ids, self.k))
        return random.gamma(0.3, math.sqrt(10 / self.k) / 0.3, (ids, self.k))

    def _clicks(self, random: np.random.Generator, users: np.ndarray, items: np.ndarray):
        """The pairs whose Poisson count is above 0, drawn a factor at a time."""
        rates = users * items.sum(axis=0)
        draws, pairs = random.poisson(rates * (self.cells_a_user / rates.sum(axis=1).mean())), []
        for own, chances in zip(draws.T, (items / items.sum(axis=0)).T, strict=True):
            chosen = np.repeat(np.arange(len(items)), random.multinomial(own.sum(), chances))
            pairs.append(
                np.repeat(np.arange(len(own)), own) * len(items) + random.permutation(chosen)
            )
        pairs = np.sort(np.concatenate(pairs))
        return np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(items))

    def is_near(self, k: int) -> bool:
        """Ratings' biases take a factor of their own."""
        truth = self.k + (self.kind == "ratings")
        return abs(k - truth) <= max(1, 0.1 * truth)

    def gap(self, log: pa.Table) -> float:
        """After the last factor, in an SVD of the whole log. Biases may hide one of counts."""
        for lengths in singular_values(log, self.kind, self.k + 8):
            gaps = lengths[:-1] / lengths[1:]
            if (gap := gaps[self.k - 1 - (self.kind == "counts") : self.k].max()) > PLAIN_GAP:
                break
        return gap


def singular_values(log: pa.Table, kind: str, width: int) -> Iterator[np.ndarray]:
    """Block Lanczos on SciPy's products, with the product's weights and none of its code.
    Each is closer than the last."""
    user, item, x = (column.to_numpy().copy() for column in log.columns)
    if kind != "clicks":
        x = x if kind == "ratings" else np.cbrt(x)
        x -= x.mean(dtype=float)
        for side in (item, user) * 3:
            x -= (np.bincount(side, x) / np.bincount(side).clip(1)).astype("f4")[side]
    for side, energy in [(side, np.bincount(side, x * x)) for side in (user, item)]:
        x /= np.sqrt(energy + energy.mean()).astype("f4")[side]
    matrix = sparse.csr_array((x, item, np.append(0, np.cumsum(np.bincount(user))).astype("i4")))
    halves = matrix[: matrix.shape[0] // 2], matrix[matrix.shape[0] // 2 :]
    block = np.random.default_rng(0).standard_normal((matrix.shape[1], width), np.float32)
    bases, images = [], []
    with ThreadPoolExecutor(2) as pool:
        for passes in range(1, MOST_PASSES + 1):
            for _ in range(2):
                block = block - sum(basis @ (basis.T @ block) for basis in bases)
                squares, axes = np.linalg.eigh(block.T.astype(float) @ block)
                block = block @ (axes / np.sqrt(squares)).astype("f4")
            bases.append(block)
            images.append(block := sum(pool.map(lambda m: m.T @ (m @ bases[-1]), halves)))
            if passes >= FEWEST_PASSES:
                squares = np.linalg.eigvalsh(np.hstack(bases).T @ np.hstack(images))
                yield np.sqrt(squares[::-1][:width])


def settings(runs: int):
    """For each kind, exposure and size, so many of the other settings, drawn at random."""
    random, shapes = np.random.default_rng(0), list(product(CELLS_A_USER, ITEMS, FACTORS))
    for rows, kind, long_tail in product(ROWS, KINDS, (False, True)):
        for shape in random.permutation(len(shapes))[:runs]:
            yield Setting(kind, long_tail, rows, *shapes[shape])


def at_scale(runs: int) -> str:
    shown, found = Counter(), Counter()
    for seed, setting in enumerate(settings(runs)):
        log, start = setting.log(seed), time.perf_counter()
        result = streamppm.estimate(log)
        seconds, gap = time.perf_counter() - start, setting.gap(log)
        advice, spectrum = result.advice, result.spectrum
        is_right = setting.is_near(advice.k) and advice.k_source != "default"
        facts = f"{advice.k} ({advice.k_source}), {spectrum.panel.cells:,} cells, {seconds:.1f} s"
        print(f"{tuple(setting)}: gap {gap:.3f}, K = {facts}{'' if is_right else ' *'}", flush=True)
        shown[setting.kind, setting.rows] += gap >= CLEAR_GAP
        found[setting.kind, setting.rows] += gap >= CLEAR_GAP and is_right
    rows = [[kind, *(f"{found[kind, n]} of {shown[kind, n]}" for n in ROWS)] for kind in KINDS]
    return table(["log", *(f"{n // 10**6}M rows" for n in ROWS)], rows)
