"""The search to beat: 40 trials of Optuna over `implicit`, with a half-life among its dials."""

import json
from pathlib import Path

import numpy as np
import optuna
from implicit.cpu.als import AlternatingLeastSquares

from benchmarks.paper.scores import table
from benchmarks.ranking.search import MOST_FACTORS, TRIALS
from benchmarks.timed.logs import AHEAD, CUTS, DAY, Future, Rows, rows_of

SAVED = Path(__file__).with_name("best.json")


def recall(past: Rows, later: Rows, factors, alpha, regularization, half_life_days):
    weights = past.summed(past.decay(half_life_days) + 1e-9).astype(np.float32)
    weights.data = np.log1p(weights.data)
    # `implicit` weighs an absent cell by 1, and an old click should not count for less.
    weights.data = 1 + alpha * weights.data / weights.data.mean()
    model = AlternatingLeastSquares(factors, regularization, random_state=0)
    model.fit(weights, show_progress=False)
    future = Future(past, later)
    return future.recall(model.user_factors[future.users] @ model.item_factors.T)


def search(past: Rows) -> dict:
    """The best setting on the latest of these rows."""
    parts, days = past.split(1 - AHEAD), (past.time[-1] - past.time[0]) / DAY

    def objective(trial):
        trial.suggest_int("factors", 8, MOST_FACTORS, step=8)
        trial.suggest_float("alpha", 0.1, 256, log=True)
        trial.suggest_float("regularization", 0.01, 1000, log=True)
        trial.suggest_float("half_life_days", days / 500, days * 10, log=True)
        return recall(*parts, **trial.params)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, TRIALS)
    return study.best_params


def best(data: Path, names: list[str]) -> str:
    """Searches again at each cut, and saves the setting with its recall on the rows that follow."""
    for name in names:
        rows, found = rows_of(data, name), []
        for past, later in (rows.split(cut, cut + AHEAD) for cut in CUTS):
            setting = search(past)
            found.append({**setting, "recall": recall(past, later, **setting)})
        SAVED.write_text(json.dumps(saved() | {name: found}, indent=1) + "\n")
    return table(["log", "best"], saved().items())


def saved() -> dict:
    return json.loads(SAVED.read_text())
