"""The peers' half of `totals.py`: statsforecast's AutoETS at every level, reconciled by hierarchicalforecast.

python benchmarks/totals_peers.py DATA_FOLDER SET

It prints the seconds and each method's errors by level, as JSON.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from hierarchicalforecast.core import HierarchicalReconciliation
from hierarchicalforecast.methods import BottomUp, MinTrace
from hierarchicalforecast.utils import aggregate
from hierarchies import SETS, errors_by_level, keys_of, splits
from statsforecast import StatsForecast
from statsforecast.models import AutoETS

METHODS = ("ols", "wls_struct", "wls_var", "mint_shrink")


def forecasts(name, history):
    """Each method's forecasts of the series. Gaps are carried forward, and a series is 0 before it begins."""
    _, freq, horizon, season, _, _, levels = SETS[name]
    keys = history[["unique_id", *keys_of(name)]].drop_duplicates().rename(columns={"unique_id": "series"})
    full = history.pivot(index="ds", columns="unique_id", values="y").ffill().fillna(0).rename_axis(columns="series")
    full = full.melt(value_name="y", ignore_index=False).reset_index().merge(keys).assign(total="total")
    nodes, summing, tags = aggregate(full, [["total", *level] for level in [[], *levels, [*keys_of(name), "series"]]])
    models = StatsForecast([AutoETS(season_length=season)], freq, n_jobs=-1)
    base = models.forecast(df=nodes, h=horizon, fitted=True, level=[80])
    reconcilers = HierarchicalReconciliation([BottomUp(), *(MinTrace(method) for method in METHODS)])
    fitted = models.forecast_fitted_values()[["unique_id", "ds", "y", "AutoETS"]]
    found = reconcilers.reconcile(Y_hat_df=base, Y_df=fitted, S_df=summing, tags=tags, level=[80])
    bottom = keys.assign(unique_id="total/" + keys[[*keys_of(name), "series"]].agg("/".join, axis=1))
    found = found.merge(bottom).assign(unique_id=lambda table: table.series)
    columns = {"bottom-up": "AutoETS/BottomUp"} | {one: f"AutoETS/MinTrace_method-{one}" for one in METHODS}
    return {method: found.assign(forecast=found[column]) for method, column in columns.items()}


if __name__ == "__main__":
    folder, name, seconds, errors = Path(sys.argv[1]), sys.argv[2], 0.0, {}
    for history, truth in splits(folder, name):
        started = time.perf_counter()
        found = forecasts(name, history)
        seconds += time.perf_counter() - started
        for method, table in found.items():
            errors.setdefault(method, []).append(errors_by_level(name, history, truth, table))
    print(
        json.dumps(
            {"seconds": seconds, "errors": {name: np.mean(rows, axis=0).tolist() for name, rows in errors.items()}}
        )
    )
