"""Recall on the test cells, as a share of the saved search's.

The rule's constants are those that were chosen without the log that is scored.
"""

from pathlib import Path
from unittest.mock import patch

import numpy as np

import streamppm
from benchmarks.advice.common import Split, run_peer
from benchmarks.paper.scores import table
from benchmarks.ranking import constants, search
from benchmarks.ranking.logs import UNSEEN, factors_of, parts_of, recall, table_of
from streamppm.estimators import als
from streamppm.report.exports import Export

LARGE = 500_000  # rows


def _shares(data, names, header, measure):
    """`measure` gives some words, and then factors for each of the other columns."""
    rows, shares = [], {}
    for name in names:
        parts, best = parts_of(data, name), search.saved()[name]["recall"]
        with patch.multiple(als, **constants.without(name)):
            words, *found = measure(parts) or [None]
        if found:
            shares[name] = [recall(*each, parts.known, parts.test) / best for each in found]
            rows.append([name, f"{best:.3f}", words, *(f"{share:.3f}" for share in shares[name])])
            print(*rows[-1], flush=True)
    tuned = [each for name, each in shares.items() if name not in UNSEEN] or [*shares.values()]
    for title, summary in (("median", np.median), ("worst", np.min)):
        rows.append([title, "", "", *(f"{share:.3f}" for share in summary(tuned, axis=0))])
    return table(["log", "the search's recall", *header], rows)


def _fitted(parts, **options):
    return factors_of(streamppm.fit(table_of(parts.known), **options), parts.known.shape)


def export(data: Path, names: list[str], peers: str) -> str:
    def measure(parts):
        estimate, built = streamppm.estimate(table_of(parts.known), task="rank"), {}
        exec(Export("implicit", {}).code(estimate), built)
        model, advised = built["model"], estimate.advice.als
        model.random_state = 0
        model.fit(built["weights"](parts.known), show_progress=False)
        words = f"{advised.factors}, {advised.alpha:g}, {advised.regularization:g}"
        defaults = search.trained(parts.known, 100, 1.0, 0.01)
        ours = _fitted(parts, task="rank")
        return words, (model.user_factors, model.item_factors), ours, defaults

    return _shares(data, names, ["factors, α, λ", "export", "fit", "implicit's defaults"], measure)


def _pick(parts, **options):
    found = streamppm.verify(table_of(parts.known), task="rank", **options)
    pick = found._findings.verdict.factorization.fit
    words = f"{found.verdict}: {pick['k']}, {pick['alpha']:g}, {pick['regularization']:g}"
    return words, _fitted(parts, **pick)


def picks(data: Path, names: list[str], peers: str) -> str:
    return _shares(data, names, ["verdict", "pick"], _pick)


def quarter(data: Path, names: list[str], peers: str) -> str:
    def measure(parts):
        if parts.known.nnz + parts.test.nnz < LARGE:
            return None
        return _pick(parts, max_users=parts.known.shape[0] // 4)

    return _shares(data, names, ["verdict", "pick"], measure)


def methods(data: Path, names: list[str], peers: str) -> str:
    """Those that `verify` leaves out of a search for a ranker."""

    def measure(parts):
        poisson = _fitted(parts, method="poisson", min_shape=0.3, log1p=True)
        return "", poisson, _fitted(parts, method="expomf", k=20)

    return _shares(data, names, ["", "poisson", "expomf"], measure)


def spark(data: Path, names: list[str], peers: str) -> str:
    def measure(parts):
        cells = parts.known.tocoo()
        split = Split((cells.row, cells.col, cells.data), (cells.row[:0], cells.col[:0]))
        code = Export("spark", {}).code(streamppm.estimate(table_of(cells), task="rank"))
        defaults = "model = ALS(implicitPrefs=True)\nweights = lambda ratings: ratings"
        found = [
            run_peer(peers, "implicit_spark", setup, split) for setup in (code, code + defaults)
        ]
        return "", *(
            [np.pad(each[side], [(0, size - len(each[side])), (0, 0)]) for side, size in sides]
            for each in found
            for sides in [zip(("users", "items"), cells.shape, strict=True)]
        )

    return _shares(data, names, ["", "export", "Spark's defaults"], measure)
