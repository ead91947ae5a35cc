"""Totals across series on five public hierarchies, beside statsforecast's AutoETS with hierarchicalforecast.

python benchmarks/totals.py DATA_FOLDER [--peers PYTHON] [--model NAME] [--skip WINDOWS] [--only SET ...]

--peers names a Python that has statsforecast, hierarchicalforecast and pyarrow. They need an older pandas than farcast.
--skip scores earlier windows, on which the defaults were chosen. The peers are not run on those.
Every method is fitted anew at each cutoff, and gives an 80% interval at every level. Only farcast reads the covariates.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from hierarchies import SETS, errors_by_level, keys_of, splits
from measure import process, timed

import farcast


def coverage(name, truth, table):
    """Of the 80% interval: for the grand total, for the other totals on average by level, and for the series."""
    columns, found = ["unique_id", *keys_of(name)], []
    for level in [[], *SETS[name][6], columns]:
        actual = truth.groupby([*level, "ds"], as_index=False).y.sum(min_count=1).dropna()
        rows = table.merge(actual.assign(**{key: "(all)" for key in columns if key not in level}))
        found.append(rows.y.between(rows.lo_80, rows.hi_80).mean())
    return found[0], np.mean(found[1:-1]), found[-1]


def ours(folder, name, model, skip):
    """The mean error over the levels, the same for plain sums, the coverage, and the seconds."""
    _, _, horizon, _, _, known, levels = SETS[name]
    rows = []
    for history, truth in splits(folder, name, skip):
        given = {"id": "unique_id", "known": known, "future": truth[["unique_id", "ds", *known]] if known else None}
        seconds, table = timed(lambda: farcast.forecast(history, horizon, model, by=levels, level=80, **given))
        plain = farcast.forecast(history, horizon, model, point="mean", **given)
        errors = [np.mean(errors_by_level(name, history, truth, one)) for one in (table, plain)]
        rows.append([*errors, *coverage(name, truth, table), seconds])
    return *np.mean(rows, axis=0)[:-1], np.sum(rows, axis=0)[-1]


def peers(folder, name, python):
    """The error of the method that did best on the test windows, its name, and the seconds of all."""
    found = json.loads(
        process(Path(__file__).with_name("totals_peers.py"), folder, name, python=python)[2].splitlines()[-1]
    )
    error, method = min((np.mean(errors), method) for method, errors in found["errors"].items())
    return error, method, found["seconds"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--skip", type=int, default=0)
    parser.add_argument("--only", nargs="*")
    given, results = parser.parse_args(), {}
    for name in given.only or SETS:
        error, plain, top, middle, bottom, seconds = ours(given.folder, name, given.model, given.skip)
        results[name] = {
            "error": error,
            "÷ own sums": error / plain,
            "top": top,
            "middle": middle,
            "bottom": bottom,
            "seconds": seconds,
        }
        if given.peers and not given.skip:
            theirs, method, their_seconds = peers(given.folder, name, given.peers)
            results[name] |= {"÷ peers": error / theirs, "peers' seconds": their_seconds, "peers' best": method}
    table = pd.DataFrame(results).T.infer_objects()
    numbers = table.select_dtypes("number")
    means = {
        column: np.exp(np.log(values).mean()) if column[0] in "e÷" else values.mean()
        for column, values in numbers.items()
    }
    table.loc["all"] = means | {column: numbers[column].sum() for column in numbers if "seconds" in column}
    print(table.round(3).to_string())
