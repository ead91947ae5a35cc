"""The exponent b of the best lookback on the six long-horizon sets, and a report's cost for 10,000 series.

python benchmarks/explanations.py DATA_FOLDER
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import timed
from protocol import DATA_SETS, load

import farcast
from farcast.explain import ridge

if __name__ == "__main__":
    for name in DATA_SETS:
        splits = load(Path(sys.argv[1]), name)
        panel = splits.until(splits.validation)
        lags = farcast.Ridge(series_group=len(panel)).fit(panel, 720).lags
        print(f"| {name} | {ridge.exponent(lags):+.2f} | {ridge.sentence(lags, panel)} |", flush=True)
    rng = np.random.default_rng(0)
    values = rng.uniform(10, 1000, 10_000) * (
        1 + 0.2 * np.sin(np.arange(120) * np.pi / 6)[:, None] + rng.normal(0, 0.05, (120, 10_000))
    )
    panel = farcast.read(pd.DataFrame(values, pd.date_range("2015", periods=120, freq="MS")))
    seconds, model = timed(lambda: farcast.Forecaster(12, reject=0.2).fit(panel))
    with tempfile.TemporaryDirectory() as folder:
        added = timed(lambda: model.report(path := Path(folder, "r.html")) or path.stat().st_size)
    print(f"10,000 series: fit {seconds:.0f} s, report {added[0]:.1f} s and {added[1] / 1e6:.1f} MB")
