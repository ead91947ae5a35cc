"""One forecast in onnxruntime beside the Python path, and the server beside an empty FastAPI route.

python benchmarks/deployment.py [REQUESTS]
"""

import http.client
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
from fastapi import FastAPI, Request
from measure import timed

TIME = pd.date_range("2024-01-01", periods=6000, freq="h")
DATA = pd.DataFrame(
    {"ds": TIME, "y": 50 + 5 * np.sin(np.arange(6000) * np.pi / 12) + np.random.default_rng(0).standard_normal(6000)}
)
CLIENTS = 32
empty = FastAPI()


@empty.post("/forecast")
async def nothing(request: Request):
    await request.body()


@contextmanager
def serving(*command):
    with subprocess.Popen([sys.executable, "-m", *command, "--port", "0"], stderr=subprocess.PIPE, text=True) as child:
        try:
            yield int(next(found[1] for line in child.stderr if (found := re.search(r"127.0.0.1:(\d+)", line))))
        finally:
            child.terminate()


def load(port, body, requests):
    """Requests a second from 32 clients, and the distinct answers."""

    def client(_):
        connection, answers = http.client.HTTPConnection("127.0.0.1", port, timeout=60), set()
        for _ in range(requests // CLIENTS):
            connection.request("POST", "/forecast", body, {"content-type": "application/json"})
            reply = connection.getresponse()
            answers.add((reply.status, reply.read()))
        return answers

    with ThreadPoolExecutor(CLIENTS) as pool:
        seconds, answers = timed(lambda: set().union(*pool.map(client, range(CLIENTS))))
    assert {status for status, _ in answers} == {200}
    return requests // CLIENTS * CLIENTS / seconds, answers


def megabytes(port):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/metrics")
    return (
        float(re.search(r"^process_resident_memory_bytes (\S+)", connection.getresponse().read().decode(), re.M)[1])
        / 1e6
    )


def main(requests):
    import onnxruntime

    import farcast

    with tempfile.TemporaryDirectory() as folder:
        for config in (farcast.TCN(max_steps=20), farcast.Ridge()):
            model = farcast.Forecaster(96, config).fit(DATA)
            inputs, options = model.export(f"{folder}/m.onnx"), onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            session, window = onnxruntime.InferenceSession(f"{folder}/m.onnx", options), DATA[-inputs["history"][1] :]
            feeds = {
                "history": window.y.to_numpy(np.float32)[None],
                "time": TIME[-1:].to_numpy("M8[s]").astype(np.int64),
            }
            feeds = {name: feeds[name] for name in inputs}
            ways = (lambda: session.run(None, feeds), lambda: model.predict(window))
            edge, python = (1000 * np.median([timed(way)[0] for _ in range(200)]) for way in ways)
            print(f"{config.name}: {edge:.2f} ms in onnxruntime, {python:.1f} ms in Python", flush=True)

        model.save(f"{folder}/m.farcast")
        body = json.dumps({"history": DATA[-720:].astype({"ds": str}).to_dict("records")}).encode()
        with serving("uvicorn", "--app-dir", sys.path[0], "deployment:empty", "--no-access-log") as port:
            bare = load(port, body, 3200)[0]
        with serving("farcast", "serve", f"{folder}/m.farcast") as port:
            load(port, body, 640)
            before, (rate, answers) = megabytes(port), load(port, body, requests)
            print(f"server: {rate:.0f} requests a second, the empty route {bare:.0f}; {len(answers)} distinct answer")
            print(f"memory: {before:.0f} MB before {requests:,} requests, {megabytes(port):.0f} MB after")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20_000)
