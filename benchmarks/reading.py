"""A clean CSV of 10 million rows to a Panel, beside pyarrow.csv plus a sort.

python benchmarks/reading.py
"""

import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.csv
from measure import timed

import farcast

SERIES, ROWS = 1000, 10_000

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for label, order in (("sorted", np.arange(SERIES * ROWS)), ("shuffled", rng.permutation(SERIES * ROWS))):
        columns = {
            "unique_id": pa.array([f"meter_{i}" for i in range(SERIES)]).take(order // ROWS),
            "ds": np.datetime64("2020-01-01", "s") + 3600 * (order % ROWS),
            "y": rng.normal(100, 10, len(order)).round(3),
        }
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            pyarrow.csv.write_csv(pa.table(columns), file.name, pyarrow.csv.WriteOptions(quoting_style="none"))
            keys = [("unique_id", "ascending"), ("ds", "ascending")]
            peer = timed(lambda: pyarrow.csv.read_csv(file.name).sort_by(keys), 2)[0]
            ours = timed(lambda: farcast.read(file.name), 2)[0]
        print(f"{label}: farcast {ours:.1f} s, pyarrow {peer:.1f} s, ratio {ours / peer:.1f}")
