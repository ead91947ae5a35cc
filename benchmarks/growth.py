"""Time and peak memory of `farcast.forecast` at ten times the usual rows, series, horizon and covariates.

python benchmarks/growth.py [MODEL ...]
"""

import sys

from inputs import demand
from measure import process, timed

import farcast

USUAL = {"series": 10, "rows": 5000, "horizon": 48, "covariates": 20, "limit": 0}
CASES = {
    "The usual": {},
    "50,000 rows": {"rows": 50_000},
    "100 series": {"series": 100},
    "A horizon of 480": {"horizon": 480},
    "200 covariates": {"covariates": 200},
    "200 covariates, `--time-limit 3`": {"covariates": 200, "limit": 3},
    "One series of 2,000 rows, no covariates, `-H 2000`": {"series": 1, "rows": 2000, "horizon": 2000, "covariates": 0},
    "The same, `-H 20000`": {"series": 1, "rows": 2000, "horizon": 20_000, "covariates": 0},
}


def run(model, series, rows, horizon, covariates, limit):
    table = demand(series, rows + horizon, covariates=covariates)
    table["y"] = table.y.mask(table.groupby("unique_id").cumcount() >= rows)
    known = list(table.columns[3:])
    print(timed(lambda: farcast.forecast(table, horizon, model, known=known, time_limit=limit or None))[0])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        run(sys.argv[2], *map(int, sys.argv[3:]))
        sys.exit()
    models = sys.argv[1:] or ["auto", "ridge"]
    print(
        "| Case | "
        + " | ".join(f"`{model}` s | MB" for model in models)
        + " |\n"
        + "|---" * (1 + 2 * len(models))
        + "|"
    )
    for name, change in CASES.items():
        runs = (process(__file__, "--run", model, *(USUAL | change).values(), cores=1) for model in models)
        print(
            f"| {name} | " + " | ".join(f"{float(seconds):.1f} | {peak:,.0f}" for _, peak, seconds in runs) + " |",
            flush=True,
        )
