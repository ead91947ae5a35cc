"""AOSNet under its paper's protocol, with a window of 96 steps: beside its ablations and a fixed-period template.

python benchmarks/aosnet_table.py DATA_FOLDER [--only DATA_SET ...] [--variants NAME ...] [--horizons H ...]
python benchmarks/aosnet_table.py DATA_FOLDER --prior       what makes the prior count
python benchmarks/aosnet_table.py DATA_FOLDER --quantiles   the quantile head, before calibration

A fit takes about 30 s of one core, so the whole table takes over an hour.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from measure import markdown
from networks import trained
from protocol import HORIZONS, load, standardised

import farcast
from farcast.evaluation.metrics import pinball

DAYS = {"ETTh1": 24, "ETTh2": 24, "ETTm1": 96, "ETTm2": 96, "weather": 144, "cloudwatch": 288}  # in steps
VARIANTS = {
    "AOSNet": {},
    "No prior": {"prior": False},
    "No alignment": {"alignment": False, "prior": False},  # as in the authors' code, the prior goes with the gate
    "Fixed period": {"period": "a day"},
    "No attention head": {"attention_head": False},
    "No linear head": {"linear_head": False},
}
PRIOR_STUDY = {
    "AOSNet": {},
    "No prior": {"prior": False},
    "A constant gate": {"alignment": False},
    "The prior at the usual learning rate": {"prior_rate": 1},
    "Dropout 0.4": {"dropout": 0.4},
    "2,000 steps": {"max_steps": 2000},
}


def splits_of(folder, name):
    """The CloudWatch traces are from different weeks, so they are laid side by side by position."""
    if name != "cloudwatch":
        return load(folder / "long_horizon", name)
    rows = pd.read_parquet(folder / "tasks/aws_cloudwatch_5min.parquet")
    table = rows.assign(row=rows.groupby("unique_id").cumcount()).pivot(index="row", columns="unique_id", values="y")
    table = table.ffill().reset_index(drop=True)[: rows.groupby("unique_id").size().min()]
    return standardised(table, pd.Timestamp("2014"), "5min")


def mse(splits, name, horizon, changes):
    changes = changes | ({"period": DAYS[name]} if "period" in changes else {})
    return splits.mse(trained(splits, horizon, "aosnet", lookback=96, uncertainty=None, **changes), horizon)


def quantile_scores(splits, horizon):
    """Coverage, and the mean pinball loss over its grid; and that loss with the 80% interval alone and normal tails."""
    model = farcast.AOSNet(lookback=96, validation=1 - splits.train / splits.validation)
    origins, found = splits.origins(horizon, stride=7), {}
    actual = splits.panel.actuals(origins, horizon)
    for label, config in (("Pinball, 80% alone", replace(model, quantile_grid=False)), ("Pinball", model)):
        forecast = config.fit(splits.until(splits.validation), horizon).predict(splits.panel, origins)
        found[label] = np.mean([pinball(actual - forecast.quantile(one), one) for one in model.probabilities])
    return found | {f"{level}% covers": forecast.covers(actual, level).mean() for level in (50, 80, 95)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="*", default=list(DAYS))
    parser.add_argument("--variants", nargs="*")
    parser.add_argument("--horizons", nargs="*", type=int, default=HORIZONS)
    parser.add_argument("--prior", action="store_true")
    parser.add_argument("--quantiles", action="store_true")
    given = parser.parse_args()
    variants = PRIOR_STUDY if given.prior else VARIANTS
    for name in given.only:
        splits = splits_of(given.folder, name)
        if given.quantiles:
            table = pd.DataFrame({horizon: quantile_scores(splits, horizon) for horizon in given.horizons})
        else:
            chosen = given.variants or variants
            table = pd.DataFrame(
                {h: {one: mse(splits, name, h, variants[one]) for one in chosen} for h in given.horizons}
            )
        print(f"\n{markdown(table.assign(Mean=table.mean(axis=1)), name)}", flush=True)
