"""`mlflow models serve` on ML-100K: start-up, latency and throughput on loopback, with each answer checked.

`python -m benchmarks.serving --dataset demo --models hybrid` measures other data or models.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measure import BIN_DIRECTORY, ENVIRONMENT, measure_seconds, print_table, run_command
from recsys import Recommender, load_model

MODELS = ("hybrid", "two-stage")
USER_COUNT = 100
NEW_RATING_COUNT = 20
KNOWN_USER_RATE, KNOWN_USER_SECONDS = 50, 10
NEW_USER_RATE, NEW_USER_SECONDS = 20, 5
CLIENT_COUNT, THROUGHPUT_SECONDS = 8, 3
TIMEOUT_SECONDS = 300
HEADER = ["Model", "Ready s", "Python ms", "p50 ms", "p99 ms", "New user p50 ms", "New user p99 ms", "Requests/s"]


class Case(NamedTuple):
    body: bytes
    expected: pd.DataFrame


@contextmanager
def start_server(directory: str, model_uri: str) -> Iterator[tuple[int, int]]:
    """Yield the port and the process id of a server that accepts connections."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [
        str(BIN_DIRECTORY / "mlflow"),
        "models",
        "serve",
        "-m",
        model_uri,
        "--env-manager=local",
        f"--port={port}",
    ]
    log_path = Path(directory) / "server.txt"
    with log_path.open("w") as log:
        process = subprocess.Popen(command, cwd=directory, env=ENVIRONMENT, stdout=log, stderr=log, process_group=0)
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not is_ready(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The server of {model_uri} did not start:\n{log_path.read_text()[-2000:]}")
            time.sleep(0.05)
        yield port, process.pid
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def is_ready(port: int) -> bool:
    with suppress(ConnectionError), closing(HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request("GET", "/ping")
        return connection.getresponse().status == 200
    return False


def send_request(port: int, body: bytes) -> bytes:
    with closing(HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
        return connection.getresponse().read()


def create_cases(model: Recommender) -> tuple[list[Case], list[Case]]:
    """Return requests for known users, and for new users who have some of their ratings."""
    data, known_cases, new_cases = model.data, [], []

    def create_case(row: dict[str, Any], **tables: Any) -> Case:
        return Case(json.dumps({"dataframe_records": [row]}).encode(), model.recommend(row["user"], **tables))

    for user in np.random.default_rng(0).permutation(np.flatnonzero(data.user_counts))[:USER_COUNT]:
        rows = data.get_user_rows(user)
        items, values = data.items.id_array[data.pairs.items[rows]][:NEW_RATING_COUNT], data.ratings[rows].tolist()
        ratings = dict(zip(items, values, strict=False))
        table = pd.DataFrame(ratings.items(), columns=["item", "rating"])
        known_cases.append(create_case({"user": data.users.ids[user]}))
        new_cases.append(create_case({"user": "visitor", "ratings": ratings}, new_ratings=table))
    return known_cases, new_cases


def check_responses(cases: list[Case], responses: Sequence[bytes]) -> None:
    for case, response in zip(cycle(cases), responses):
        rows = json.loads(response).get("predictions", [])
        if [row["item"] for row in rows] != case.expected["item"].tolist():
            raise RuntimeError(f"The response to {case.body!r} differs from Python's: {response[:500]!r}")
        np.testing.assert_allclose([row["score"] for row in rows], case.expected["score"], rtol=1e-6)


def measure_latencies(port: int, cases: list[Case], rate: int, seconds: int) -> list[float]:
    """Return p50 and p99 in ms, from each request's scheduled time, so that a stalled server cannot lower the load."""

    def send_at(index: int) -> tuple[float, bytes]:
        scheduled_time = start_time + index / rate
        time.sleep(max(0, scheduled_time - time.perf_counter()))
        response = send_request(port, cases[index % len(cases)].body)
        return time.perf_counter() - scheduled_time, response

    start_time = time.perf_counter() + 0.1
    with ThreadPoolExecutor(32) as pool:
        latencies, responses = zip(*pool.map(send_at, range(rate * seconds)), strict=True)
    check_responses(cases, responses)
    return (1000 * np.percentile(latencies, [50, 99])).tolist()


def measure_throughput(port: int, cases: list[Case]) -> float:
    """Return the requests per second of clients that each send the next request when they have the last response."""

    def run_client(client_cases: list[Case]) -> list[bytes]:
        responses, pending = [], cycle(client_cases)
        while time.perf_counter() < start_time + THROUGHPUT_SECONDS:
            responses.append(send_request(port, next(pending).body))
        return responses

    case_lists = [cases[client::CLIENT_COUNT] for client in range(min(CLIENT_COUNT, len(cases)))]
    start_time = time.perf_counter()
    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        response_lists = list(pool.map(run_client, case_lists))
    seconds = time.perf_counter() - start_time
    for client_cases, responses in zip(case_lists, response_lists, strict=True):
        check_responses(client_cases, responses)
    return sum(map(len, response_lists)) / seconds


def measure_row(dataset: str, model_name: str) -> list:
    with TemporaryDirectory() as directory:
        options = ("--dataset", dataset, "--model", model_name, "--out", "model", "--registered-name", "benchmark")
        run_command(directory, "Train", *options)
        start_time = time.perf_counter()
        with start_server(directory, "models:/benchmark/1") as (port, _):
            ready_seconds = time.perf_counter() - start_time
            model = load_model(Path(directory) / "model")
            known_cases, new_cases = create_cases(model)
            users = cycle(model.data.users.ids)
            return [
                model_name,
                ready_seconds,
                1000 * measure_seconds(lambda: model.recommend(next(users)))[0],
                *measure_latencies(port, known_cases, KNOWN_USER_RATE, KNOWN_USER_SECONDS),
                *measure_latencies(port, new_cases, NEW_USER_RATE, NEW_USER_SECONDS),
                measure_throughput(port, known_cases),
            ]


def run_suite(dataset: str = "ml-100k", models: Sequence[str] = MODELS) -> None:
    print_table(f"Serving top-10 lists on {dataset}", HEADER, (measure_row(dataset, name) for name in models))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving")
    parser.add_argument("--dataset", default="ml-100k", help="a data set's name, or an absolute path")
    parser.add_argument("--models", nargs="+", default=MODELS)
    run_suite(**vars(parser.parse_args()))
