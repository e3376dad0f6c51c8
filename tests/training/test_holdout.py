import numpy as np
import pytest
from drawn_logs import cells_of, draw_counts, draw_ratings, matrix_of

from streamppm.evaluation import baselines
from streamppm.evaluation.holdout import split
from streamppm.evaluation.metrics import Measure, Ranking, rmse
from streamppm.training.workers import Workers


def pairs(cells):
    return set(zip(cells[0].tolist(), cells[1].tolist(), strict=True))


def ranked(training, held_out, scores):
    with Workers(2) as workers:
        return Ranking(matrix_of(training), held_out).measure(scores, workers, are_rates=True)


def test_the_split_depends_on_the_pair_and_the_seed_alone():
    cells, _, _ = draw_ratings(density=1)
    training, held = split(cells, 0.1, seed=0)
    assert len(held[0]) / len(cells[0]) == pytest.approx(0.1, abs=0.005)
    assert pairs(training) == pairs(cells) - pairs(held)
    assert pairs(split(tuple(column[::-1] for column in cells), 0.1, seed=0)[1]) == pairs(held)
    again = pairs(split(cells, 0.1, seed=1)[1])
    assert len(again & pairs(held)) / len(again) == pytest.approx(0.1, abs=0.02)


def test_ranking_agrees_with_sorting_each_user():
    counts, rates = draw_counts(users=40, items=80, mean=0.7, shape=2)
    training, held = split(cells_of(counts, counts > 0), 0.2, seed=0)
    recall, ndcg, likelihood = ranked(training, held, lambda users: rates[users]).values()
    recalls, ndcgs, log_shares = [], [], []
    for user in np.unique(held[0]):
        unseen = np.setdiff1d(np.arange(80), training[1][training[0] == user])
        wanted = held[1][held[0] == user]
        hits = np.isin(unseen[np.argsort(-rates[user, unseen])[:20]], wanted)
        discounts = 1 / np.log2(np.arange(len(hits)) + 2)
        recalls.append(hits.sum() / len(wanted))
        ndcgs.append(hits @ discounts / discounts[: len(wanted)].sum())
        shares = rates[user, wanted] / rates[user, unseen].sum()
        log_shares.extend(np.repeat(np.log(shares), counts[user, wanted]))
    assert recall.value == pytest.approx(np.mean(recalls))
    assert recall.standard_error == pytest.approx(np.std(recalls, ddof=1) / len(recalls) ** 0.5)
    assert ndcg.value == pytest.approx(np.mean(ndcgs))
    assert likelihood.value == pytest.approx(np.mean(log_shares))


def test_tied_scores_earn_what_chance_would():
    training = np.arange(101), np.arange(101), np.ones(101)
    held_out = np.array([0]), np.array([5]), np.ones(1)
    recall, ndcg, _ = ranked(training, held_out, lambda users: np.ones((len(users), 101))).values()
    assert recall.value == 20 / 100
    assert ndcg.value == pytest.approx(sum(1 / np.log2(place + 2) for place in range(20)) / 100)


def test_the_standard_error_of_rmse_is_its_spread_over_logs():
    random = np.random.default_rng(0)
    users = np.repeat(np.arange(200), 10)
    errors = (random.normal(size=200)[users] + random.normal(size=2000) for _ in range(400))
    measures = [rmse((users, users, error), np.zeros(2000)) for error in errors]
    claimed = np.mean([measure.standard_error for measure in measures])
    assert claimed == pytest.approx(np.std([measure.value for measure in measures]), rel=0.1)


def test_a_gap_is_judged_user_by_user():
    low, high = (Measure(np.arange(3), np.array([1, 5, 9]) + x, np.ones(3)) for x in (0, 1))
    assert low.standard_error_of_gap(high) < 1e-12 < low.standard_error


def test_folds_share_no_cell_and_pool_to_the_whole():
    cells, _, _ = draw_ratings()
    first, second = (split(cells, 0.1, seed=0, fold=fold)[1] for fold in (0, 1))
    assert not pairs(first) & pairs(second)
    pooled, whole = rmse(first, 3) + rmse(second, 3), rmse(split(cells, 0.2, seed=0)[1], 3)
    assert pooled.value == pytest.approx(whole.value)
    assert pooled.standard_error == pytest.approx(whole.standard_error)


def test_baselines_match_least_squares():
    (users, items, values), _, _ = draw_ratings(users=20, items=15, density=0.6)
    matrix = matrix_of((users, items, values))
    design = np.hstack([np.eye(20)[users], np.eye(15)[items]])
    penalty = np.diag([4.0] * 20 + [6.0] * 15)
    terms = np.linalg.solve(design.T @ design + penalty, design.T @ (values - values.mean()))
    predicted = baselines.biases(matrix, 4, 6).scores(users, items)
    assert predicted == pytest.approx(values.mean() + design @ terms, abs=1e-4)
    averages = baselines.item_average(matrix).scores(np.array([0, 0]), np.array([3, -1]))
    assert averages == pytest.approx([values[items == 3].mean(), values.mean()])
