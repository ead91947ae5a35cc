"""Every command, every Python call and the server, on a small and a large input, beside an earlier release and peers.

    python benchmarks/speed.py OLD_PYTHON [--data FOLDER] [--peers PYTHON] [--cores N] [--only PART ...]

OLD_PYTHON has release 0.2.0 with the `serve` and `onnx` extras. The parts are commands, python, public (with --data),
server, and peers (with an interpreter that has statsforecast and mlforecast; Chronos-2 runs in this one).
Each run is a fresh process, held to --cores. The server has all the cores, which its clients share.
"""

import argparse
import json
import os
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from inputs import demand, write
from measure import process
from serving import load, serving

HERE = Path(__file__).resolve().parent
SIZES = {"small": (1, 5000, "h", 48), "large": (300, 1000, "D", 28)}  # series, rows, step and horizon
DATA, ASK = "data.csv --known x0", "data.csv --known x0 -H {H}"
COMMANDS = {
    "inspect": f"inspect {DATA}",
    "forecast": f"forecast {ASK} -o out.csv",
    "forecast --plot --report": f"forecast {ASK} -o out.xlsx --plot out.png --report out.html",
    "forecast --reject": f"forecast {ASK} -o risk.csv --reject 0.2",
    "backtest": f"backtest {ASK}",
    "fit": "fit older.csv --known x0 -H {H} -o auto.farcast",
    "fit -m ridge": "fit older.csv --known x0 -H {H} -m ridge -o ridge.farcast",
    "predict": "predict auto.farcast data.csv -o out.csv",
    "explain": "explain auto.farcast",
    "monitor": "monitor auto.farcast data.csv",
    "anomalies": f"anomalies {DATA}",
    "triage": f"triage {ASK}",
    "export": "export ridge.farcast -o out.onnx",
    "score": "score out.csv truth.csv --known x0",
    "update": "update auto.farcast data.csv",
}
SETUP = """
import time, pandas as pd, farcast
from farcast import Forecaster, Triage, anomalies, backtest, forecast, load, read, retrain
H = {H}
frame, older, truth = (pd.read_csv(f"{{name}}.csv", parse_dates=["ds"]) for name in ("data", "older", "truth"))
{before}
started = time.perf_counter()
{call}
print(time.perf_counter() - started)
"""
SAVED = "model = load('call.farcast')"
CALLS = {  # what comes before, and the call
    "read": ("", "read(frame, known='x0')"),
    "forecast": ("", "forecast(frame, H, known='x0')"),
    "backtest": ("", "backtest(frame, H, known='x0')"),
    "fit, save": ("", "Forecaster(H).fit(older, known='x0').save('call.farcast')"),
    "load": ("", SAVED),
    "predict": (SAVED, "model.predict(frame)"),
    "slide": (SAVED, "list(model.slide(frame, H))"),
    "explain": (SAVED, "model.explain()"),
    "report": (SAVED, "model.report('out.html')"),
    "monitor": (SAVED, "model.monitor(frame)"),
    "model.anomalies": (SAVED, "model.anomalies(frame)"),
    "anomalies": ("", "anomalies(frame, known='x0')"),
    "Triage": ("", "Triage.fit(frame, H, known='x0').score(frame)"),
    "export": ("model = Forecaster(H, 'ridge').fit(older, known='x0')", "model.export('out.onnx')"),
    "paths": (SAVED, "model.paths(100, frame)"),
    "plot": (SAVED, "model.plot(frame).savefig('out.png')"),
    "residuals": (SAVED, "model.residuals()"),
    "update": (SAVED, "model.update(frame)"),
    "score": (SAVED + "; table = model.predict(frame)", "farcast.score(table, truth, known='x0')"),
    "retrain": ("", "retrain('call.farcast', frame, every=H)"),
}
NEW = {"score", "update", "paths", "plot", "residuals"}  # since 0.2.0
LOAD = "{examples}/load.csv -H '1 week' --known temperature"
PUBLIC = {
    "The README's first command": f"forecast {LOAD} -o out.csv --plot out.png",
    "forecast load.csv": f"forecast {LOAD} -o out.csv",
    "backtest load.csv": f"backtest {LOAD}",
    "fit AEP_hourly.csv": "fit {data}/real/AEP_hourly.csv -H 168 -o aep.farcast",
    "predict from that": "predict aep.farcast",
    "anomalies, NAB": "anomalies {data}/real/nab_machine_temperature_system_failure.csv",
    "triage, M3 monthly": "triage {data}/competitions/m3_monthly.parquet -H 18",
    "ridge, ETTh1, H = 720": "forecast {data}/long_horizon/ETTh1.parquet -H 720 -m ridge -o out.csv",
}
DEFAULT = ("forecast", "backtest")  # whose geometric mean is the headline


def heading(*names):
    print(f"\n| {' | '.join(names)} |\n" + "|---" * len(names) + "|", flush=True)


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


class Race:
    """Each release has a folder of its own for each size."""

    def __init__(self, old, cores, root):
        self.pythons, self.cores, self.root = {"old": old, "new": sys.executable}, cores, root
        for size, (series, rows, freq, horizon) in SIZES.items():
            for release in self.pythons:
                write(demand(series, rows, freq), horizon, root / f"{size}-{release}")

    def run(self, release, size, *arguments):
        folder = self.root / f"{size}-{release}"
        return process(*arguments, python=self.pythons[release], cores=self.cores, folder=folder, statuses=(0, 3))

    def command(self, release, size, line):
        return self.run(release, size, "-m", "farcast", *shlex.split(line.format(H=SIZES[size][3])))[:2]

    def call(self, release, size, code):
        _, megabytes, output = self.run(
            release, size, "-c", SETUP.format(H=SIZES[size][3], before=code[0], call=code[1])
        )
        return float(output), megabytes

    def table(self, title, work, jobs, sizes=SIZES):
        """Gives the times by which the present release is faster."""
        ratios = {}
        heading(title, *(f"{size}: {what}" for size in sizes for what in ("s", "0.2.0 s", "times", "MB", "0.2.0 MB")))
        for name, job in jobs.items():
            cells = []
            for size in sizes:
                old, new = None if name in NEW else work("old", size, job), work("new", size, job)
                ratios[name, size] = old and old[0] / new[0]
                before = (f"{old[0]:.2f}", f"{ratios[name, size]:.1f}", f"{old[1]:.0f}") if old else ("",) * 3
                cells += [f"{new[0]:.2f}", *before[:2], f"{new[1]:.0f}", before[2]]
            row(name, *cells)
        if default := [ratio for (name, _), ratio in ratios.items() if name in DEFAULT]:
            print(
                f"\n`forecast` and `backtest`: {np.exp(np.mean(np.log(default))):.1f} times as fast, as a geometric mean"
            )

    def server(self):
        """720 rows a request, for 96 steps."""
        table = demand(1, 6000, covariates=0).drop(columns="unique_id")
        body = json.dumps({"history": table[-720:].astype({"ds": str}).to_dict("records")}).encode()
        table.to_csv(data := self.root / "served.csv", index=False)
        heading("Server", "Requests a second", "0.2.0", "MB", "0.2.0 MB")
        for model in ("ridge", "auto"):
            found = {}
            for release, python in self.pythons.items():
                process(
                    "-m",
                    "farcast",
                    "fit",
                    data,
                    "-H",
                    96,
                    "-m",
                    model,
                    "-o",
                    path := self.root / "served.farcast",
                    python=python,
                )
                with serving(python, "farcast", "serve", path) as (port, megabytes):
                    load(port, body, 640)
                    found[release] = load(port, body, 1920), megabytes()
            row(model, *(f"{found[release][part]:.0f}" for part in (0, 1) for release in ("new", "old")))

    def peers(self, python):
        """From start to exit, with 80% and 95% intervals. The error is the WAPE of the one forecast that is timed."""
        heading("Forecast", *(f"{size}: {what}" for size in SIZES for what in ("s", "MB", "WAPE")))
        for name in ("farcast", "statsforecast", "mlforecast", "chronos"):
            cells = []
            for size, (_, _, freq, horizon) in SIZES.items():
                folder = self.root / f"{size}-new"
                if name == "farcast":
                    seconds, megabytes = self.command("new", size, COMMANDS["forecast"])
                else:
                    own = sys.executable if name == "chronos" else python
                    seconds, megabytes, _ = process(
                        HERE / "peers.py", name, freq, horizon, python=own, cores=self.cores, folder=folder
                    )
                found, truth = (pd.read_csv(folder / file, parse_dates=["ds"]) for file in ("out.csv", "truth.csv"))
                rows = found.merge(truth, on=["unique_id", "ds"])
                cells += [
                    f"{seconds:.1f}",
                    f"{megabytes:.0f}",
                    f"{(rows.forecast - rows.y).abs().sum() / rows.y.sum():.1%}",
                ]
            row(name, *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("old")
    parser.add_argument("--data", type=os.path.abspath)
    parser.add_argument("--peers")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--only", nargs="+", default=["commands", "python", "public", "server", "peers"])
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        race = Race(asked.old, asked.cores, Path(root))
        if "commands" in asked.only:
            race.table("Command", race.command, COMMANDS)
        if "python" in asked.only:
            race.table("Call", race.call, CALLS)
        if "public" in asked.only and asked.data:
            places = {"data": shlex.quote(asked.data), "examples": shlex.quote(str(HERE.parent / "examples"))}
            race.table(
                "Command", race.command, {name: line.format(**places) for name, line in PUBLIC.items()}, ["small"]
            )
        if "server" in asked.only:
            race.server()
        if "peers" in asked.only and asked.peers:
            race.peers(asked.peers)


if __name__ == "__main__":
    main()
