"""The server as a real process, over a loopback socket."""

import asyncio
import io
import os
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest
from samples import hourly, long, wave
from starlette.testclient import TestClient

import farcast
from farcast import FarcastError
from farcast.server import app as server
from farcast.server import workers

DATA = hourly(1, 304).assign(x=np.random.default_rng(0).random(304)).eval("y = y + 3 * x")
PAST, FUTURE = DATA[:300], DATA[300:].drop(columns="y")


def records(table):
    return table.assign(ds=table.ds.astype(str)).to_dict("records")


@contextmanager
def serving(path, **environment):
    command = [sys.executable, "-m", "farcast", "serve", path, "--port", "0", "--max-body", "100000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as child:
        try:
            address = next(found[0] for line in child.stderr if (found := re.search(r"http://\S+", line)))
            assert address.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                yield client
        finally:
            child.terminate()


@pytest.fixture(scope="module")
def model():
    return farcast.Forecaster(4, "ridge").fit(PAST, known="x")


@pytest.fixture(scope="module")
def path(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("served") / "m.farcast")
    return path


@pytest.fixture(scope="module")
def client(path):
    with serving(path) as client:
        yield client


def test_json_and_csv_give_the_forecast_table(client, model):
    expected = model.predict(future=FUTURE, level=90)
    as_json = client.post("/forecast", json={"history": records(PAST), "future": records(FUTURE), "level": [90]})
    text = pd.concat([PAST, FUTURE]).to_csv(index=False)
    as_csv = client.post("/forecast?level=90", content=text, headers={"accept": "text/csv"})
    for table in (pd.DataFrame(as_json.json()), pd.read_csv(io.StringIO(as_csv.text))):
        assert list(table) == list(expected)
        np.testing.assert_allclose(table.hi_90, expected.hi_90)


def test_the_newest_rows_are_enough_unless_they_leave_a_long_hole(client, model):
    new, future = DATA[300:302], DATA[302:].drop(columns="y")
    reply = client.post("/forecast", json={"history": records(new), "future": records(future), "horizon": 2})
    np.testing.assert_allclose(
        pd.DataFrame(reply.json()).forecast, model.predict(DATA[:302], future=future, horizon=2).forecast
    )
    late = DATA[300:].assign(ds=DATA.ds + pd.Timedelta(days=3))
    reply = client.post("/forecast", json={"history": records(late)})
    assert (reply.status_code, "long hole" in reply.json()["detail"]) == (422, True)


def test_what_was_assumed_is_in_a_header(client):
    reply = client.post("/forecast", content=pd.concat([PAST, FUTURE]).to_csv(index=False))
    assert "last 4 blank steps as future rows" in reply.headers["farcast-notes"]


def test_a_request_is_decoded_by_its_own_charset(file, tmp_path):
    text = hourly(1, 60).assign(unique_id="Größe").to_csv(index=False)
    farcast.Forecaster(1, "seasonal-naive").fit(file(text.encode("cp1252")), encoding="cp1252").save(tmp_path / "m")
    client = TestClient(server.create_app(tmp_path / "m"), "http://localhost")
    replies = [client.post("/forecast", json={"history": text}), client.post("/forecast", content=text.encode())]
    for charset in ("utf-8", "cp850", "utf-16"):
        headers = {"content-type": f"text/csv; charset={charset}"}
        replies.append(client.post("/forecast", content=text.encode(charset), headers=headers))
    assert [reply.json()[0]["unique_id"] for reply in replies] == ["Größe"] * 5
    assert client.post("/forecast", content=text, headers={"content-type": "text/csv; charset=x"}).status_code == 422


def test_a_small_body_cannot_ask_for_much_work(tmp_path):
    farcast.Forecaster(5000, "seasonal-naive").fit(hourly(2, 60)).save(tmp_path / "m")
    client = TestClient(server.create_app(tmp_path / "m"), "http://localhost")
    far_apart = "".join(f"n{n},{year}-01-01,1\n" for n in range(9) for year in (2000, 2030))
    many = "".join(f"n{n},2024-01-01,1\n" for n in range(100))
    for text, cause in ((far_apart, "the limit is 100,"), (many, "may hold 80 series")):
        assert cause in client.post("/forecast", content="unique_id,ds,y\n" + text).json()["detail"]


def test_years_of_history_that_a_series_lacks_do_not_count_toward_the_limit(tmp_path):
    data = long({number: wave(61, number) for number in range(20)}, "min")
    farcast.Forecaster(3, "zero-shot").fit(data[data.ds < data.ds.max()]).save(tmp_path / "m")
    client = TestClient(server.create_app(tmp_path / "m"), "http://localhost")
    assert client.post("/forecast", content=data[data.ds == data.ds.max()].to_csv(index=False)).status_code == 200


def test_no_forecast_runs_on_the_event_loop_and_no_failed_load_stops_it(model, tmp_path, monkeypatch):
    def answer(*given):
        with pytest.raises(RuntimeError, match="no running event loop"):
            asyncio.get_running_loop()
        return real(*given)

    model.save(tmp_path / "m")
    client, real = TestClient(server.create_app(tmp_path / "m"), "http://localhost"), workers.answer
    monkeypatch.setattr(workers, "answer", answer)
    monkeypatch.setattr(server, "load", lambda path: 1 / 0)
    model.save(tmp_path / "m")
    assert client.post("/forecast", json={"history": records(PAST), "future": records(FUTURE)}).status_code == 200
    assert "earlier model is still serving" in client.get("/health").json()["problem"]


def test_further_processes_give_the_same_answers_and_their_death_loses_no_request(model, tmp_path):
    body = {"history": records(PAST), "future": records(FUTURE)}
    model.save(path := tmp_path / "busy.farcast")

    def answers(body=body):
        with ThreadPoolExecutor(8) as pool:
            return {(r.status_code, r.text) for r in pool.map(lambda _: client.post("/forecast", json=body), range(40))}

    with serving(path, FARCAST_THREADS="2") as client:
        own = next(child for child in psutil.Process().children() if str(path) in child.cmdline())
        first, deadline = client.post("/forecast", json=body), time.time() + 60
        assert not own.children()
        working, used = None, []
        while len(used) < 12 or used[-1] == used[-3]:  # until a worker has had time to start, and is at work
            assert answers() == {(200, first.text)} and time.time() < deadline
            working = next((child for child in own.children() if "spawn_main" in " ".join(child.cmdline())), None)
            used.append(working and working.cpu_times().user)
        assert {status for status, _ in answers({"history": records(PAST)})} == {422}
        assert sum("spawn_main" in " ".join(child.cmdline()) for child in own.children()) == 2
        working.kill()
        assert answers() == {(200, first.text)}


def test_a_busy_port_is_a_mistake_and_not_drift(client, path):
    with pytest.raises(FarcastError, match="another --port"):
        server.serve(path, "127.0.0.1", client.base_url.port)


def test_the_other_routes(client):
    assert client.get("/health").json()["status"] == "ok"
    assert client.get("/model").json().items() >= {"horizon": 4, "known": ["x"], "frequency": "hourly"}.items()
    assert "text/csv" in client.get("/openapi.json").json()["paths"]["/forecast"]["post"]["requestBody"]["content"]
    client.post("/forecast", json=[])
    assert 'farcast_requests_total{status="422"}' in client.get("/metrics").text
    assert client.get("/model", headers={"host": "elsewhere.example"}).status_code == 403


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"history": records(PAST)}, "Future values of x are missing"),
        ({"history": records(PAST.assign(y="many"))}, "not a number"),
        ({"history": [{"ds": [1]}]}, "plain values"),
        ({"history": 7}, "list of records"),
        ({"history": records(PAST), "level": [150]}, "percentage"),
        ({"path": "x"}, "not 'path'"),
    ],
)
def test_bad_input_gets_its_cause(client, body, cause):
    reply = client.post("/forecast", json=body)
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]


def test_a_path_is_not_opened_and_broken_json_is_no_crash(client, path):
    pd.concat([PAST, FUTURE]).to_csv(path.with_name("data.csv"), index=False)
    assert client.post("/forecast", json={"history": str(path.with_name("data.csv"))}).status_code == 422
    assert client.post("/forecast", content='{"history": [').status_code == 422


def test_an_oversized_body_is_refused_before_it_is_sent(client):
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=10) as connection:
        connection.sendall(b"POST /forecast HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900000000\r\n\r\n")
        assert b" 413 " in connection.recv(100)
    assert client.post("/forecast", content=(b"1" * 1000 for _ in range(120))).status_code == 413


def test_concurrent_clients_get_serial_answers_across_a_swap_and_a_bad_file(client, model, path):
    other = farcast.Forecaster(4, "seasonal-naive").fit(PAST, known="x")
    histories = [PAST.assign(y=PAST.y * 2**power) for power in range(32)]
    bodies = [{"history": records(history), "future": records(FUTURE)} for history in histories]
    old, new = ([one.predict(history, future=FUTURE).forecast for history in histories] for one in (model, other))

    def ask(number):
        if number == 48:
            other.save(path)
        found = [row["forecast"] for row in client.post("/forecast", json=bodies[number % 32]).json()]
        if np.allclose(found, old[number % 32]):
            return "old"
        return "new" if np.allclose(found, new[number % 32]) else "wrong"

    with ThreadPoolExecutor(32) as pool:
        assert set(pool.map(ask, range(96))) == {"old", "new"}
    path.write_bytes(b"not a model")
    assert ask(0) == "new"
    assert "earlier model is still serving" in client.get("/health").json()["problem"]
    model.save(path)
    assert ask(0) == "old"


def test_beyond_loopback_needs_a_token_and_a_token_is_enforced(path, monkeypatch):
    monkeypatch.delenv("FARCAST_TOKEN", raising=False)
    monkeypatch.setattr(server.uvicorn, "run", lambda *given, **named: pytest.fail("it would have listened"))
    with pytest.raises(FarcastError, match="FARCAST_TOKEN"):
        server.serve(path, "0.0.0.0", 0)
    with serving(path, FARCAST_TOKEN="sesame") as client:
        for token, status in (("guess", 401), ("sesame", 200)):
            assert client.get("/model", headers={"authorization": f"Bearer {token}"}).status_code == status
        assert (client.get("/metrics").status_code, client.get("/health").status_code) == (401, 200)


def test_quantiles_and_the_mean_in_the_body_or_the_query(client, model):
    expected = model.predict(future=FUTURE, quantiles=[0.25, 0.99], point="mean").iloc[:, 2:]
    body = {"history": records(PAST), "future": records(FUTURE)}
    for answer in (
        client.post("/forecast", json=body | {"quantiles": [0.99, 0.25], "point": "mean"}),
        client.post("/forecast?quantile=0.25&quantile=0.99&point=mean", json=body),
    ):
        pd.testing.assert_frame_equal(pd.DataFrame(answer.json()).iloc[:, 2:], expected)
    for wrong in ({"quantiles": [2]}, {"quantiles": {"a": 1}}, {"quantiles": [[0.5]]}, {"point": ["mean"]}):
        assert client.post("/forecast", json=body | wrong).status_code == 422


@pytest.mark.parametrize("asked", [{"total_over": "day", "gap": 2}, {"peak_over": 6}, {"paths": 3, "seed": 4}])
def test_totals_spans_and_paths(asked, tmp_path):
    data = hourly(2, 300)
    model = farcast.Forecaster(12, "theta", by="total").fit(data)
    model.save(tmp_path / "m.farcast")
    with TestClient(server.create_app(tmp_path / "m.farcast"), "http://localhost") as client:
        in_body = client.post("/forecast", json={"history": records(data)} | asked).json()
        in_query = client.post("/forecast", params=asked, content=data.to_csv(index=False)).json()
        assert client.post("/forecast", json={"history": records(data), "paths": 100_000}).status_code == 422
    for found in (in_body, in_query):
        np.testing.assert_allclose(pd.DataFrame(found).iloc[:, 2:], model.predict(**asked).iloc[:, 2:])
