"""The exported code on the real libraries, with its adjustment for time and without."""

from pathlib import Path

import numpy as np

import streamppm
from benchmarks.advice.common import Split, run_peer
from benchmarks.paper.scores import table
from benchmarks.timed.logs import AHEAD, CUTS, DAY, Future, Rows, rows_of
from streamppm.report.exports import Export


def _implicit(code: str, past: Rows, peers):
    exec(code, built := {})
    model, rows = built["model"], (past.user, past.item, np.ones(len(past.user)), past.time / DAY)
    model.random_state = 0
    model.fit(built["weights"](past.counts), show_progress=False)
    yield model.user_factors, model.item_factors
    if "fit_for_now" in built:
        built["fit_for_now"](*rows)
    yield model.user_factors, model.item_factors


def _spark(code: str, past: Rows, peers):
    cells, none = past.counts.tocoo(), (past.user[:0], past.item[:0])
    found = run_peer(peers, "implicit_spark", code, Split((cells.row, cells.col, cells.data), none))
    yield found["users"], found["items"]
    if "fit_for_now" in code:
        rows = past.user, past.item, past.time / DAY
        found = run_peer(peers, "timed_spark", code, Split(rows, none))
    yield found["users"], found["items"]


def _recalls(library: str, past: Rows, later: Rows, peers):
    code, future = Export(library, {}).code(streamppm.estimate(past.table())), Future(past, later)
    return [
        future.recall(
            np.pad(users[future.users] @ items.T, [(0, 0), (0, past.shape[1] - len(items))])
        )
        for users, items in {"implicit": _implicit, "spark": _spark}[library](code, past, peers)
    ]


def compare(data: Path, names: list[str], peers: str | None) -> str:
    """Spark is slow, so it gets the last cut alone."""
    cuts, lines = {"implicit": CUTS} | ({"spark": CUTS[-1:]} if peers else {}), []
    for name in names:
        rows = rows_of(data, name)
        for library, own in cuts.items():
            each = [_recalls(library, *rows.split(cut, cut + AHEAD), peers) for cut in own]
            plain, adjusted = np.mean(each, axis=0)
            lines.append(
                [name, library, f"{plain:.3f}", f"{adjusted:.3f}", f"{adjusted / plain:.2f}"]
            )
            print(*lines[-1], flush=True)
    return table(["log", "library", "plain", "for now", "ratio"], lines)
