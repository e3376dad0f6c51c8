"""The model of long-tailed values: its predictions, its intervals, and `verify`."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import FIXTURES
from scipy import stats

import streamppm
from benchmarks.advice.common import Split
from benchmarks.tails.predictions import best_biases
from benchmarks.tails.recovery import SDS, drawn
from streamppm.errors import UsageError
from streamppm.evaluation import holdout

pytestmark = pytest.mark.xdist_group("lognormal")


def split_of(kind):
    log = drawn(kind, 3, 0.3, 0, (200, 150), 0.4)
    is_held = np.random.default_rng(0).random(len(log)) < 0.15
    return Split(*(tuple(map(np.array, log.filter(each))) for each in (~is_held, is_held)))


@pytest.fixture(scope="module", params=["small counts", "amounts"])
def trained(request):
    split = split_of(request.param)
    return split, streamppm.fit(split.table, task="predict", k=3, threads=2)


def test_it_beats_biases_and_learns_the_noise(trained):
    split, model = trained
    errors = np.log1p(split.predictions_of(model)) - np.log1p(split.held_out[2])
    assert model.method == "lognormal"
    assert np.sqrt(np.mean(errors**2)) < 0.8 * best_biases(split) and abs(errors.mean()) < 0.02
    assert model._trained.factors.noise_variance**0.5 == pytest.approx(SDS[3], rel=0.06)


def test_intervals_cover_no_more_than_whole_counts_force(trained):
    (*pairs, truth), model = trained[0].held_out, trained[1]
    low, high = model.predict_interval(*pairs)
    assert np.mean((low <= truth) & (truth < high)) <= 0.92
    assert np.mean((low <= truth) & (truth <= high)) >= 0.88
    median, again = model.predict_interval(*pairs, level=0)
    assert again == pytest.approx(median) and np.mean(truth < median) <= 0.53
    assert np.mean(truth <= median) >= 0.47
    errors = (truth - model.predict(*pairs)) / model.predict_sd(*pairs)
    assert np.mean(errors**2) == pytest.approx(1, abs=0.3)
    with pytest.raises(UsageError, match="under 1"):
        model.predict_interval(*pairs, level=90)


def test_an_unknown_user_has_a_wider_interval(trained):
    low, high = trained[1].predict_interval([0, 999], 0, level=0.99)
    assert high[1] / low[1] > high[0] / low[0] or low[0] == low[1] == 1


def test_threads_and_saving_change_nothing_and_lists_are_its_predictions(trained, tmp_path):
    split, model = trained
    streamppm.fit(split.table, task="predict", k=3, threads=1, out=tmp_path / "model")
    again = streamppm.load_model(tmp_path / "model")
    assert split.predictions_of(again) == pytest.approx(split.predictions_of(model), rel=1e-6)
    lists = again.recommend_all(5)
    assert lists["score"].to_numpy() == pytest.approx(again.predict(lists["user"], lists["item"]))
    with pytest.warns(UserWarning, match="draws"):
        scores = again.item_factors @ again.user_factors[0]
    assert again.item_factors.shape[1] == again.k + 2
    assert stats.spearmanr(scores, again.predict(0, again.item_ids)).statistic > 0.999


def test_ratings_have_intervals_too():
    split = split_of("amounts")
    ratings = split.table.set_column(2, "value", pa.array(np.log(split.training[2])))
    (*pairs, truth), model = split.held_out, streamppm.fit(ratings, "bayesian", k=4, sweeps=60)
    low, high = model.predict_interval(*pairs)
    assert np.mean((low <= np.log(truth)) & (np.log(truth) <= high)) == pytest.approx(0.9, abs=0.03)


def test_verify_scores_what_fit_predicts_beside_biases():
    split = split_of("large counts")
    test = pa.table(list(split.held_out), ["user", "item", "value"])
    found = streamppm.verify(split.table, test=test, task="predict", k=2).to_dict()
    trials = {each["name"]: each for each in found["trials"]}
    ours, biases = trials["the advice"], trials["biases"]
    model = streamppm.fit(split.table, sweeps=60, **ours["fit"])
    errors = np.log1p(split.predictions_of(model)) - np.log1p(split.held_out[2])
    assert ours["rmse"]["value"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-6)
    assert biases["rmse"]["value"] == pytest.approx(best_biases(split), rel=0.01)
    # Without factors, all that they carry is noise, and a count's chance is nearly a density.
    sd, logs = np.hypot(*SDS[2:]), np.log(split.held_out[2])
    expected = -np.log(sd * np.sqrt(2 * np.pi * np.e)) - logs.mean()
    assert biases["log_likelihood"]["value"] == pytest.approx(expected, abs=0.06)
    assert ours["log_likelihood"]["value"] > biases["log_likelihood"]["value"] + 0.1
    assert found["likelihood"] == "lognormal" and found["verdict"]["fit"]["method"] == "lognormal"


def test_without_factors_verify_says_so(monkeypatch):
    monkeypatch.setattr(holdout, "_MOST_FOLDS", 1)
    log, random = drawn("amounts", 1, 0, 0, (100, 80), 0.4), np.random.default_rng(0)
    logs = random.normal(random.normal(size=100)[log["user"].to_numpy()])
    found = streamppm.verify(log.set_column(2, "value", pa.array(np.exp(logs))), task="predict")
    assert found.verdict == "factors_add_nothing" and "log(1 + value)" in str(found)


def test_a_saved_model_predicts_as_it_did(tmp_path):
    model = streamppm.load_model(shutil.copytree(FIXTURES / "model-lognormal", tmp_path / "model"))
    saved = pq.read_table(FIXTURES / "model-lognormal.parquet")
    pairs = saved["user"], saved["item"]
    assert model.predict(*pairs) == pytest.approx(saved["prediction"].to_numpy())
    assert model.predict_interval(*pairs)[1] == pytest.approx(saved["high"].to_numpy())
