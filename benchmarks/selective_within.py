"""Does risk know the moment? Its rank correlation with the error within series, on the dense tasks of ten or more windows.

python benchmarks/selective_within.py DATA_FOLDER [--model NAME] [--descriptors KIND ...] [--only TASK ...]

The forecaster and the risk model are fitted once, at the first cutoff.
"""

import argparse
from pathlib import Path

import pandas as pd
from measure import markdown
from tasks import SPARSE, TASKS, catalogue, table_of

import farcast


def study(folder, task, model, descriptors):
    (_, horizon, season, windows, stride, _), (table, known) = task, table_of(folder, task)
    panel = farcast.read(table, known=known, season=season if table.ds.dtype.kind == "i" else None)
    found = {}
    for kind in descriptors:
        result = farcast.backtest(
            panel, horizon, model, windows=windows, stride=stride, refit=False, reject=0.2, descriptors=kind
        )
        found |= {f"ρ within, {kind}": result.scores.rho_within[0], f"Rejected, {kind}": result.scores.rejected[0]}
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--descriptors", nargs="*", default=["forecast", "native"])
    parser.add_argument("--only", nargs="*")
    given = parser.parse_args()
    tasks = TASKS | catalogue(given.folder)
    dense = [name for name, task in tasks.items() if task[3] >= 10 and not any(one in task[0] for one in SPARSE)]
    rows = {name: study(given.folder, tasks[name], given.model, given.descriptors) for name in given.only or dense}
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print(markdown(table, "Task"))
