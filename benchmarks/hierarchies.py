"""The five public hierarchies of `totals.py`, their test windows and their score. It needs only pandas."""

from itertools import combinations

import numpy as np
import pandas as pd

M5_LEVELS = [
    ["state"], ["store"], ["cat"], ["dept"], ["state", "cat"], ["state", "dept"], ["store", "cat"], ["store", "dept"],
    ["item"], ["state", "item"],
]  # fmt: skip
PRISON = ["state", "gender", "legal", "indigenous"]
# The file, frequency, horizon, season, windows, known covariates, and the levels between the grand total and the series.
SETS = {
    "tourism_regions": ("tasks/tourism_regions", "QS", 8, 4, 3, [], [["state"], ["purpose"], ["state", "purpose"], ["region"]]),
    "prison_quarterly": ("tasks/prison_quarterly", "QS", 8, 4, 2, [], [list(names) for size in (1, 2) for names in combinations(PRISON, size)]),
    "m5_items_daily": ("tasks/m5_items_daily", "D", 28, 7, 3, ["sell_price", "snap", "event"], M5_LEVELS),
    "dominicks_oj_weekly": ("tasks/dominicks_oj_weekly", "W-THU", 8, 1, 3, ["price", "rival_price", "deal", "feat"], [["store"], ["brand"]]),
    "stallion": ("real/stallion", "MS", 6, 12, 2, ["price_regular", "discount"], [["agency"], ["sku"]]),
}  # fmt: skip
SQUARED = ("m5_items_daily",)  # scored by RMSSE, since MASE rewards forecasting sparse demand as 0


def keys_of(name):
    return list(dict.fromkeys(key for level in SETS[name][6] for key in level))


def splits(folder, name, skip=0):
    """The history and the truth at each cutoff, oldest first. `skip` leaves out that many of the latest windows."""
    file, _, horizon, _, windows, known, _ = SETS[name]
    table = pd.read_parquet(folder / f"{file}.parquet").rename(columns={"date": "ds", "volume": "y"})
    table = table.astype(dict.fromkeys(keys_of(name), str))
    if "unique_id" not in table:
        table["unique_id"] = table[keys_of(name)].agg("/".join, axis=1)
    table = table[["unique_id", "ds", "y", *known, *keys_of(name)]].sort_values(["unique_id", "ds"])
    times = np.sort(table.ds.unique())
    for back in horizon * (skip + np.arange(windows, 0, -1)):
        history = table[table.ds < times[-back]]
        truth = table[table.ds.isin(times[-back:][:horizon]) & table.unique_id.isin(history.unique_id)]
        yield history, truth


def errors_by_level(name, history, truth, forecast):
    """The mean scaled error at each level, from the grand total down. `forecast` has a row for each series and step:
    the forecasts add up, so their sums are those of the levels."""
    season, levels, power = SETS[name][3], SETS[name][6], 1 + (name in SQUARED)
    history = history.assign(y=history.groupby("unique_id").y.ffill(), total="")
    truth = truth.merge(forecast[["unique_id", "ds", "forecast"]]).assign(total="")
    found = []
    for level in [["total"], *levels, ["unique_id"]]:
        change = history.groupby([*level, "ds"]).y.sum().groupby(level).diff(season).abs()
        miss = (truth.y - truth.forecast).groupby([truth[key] for key in [*level, "ds"]]).sum().abs()
        scale = (change**power).groupby(level).mean()
        found.append((((miss**power).groupby(level).mean() / scale[scale > 0]) ** (1 / power)).mean())
    return found
