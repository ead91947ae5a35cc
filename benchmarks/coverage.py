"""How often the intervals hold on the test rows. The model and its intervals see only the rows before those.

python benchmarks/coverage.py DATA_FOLDER [HORIZON ...]
"""

import sys
from pathlib import Path

import numpy as np
from protocol import DATA_SETS, load

import farcast
from farcast.distribution.forecast import interval_ends

if __name__ == "__main__":
    print("| Data | Horizon | 80% | 95% |\n|---|---|---|---|")
    found = []
    for name in DATA_SETS:
        splits = load(Path(sys.argv[1]), name)
        for horizon in map(int, sys.argv[2:] or (96, 720)):
            pipeline = farcast.Forecaster(horizon, "ridge").fit(splits.until(splits.validation)).pipeline
            origins = splits.origins(horizon, stride=23)
            forecast = pipeline.predict(splits.panel, origins, interval_ends(80, 95)).forecast
            actual = splits.panel.actuals(origins, horizon)
            found.append([np.nanmean(forecast.covers(actual, level)) for level in (80, 95)])
            print("| {} | {} | {:.1%} | {:.1%} |".format(name, horizon, *found[-1]), flush=True)
    print("| Mean | | {:.1%} | {:.1%} |".format(*np.mean(found, axis=0)))
