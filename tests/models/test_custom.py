"""A user's own model. `test_contract.py` also runs the manual's example, and a regressor."""

import subprocess
import sys

import numpy as np
import pytest
from manual import own_model
from samples import hourly, long, wave
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import farcast
from farcast import FarcastError, Forecast


class Last(farcast.Model):
    def predict(self, windows):
        return windows.values[:, -1:].repeat(windows.horizon, axis=1)


def giving(function, **attributes):
    return type("Mine", (farcast.Model,), {"predict": lambda self, windows: function(windows)} | attributes)()


def test_one_method_makes_a_model_that_equals_the_built_in_naive():
    data = hourly(2, 200)
    out = farcast.forecast(data, 3, Last())
    assert out.equals(farcast.forecast(data, 3, "naive"))
    assert out.forecast.tolist() == data.groupby("unique_id").y.last().repeat(3).tolist()


def test_both_kinds_work_in_ensembles_backtests_and_rejection():
    mine, regressor = own_model()(), make_pipeline(StandardScaler(), ExtraTreesRegressor(5, max_depth=4))
    data = hourly(3, 400)
    result = farcast.backtest(data, 4, [mine, regressor, [mine, Last()], "naive"], windows=8, refit=False, reject=0.2)
    scores = result.scores.set_index("model")
    assert set(scores.index) == {"SeasonalMean", "Pipeline", "SeasonalMean+Last", "naive"}
    assert (scores.mase.drop("naive") < 0.6 * scores.mase["naive"]).all()
    assert scores.coverage_95.min() > 0.8 and result.forecasts.risk.notna().all()
    assert farcast.forecast(data, 4, regressor).equals(farcast.forecast(data, 4, regressor))  # it takes the seed


def test_a_regressor_learns_what_ridge_cannot():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 2, (2, 1500))
    y = wave(1500, noise=0.1) + 3 * (a ^ b)
    data = long({"s": y}).assign(a=a, b=b)
    models = ["ridge", ExtraTreesRegressor(10, min_samples_leaf=3)]
    mae = farcast.backtest(data, 2, models, windows=30, refit=False, known=["a", "b"]).scores.set_index("model").mae
    assert mae["ExtraTreesRegressor"] < 0.75 * mae["ridge"]


def test_windows_hold_the_covariates_in_step_with_the_forecast():
    x = np.random.default_rng(0).random(206)
    data = long({"a": np.r_[5 * x[:200], [np.nan] * 6]}).assign(x=x)
    model = giving(lambda windows: 5 * windows.known[:, -windows.horizon :, 0], uses=("known",), lookback=3)
    np.testing.assert_allclose(farcast.forecast(data, 6, model, known="x").forecast, 5 * x[200:])
    assert "Last cannot use x, and ignores it" in farcast.Forecaster(6, Last()).fit(data, known="x").notes


def test_a_models_own_quantiles_shape_its_intervals_also_in_an_ensemble():
    rng = np.random.default_rng(0)
    side = rng.choice([-1.0, 1.0], 3002)  # which way the noise is skewed: only the model's quantiles tell
    y = 50 + side * (rng.exponential(size=3002) - np.log(2))
    side[-2:] = 1, -1
    data = long({"a": np.r_[y[:3000], [np.nan] * 2]}).assign(side=side)

    def skewed(windows):
        sign, grid = windows.known[:, -2:, 0], np.array([0.05, 0.25, 0.5, 0.75, 0.95])
        return Forecast(50 + 0 * sign, tuple(grid), 50 + sign * (-np.log(1 - grid) - np.log(2))[:, None, None])

    for model in (giving(skewed), [giving(skewed), giving(lambda windows: np.full((len(windows.values), 2), 50.0))]):
        out = farcast.forecast(data, 2, model, known="side")
        lean = ((out.hi_80 - out.forecast) / (out.forecast - out.lo_80)).to_numpy()
        assert lean[0] > 1.7 and lean[1] < 1 / 1.7  # 2.7 and its inverse, for the true distribution


@pytest.mark.parametrize(
    ("model", "problem"),
    [
        (giving(lambda windows: windows.values), "must give origins x horizon"),
        (giving(lambda windows: 1 / 0), "Mine raised ZeroDivisionError"),
        (giving(lambda windows: windows.values[:, :2] * np.nan), "gave no finite forecast"),
        (giving(lambda w: Forecast(w.values[:, :2], (0.9, 0.1), np.zeros((2, len(w.values), 2)))), "rising"),
        (Last, r"an instance, such as Last\(\)"),
        (object(), "There is no model"),
    ],
)
def test_a_mistake_in_a_model_is_named(model, problem):
    with pytest.raises(FarcastError, match=problem):
        farcast.forecast(hourly(1, 100), 2, model)


@pytest.mark.parametrize(
    ("model", "problem"),
    [
        (Last(), "Last cannot be saved. Give its class the methods get_state and from_state"),
        ([LinearRegression(), "theta"], "LinearRegression cannot be saved"),
        (
            giving(lambda w: w.values[:, -2:], get_state=lambda self: {"a": object()}, from_state=classmethod(print)),
            "A object cannot be saved",
        ),
    ],
)
def test_what_cannot_be_saved_says_so_and_writes_nothing(model, problem, tmp_path):
    with pytest.raises(FarcastError, match=problem):
        farcast.Forecaster(2, model).fit(hourly(1, 200)).save(tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_a_loaded_model_is_refitted_from_the_instance_as_it_was_given(tmp_path):
    class Counting(Last):
        fits = 0

        def fit(self, windows, actual):
            self.fits += 1

        def get_state(self):
            return {"fits": self.fits}

        @classmethod
        def from_state(cls, state):
            vars(model := cls()).update(state)
            return model

    farcast.Forecaster(2, Counting()).fit(hourly(1, 200)).save(tmp_path / "m")
    assert farcast.load(tmp_path / "m").fit(hourly(1, 200)).pipeline.model.instance.model.fits == 1


def test_a_program_without_the_class_is_told_what_it_lacks(tmp_path):
    farcast.Forecaster(2, own_model()()).fit(hourly(1, 200)).save(tmp_path / "m")
    done = subprocess.run([sys.executable, "-m", "farcast", "predict", tmp_path / "m"], capture_output=True, text=True)
    assert done.returncode == 2 and "'SeasonalMean'" in done.stderr
