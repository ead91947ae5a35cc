"""Selective forecasting on M3, M1 and Tourism: in domain, zero-shot from M3, and after adapting.

Each series' last four windows are the test. The forecaster and every risk model learn from the rows before them.

python benchmarks/selective.py DATA_FOLDER [MODEL ...] [--descriptors native|tsfel] [--only DATA_SET ...] [--earlier]
"""

import argparse
from pathlib import Path

import pandas as pd
from measure import markdown

import farcast
from farcast.data.panel import Origins
from farcast.risk.metrics import rank_correlation

FREQUENCIES = {"monthly": (6, 12), "quarterly": (4, 4)}
WINDOWS, BASELINES = 4, ("interval_width", "residual_scale", "mean_past_error")


def gain_in_hindsight(errors):
    """A yardstick that no forecaster could use: each window's score is the mean error of its series' other test windows."""
    others = errors.groupby("unique_id").smape.transform("sum") - errors.smape
    kept = (errors.smape[score.nsmallest(round(0.8 * len(errors))).index].mean() for score in (others, errors.smape))
    found, oracle = (errors.smape.mean() - one for one in kept)
    return found / oracle


def study(panel, horizon, model, source, descriptors):
    """The figures for one data set, and its training rows."""
    result = farcast.backtest(panel, horizon, model, windows=WINDOWS, refit=False, reject=0.2, descriptors=descriptors)
    scores, kept = result.scores.iloc[0], result.risk_coverage.set_index("coverage").loc[0.8]
    gains = {name: (kept.keep_all - kept[name]) / (kept.keep_all - kept.oracle) for name in ("risk", *BASELINES)}
    found = {"ρ": scores.rho, "ρ within": scores.rho_within, "Rejected": scores.rejected, "Gain": gains.pop("risk")}
    found |= {f"Gain by {name.replace('_', ' ')}": gain for name, gain in gains.items()}
    rows = result.forecasts.eval("smape = 200 * abs(actual - forecast) / (abs(actual) + abs(forecast))")
    errors = rows.groupby(["unique_id", "cutoff"]).smape.mean().reset_index()
    found["Gain in hindsight"] = gain_in_hindsight(errors.dropna())
    training = panel.until(panel.ends - WINDOWS * horizon)
    if source:
        series = pd.Index(panel.keys).get_indexer(errors.unique_id)
        origins = Origins(series, errors.cutoff.to_numpy() + 1 - panel.starts[series])
        triages = {
            "ρ zero-shot": source,
            "ρ adapted": source.adapt(training, 0.3),
            "ρ with no fit": farcast.Triage.pretrained(horizon),
        }
        for name, triage in triages.items():
            found[name] = rank_correlation(triage._scores(panel, origins), errors.smape.fillna(0).to_numpy())
    return found, training


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=["auto", "nhits", "kan"])
    parser.add_argument("--descriptors", default="forecast")
    parser.add_argument("--only", nargs="*")
    parser.add_argument("--earlier", action="store_true", help="leave out the last two windows, for development")
    given = parser.parse_args()
    for model in given.models:
        rows = {}
        for frequency, (horizon, season) in FREQUENCIES.items():
            source = None
            for name in (f"{family}_{frequency}" for family in ("m3", "m1", "tourism")):
                if not given.only or name in given.only:
                    panel = farcast.read(given.folder / f"{name}.parquet", season=season)
                    panel = panel.until(panel.ends - 2 * horizon * given.earlier)
                    rows[name], training = study(panel, horizon, model, source, given.descriptors)
                    if name.startswith("m3"):
                        source = farcast.Triage.fit(training, horizon, model, descriptors=given.descriptors)
        table = pd.DataFrame(rows).T
        table.loc["mean"] = table.mean()
        print(f"\n{markdown(table, model)}", flush=True)
