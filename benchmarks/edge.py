"""One forecast in onnxruntime, beside the same one in Python.

python benchmarks/edge.py
"""

import tempfile

import numpy as np
import onnxruntime
from inputs import demand
from measure import timed

import farcast

if __name__ == "__main__":
    data, options = demand(1, 6000, covariates=0).drop(columns="unique_id"), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        for config in (farcast.TCN(max_steps=20), farcast.Ridge()):
            model = farcast.Forecaster(96, config).fit(data)
            inputs = model.export(f"{folder}/m.onnx")
            session, window = onnxruntime.InferenceSession(f"{folder}/m.onnx", options), data[-inputs["history"][1] :]
            feeds = {
                "history": window.y.to_numpy(np.float32)[None],
                "time": window.ds[-1:].to_numpy("M8[s]").astype(np.int64),
            }
            feeds = {name: feeds[name] for name in inputs}
            ways = (lambda: session.run(None, feeds), lambda: model.predict(window))
            edge, python = (1000 * np.median([timed(way)[0] for _ in range(200)]) for way in ways)
            print(f"{config.name}: {edge:.2f} ms in onnxruntime, {python:.1f} ms in Python", flush=True)
