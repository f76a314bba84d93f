"""Top-10 lists from the hybrid on ML-1M, in Python, as a command and from a server."""

import heapq
import json
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil
lazy import surprise

from benchmarks import inputs
from benchmarks.measure import measure_seconds, print_table, run_command, run_in_subprocess
from benchmarks.serving import send_request, start_server
from recsys import load_model

NEW_RATINGS = {str(item): 1 + item % 5 for item in range(1, 31)}
SURPRISE_USER_COUNT = 300


def measure_python_api(directory: Path) -> list[float]:
    model, new_ratings = (
        load_model(directory),
        pd.DataFrame({"item": list(NEW_RATINGS), "rating": list(NEW_RATINGS.values())}),
    )
    calls = (model.recommend, lambda: model.recommend("1"), lambda: model.recommend(new_ratings=new_ratings))
    model.recommend("1")
    return [measure_seconds(call, 2)[0] for call in calls]


def measure_surprise_loop() -> float:
    """Time `test` on the unrated items of a systematic sample of users, and extrapolate to all users."""
    data = inputs.load_data("ml-1m")
    frame = pd.DataFrame({"user": data.pairs.users, "item": data.pairs.items, "rating": data.ratings})
    train = surprise.Dataset.load_from_df(frame, surprise.Reader()).build_full_trainset()
    peer, users = surprise.SVD().fit(train), train.all_users()[:: train.n_users // SURPRISE_USER_COUNT]

    def recommend_top_ten(user: int) -> list:
        unrated = set(train.all_items()) - {item for item, _ in train.ur[user]}
        pairs = [(train.to_raw_uid(user), train.to_raw_iid(item), 0) for item in unrated]
        return heapq.nlargest(10, peer.test(pairs), key=lambda prediction: prediction.est)

    return measure_seconds(lambda: [recommend_top_ten(user) for user in users])[0] * train.n_users / len(users)


def measure_request(port: int, records: list[dict]) -> float:
    body = json.dumps({"dataframe_records": records}).encode()
    send_request(port, body)
    return measure_seconds(lambda: send_request(port, body), 2)[0]


def iterate_rows(directory: str) -> Iterator[list]:
    run_command(directory, "Train", "--dataset", "ml-1m", "--out", "model")
    model_uri = re.findall(r"serve -m (\S+)", (Path(directory) / "output.txt").read_text())[0]
    seconds, megabytes = run_in_subprocess(measure_python_api, Path(directory) / "model")
    yield ["Python", *seconds, megabytes]

    pd.Series(NEW_RATINGS, name="rating").rename_axis("item").to_csv(Path(directory) / "new.csv")
    option_sets = (("--out", "lists"), ("--user", "1"), ("--new-ratings", "new.csv"))
    usages = [run_command(directory, "Recommend", "--model-dir", "model", *arguments) for arguments in option_sets]
    yield ["Recommend command", *(usage.seconds for usage in usages), max(usage.megabytes for usage in usages)]

    with start_server(directory, model_uri) as (port, process_id):
        all_users = [{"user": str(user)} for user in range(1, 6041)]
        seconds = [
            measure_request(port, records)
            for records in (all_users, all_users[:1], [{"user": "x", "ratings": NEW_RATINGS}])
        ]
        children = psutil.Process(process_id).children(recursive=True)
        yield ["Server", *seconds, max(child.memory_info().rss for child in children) // 2**20]

    seconds, megabytes = run_in_subprocess(measure_surprise_loop)
    yield ["Surprise's SVD, its usual loop", seconds, seconds / 6040, "", megabytes]


def run_suite() -> None:
    with TemporaryDirectory() as directory:
        print_table(
            "Top 10 on ML-1M, seconds",
            ["Interface", "All users", "One user", "New user", "Peak MB"],
            iterate_rows(directory),
        )
        size = sum(path.stat().st_size for path in (Path(directory) / "model").iterdir())
        print(f"\nThe saved model takes {size / 1e6:.0f} MB.")
