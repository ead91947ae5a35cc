"""A server in a process of its own, and a load on it from loopback."""

import http.client
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
from measure import timed

CLIENTS = 32


@contextmanager
def serving(python, *command):
    """Gives its port, and a call for the megabytes that it and its workers hold."""
    with psutil.Popen([python, "-m", *map(str, command), "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(next(found[1] for line in server.stderr if (found := re.search(r"127.0.0.1:(\d+)", line))))
            yield port, lambda: sum(one.memory_info().rss for one in (server, *server.children())) / 1e6
        finally:
            server.terminate()


def load(port, body, requests):
    """Requests a second. Every answer must be the same."""

    def client(_):
        connection, answers = http.client.HTTPConnection("127.0.0.1", port, timeout=60), set()
        for _ in range(requests // CLIENTS):
            connection.request("POST", "/forecast", body, {"content-type": "application/json"})
            reply = connection.getresponse()
            answers.add((reply.status, reply.read()))
        return answers

    with ThreadPoolExecutor(CLIENTS) as pool:
        seconds, answers = timed(lambda: set().union(*pool.map(client, range(CLIENTS))))
    assert [status for status, _ in answers] == [200]
    return requests // CLIENTS * CLIENTS / seconds
