"""Long-horizon time-series forecasts with intervals, from your own table."""

import importlib
from typing import TYPE_CHECKING, Any

from farcast.errors import FarcastError

if TYPE_CHECKING:
    from farcast.data.panel import Panel as Panel
    from farcast.distribution.forecast import Forecast as Forecast
    from farcast.evaluation.backtest import backtest as backtest
    from farcast.evaluation.score import score as score
    from farcast.forecaster import Forecaster as Forecaster
    from farcast.forecaster import forecast as forecast
    from farcast.forecaster import load as load
    from farcast.io.reading import read as read
    from farcast.models.boosted.model import Boosted as Boosted
    from farcast.models.chronos import Chronos2 as Chronos2
    from farcast.models.chronos import Chronos3 as Chronos3
    from farcast.models.custom import Model as Model
    from farcast.models.custom import Windows as Windows
    from farcast.models.naive import Naive as Naive
    from farcast.models.naive import SeasonalNaive as SeasonalNaive
    from farcast.models.neural.configs import KAN as KAN
    from farcast.models.neural.configs import NHITS as NHITS
    from farcast.models.neural.configs import TCN as TCN
    from farcast.models.neural.configs import AOSNet as AOSNet
    from farcast.models.neural.configs import Informer as Informer
    from farcast.models.ridge.model import Ridge as Ridge
    from farcast.models.smoothing.ets import ETS as ETS
    from farcast.models.smoothing.theta import Theta as Theta
    from farcast.models.zero_shot.model import ZeroShot as ZeroShot
    from farcast.monitoring.retraining import retrain as retrain
    from farcast.monitoring.scanning import anomalies as anomalies
    from farcast.risk.triage import Triage as Triage

# Names load on first use, so that `import farcast` and `farcast --help` do not wait for pandas.
_HOMES = {
    "Panel": "data.panel",
    "read": "io.reading",
    "Forecaster": "forecaster",
    "forecast": "forecaster",
    "load": "forecaster",
    "backtest": "evaluation.backtest",
    "score": "evaluation.score",
    "Triage": "risk.triage",
    "anomalies": "monitoring.scanning",
    "retrain": "monitoring.retraining",
    "Forecast": "distribution.forecast",
    "Model": "models.custom",
    "Windows": "models.custom",
    "Naive": "models.naive",
    "Ridge": "models.ridge.model",
    "SeasonalNaive": "models.naive",
    "Theta": "models.smoothing.theta",
    "ETS": "models.smoothing.ets",
    "Boosted": "models.boosted.model",
    "Chronos2": "models.chronos",
    "Chronos3": "models.chronos",
    "ZeroShot": "models.zero_shot.model",
    "TCN": "models.neural.configs",
    "Informer": "models.neural.configs",
    "AOSNet": "models.neural.configs",
    "NHITS": "models.neural.configs",
    "KAN": "models.neural.configs",
}
__all__ = ["FarcastError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'farcast' has no attribute {name!r}")
    return getattr(importlib.import_module(f"farcast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
