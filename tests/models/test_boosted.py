import numpy as np
import pytest
from catboost import CatBoost
from samples import long, wave

import farcast
from farcast import Boosted, Ridge
from farcast.data.panel import Origins
from farcast.evaluation.residuals import Holdout
from farcast.models.base import FitContext
from farcast.models.boosted.training_set import _out_of_sample
from farcast.models.trees import fit_trees


@pytest.mark.parametrize("loss", ["RMSE", "MAE"])
def test_trees_as_arrays_answer_as_catboost_does(loss):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3000, 5)).astype(np.float32)
    y = 3 + x[:, 0] * x[:, 1] + (x[:, 2] > 0)
    x[::7, 2] = np.nan
    settings = {"iterations": 40, "learning_rate": 0.2, "loss_function": loss, "depth": 5}
    peer = CatBoost(settings | {"boosting_type": "Plain", "allow_writing_files": False, "logging_level": "Silent"}).fit(
        x, y
    )
    np.testing.assert_allclose(fit_trees(x, y, FitContext(), **settings)(x), peer.predict(x), atol=1e-5)
    assert len(fit_trees(x, y, FitContext(deadline=0), **settings).leaves) == 1
    assert fit_trees(x, np.full(3000, 2.0), FitContext())(x[:2]).tolist() == [2, 2]


def test_trees_learn_an_interaction_with_covariates_that_ridge_cannot():
    rng = np.random.default_rng(0)
    data = long({name: wave(1200, noise=0.1) for name in "ab"}).assign(
        promo=rng.integers(0, 2, 2400), other=rng.random(2400)
    )
    data = data.assign(
        kind=data.unique_id, y=data.y + 5 * data.promo * (data.ds.dt.hour < 12) * (data.unique_id == "a")
    )
    models = [Boosted(rows=10_000, trees=150, learning_rate=0.2), "ridge"]
    scores = farcast.backtest(
        data, 12, models, windows=8, refit=False, known="promo", past="other", static="kind"
    ).scores
    assert scores.model.tolist() == ["boosted", "ridge"]
    assert scores.mae[0] < 0.6 * scores.mae[1]


def test_the_trees_learn_from_ridge_forecasts_that_are_out_of_sample():
    panel = farcast.read(long({"a": np.random.default_rng(0).standard_normal(1200)}))
    searched = Ridge(lookback=150, alpha=1e-6, scope="global").searched(panel, 1)  # overfits pure noise
    origins = Origins(np.zeros(1000, int), np.arange(199, 1199))
    inside = searched.fit(panel).predict(panel, origins).point
    outside = _out_of_sample(Holdout(panel, 1), searched, [], origins)
    assert (
        np.mean((inside - panel.actuals(origins, 1)) ** 2)
        < panel.values.var()
        < np.mean((outside - panel.actuals(origins, 1)) ** 2)
    )
