"""Other libraries' forecasts with intervals. Each function takes the history, and the future rows without `y`.

`speed.py` runs this as `python peers.py NAME FREQ HORIZON`, from data.csv to out.csv.
"""

import sys
from functools import cache

import pandas as pd

ENDS = {"lo_95": 0.025, "lo_80": 0.1, "hi_80": 0.9, "hi_95": 0.975}
SEASONS = {"h": 24, "D": 7}


def _named(table, model):
    return table.rename(columns={model: "forecast"} | {f"{model}-{end.replace('_', '-')}": end for end in ENDS})


def statsforecast(history, future, freq, horizon):
    """AutoETS, which reads no covariates."""
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    engine = StatsForecast([AutoETS(SEASONS[freq])], freq)
    return _named(engine.forecast(df=history[["unique_id", "ds", "y"]], h=horizon, level=[80, 95]), "AutoETS")


def mlforecast(history, future, freq, horizon):
    """LightGBM on scaled lags, the calendar and the covariates, with conformal intervals from two windows."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.target_transforms import LocalStandardScaler
    from mlforecast.utils import PredictionIntervals

    lags = sorted({1, 2, 3, *(SEASONS[freq] * cycles for cycles in range(1, 8))})
    engine = MLForecast(
        LGBMRegressor(verbose=-1),
        freq,
        lags,
        date_features=["hour", "dayofweek"],
        target_transforms=[LocalStandardScaler()],
    )
    engine.fit(history, static_features=[], prediction_intervals=PredictionIntervals(2, horizon))
    return _named(engine.predict(horizon, X_df=future, level=[80, 95]), "LGBMRegressor")


@cache
def _chronos_pipeline():
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def chronos(history, future, freq, horizon):
    """Chronos-2 through its own pipeline, with its default context. `future` is None without covariates."""
    found = _chronos_pipeline().predict_df(
        history, future, "unique_id", "ds", "y", horizon, list(ENDS.values()), batch_size=64
    )
    return found.rename(columns={"predictions": "forecast"} | {str(q): name for name, q in ENDS.items()})


if __name__ == "__main__":
    table = pd.read_csv("data.csv", parse_dates=["ds"])
    rows = table.dropna(subset="y"), table[table.y.isna()].drop(columns="y")
    globals()[sys.argv[1]](*rows, sys.argv[2], int(sys.argv[3])).to_csv("out.csv", index=False)
