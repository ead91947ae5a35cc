"""Each model's forecasts on two one-thread Dask workers, against this machine's.

python benchmarks/agreement.py FILE [MODEL ...]
"""

import sys

from scale import COLUMNS, cluster

import farcast
from farcast.models.base import MODELS

if __name__ == "__main__":
    panel = farcast.read(sys.argv[1])
    print("| Model | Largest difference, in deviations of the series |\n|---|---|")
    with cluster(2) as (address, _):
        for name in sys.argv[2:] or [name for name in MODELS if name not in ("best", "chronos-3")]:
            local, remote = (farcast.forecast(panel, 24, name, scheduler=one)[COLUMNS] for one in (None, address))
            apart = (local - remote).abs().max(axis=1) / panel.standard[1].repeat(24)
            print(f"| {name} | {apart.max():.0e} |", flush=True)
