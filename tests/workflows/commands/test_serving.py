"""Logged models under a real `mlflow models serve`. tests/recsys/serving has the cases that need no server."""

import json
import re
import tracemalloc
from importlib.metadata import packages_distributions, requires
from types import SimpleNamespace
from unittest.mock import patch

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
lazy from mlflow.models import Model
lazy from mlflow.pyfunc import PyFuncModel, scoring_server

from recsys import load_model, make_model
from tests.workflows.harness import Project, find_free_port, send_request, wait_until
lazy from workflows.tracking.served_model import Served, decode_and_invoke


def start_model_server(project, uri):
    port = find_free_port()
    server = project.spawn("mlflow", "models", "serve", "-m", uri, "--env-manager", "local", "--port", port)
    wait_until(lambda: send_request(port, "/ping")[0] == 200, server)
    return port


def get_predictions(port, *rows, **params):
    status, text = send_request(port, "/invocations", {"dataframe_records": rows, "params": params})
    assert status == 200, text
    return json.loads(text)["predictions"]


def assert_equals_python(rows, expected):
    actual = pd.DataFrame(rows)
    assert actual.pop("notes").sum() == expected.attrs["notes"]
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False)


def read_model_metadata(project):
    (path,) = project.directory.glob("mlruns/*/models/*/artifacts/MLmodel")
    return Model.load(path)


def test_server_rejects_invalid_requests_and_answers_valid_ones(trained_project):
    """One test, since each xdist worker would start its own server for a shared fixture."""
    model = load_model(trained_project / "model")
    with Project(trained_project.directory) as project:
        port = start_model_server(project, "models:/films/1")
        check_invalid_requests(port)
        check_lists_and_ratings(port, model)
        check_request_formats(port, model)
        check_signature(port, read_model_metadata(project).get_output_schema())


def check_invalid_requests(port):
    for body, expected_message in [
        ("{", "valid JSON"),
        ([7], "rows of named values"),
        ([], "at least one row"),
        ([{"item": "1"}], "every row must have a user"),
        ([{"user": ["1"]}], "must be a string"),
        ([{"user": "1", "item": "2"}, {"user": "1"}], "every row must have an item"),
        ([{"user": "a", "ratings": {"5": "four"}}], "'four'"),
        ([{"user": "a", "ratings": {"5": True}}], "scalar values"),
        ([{"user": "a", "ratings": {"5": 9}}], "must be on the model's scale"),
        ([{"user": "a", "attributes": {"height": 2}}], "attributes are: gender, age"),
        ({"top": 0}, "`top` must be"),
        ({"top": 5000}, "over the limit of 1,000"),
        ({"where": "genres=Cmedy"}, "Did you mean comedy"),
        ({"candidates": [["1"], ["2"]]}, "must be a scalar"),
        ([{"user": "1", "item": "2"}] * 100_001, "over the limit of 100,000"),
    ]:
        if isinstance(body, list):
            body = {"dataframe_records": body}
        elif isinstance(body, dict):
            body = {"dataframe_records": [{"user": "1"}], "params": body}
        status, text = send_request(port, "/invocations", body)
        assert status == 400
        assert expected_message in json.loads(text)["message"]


def check_lists_and_ratings(port, model):
    expected = model.recommend("1", 3, where={"genres": "Drama"}, exclude=["5"])
    lists = get_predictions(port, {"user": "1"}, top=3, where="genres=Drama", exclude=["5"])
    assert_equals_python(lists, expected)
    ratings = get_predictions(port, *({"user": "1", "item": row["item"]} for row in lists))
    assert [row["prediction"] for row in ratings] == pytest.approx(expected["prediction"].tolist())
    new_users = [
        {"user": "ann", "ratings": {"1": 5, "2": 1, "3": 4}},
        {"user": "bo", "attributes": {"age": 24, "gender": None}},
    ]
    rows = get_predictions(port, *new_users, top=1, explain=True)
    assert [(row["user"], row["personal"]) for row in rows] == [("ann", True), ("bo", False)]

    options = {"candidates": [*range(60), "absent"], "group_by": "genres", "diversity": 1, "request_time": 16 * 10**8}
    assert_equals_python(get_predictions(port, {"user": "1"}, **options), model.recommend("1", **options))
    assert get_predictions(port, {"user": "1"}, candidates=[]) == []
    rows = get_predictions(port, {"similar_to": "x"}, new_items={"x": {"genres": "Drama"}})
    new_items = pd.DataFrame({"item": ["x"], "genres": ["Drama"]})
    assert_equals_python(rows, model.get_similar_items("x", new_items=new_items))


def check_request_formats(port, model):
    pairs = pd.DataFrame({"user": ["NA", "007", "1"], "item": ["1", "null", "2"], "time": ["2020-05-01", None, None]})
    status, text = send_request(port, "/invocations", pairs.to_csv(index=False), "text/csv; charset=utf-8")
    assert status == 200, text
    assert_equals_python(json.loads(text)["predictions"], model.predict(pairs))
    for body in (
        {"dataframe_records": [{"user": 1, "unused": 0}]},
        {"dataframe_split": {"columns": ["user"], "data": [["1"]]}},
        {"inputs": [{"user": "1"}]},
        {"inputs": {"user": ["1"]}},
        {"inputs": {"user": "1"}},
        {"instances": [{"user": "1"}]},
    ):
        status, text = send_request(port, "/invocations", body)
        assert status == 200, text
        assert_equals_python(json.loads(text)["predictions"], model.recommend("1"))


def check_signature(port, outputs):
    requests = [{"user": "1"}, {"user": "1", "item": "2"}, {"similar_to": "2"}]
    responses = [get_predictions(port, row, explain="user" in row)[0] for row in requests]
    assert set.union(*map(set, responses)) == set(outputs.input_names())
    assert set.intersection(*map(set, responses)) == set(outputs.required_input_names())
    for name, value in (cell for response in responses for cell in response.items() if cell[0] != "notes"):
        assert type(value) is outputs.input_dict()[name].type.to_python()


@pytest.mark.parametrize("row_format", ["dataframe_records", "dataframe_split", "inputs", "instances"])
def test_decoding_takes_memory_in_proportion_to_the_body(trained_project, row_format):
    metadata = read_model_metadata(trained_project)
    model = PyFuncModel(metadata, SimpleNamespace(predict=lambda rows, params: [len(rows), len(params["exclude"])]))
    users, names = ["x" * 10_000, *["1"] * 2999], [f"key{index}" for index in range(3000)]
    rows = {
        "dataframe_split": {"columns": ["user", *names], "data": [[user] for user in users]},
        "inputs": {"user": users},
    }.get(row_format, [{"user": user, name: 1} for user, name in zip(users, names, strict=True)])
    body = json.dumps({row_format: rows, "params": {"exclude": users}}).encode()
    arguments = (scoring_server.invocations, body, "application/json", model, metadata.get_input_schema())
    assert json.loads(decode_and_invoke(*arguments).response)["predictions"] == [3000, 3000]
    tracemalloc.start()
    try:
        decode_and_invoke(*arguments)
        assert tracemalloc.get_traced_memory()[1] < 50 * len(body)
    finally:
        tracemalloc.stop()


def test_sweep_winner_is_served_without_its_source_file(swept_project, copy_project, demo):
    project = copy_project(swept_project)
    stdout = project.run("Train", "--sweep", "out").stdout
    (manifest,) = project.directory.glob("models/*/model.json")
    assert json.loads(manifest.read_text()).items() >= {"model": "toy.Shifted", "settings": {"shift": 0}}.items()
    (project / "toy.py").unlink()
    port = start_model_server(project, re.search(r"-m (models:\S+)", stdout)[1])
    assert get_predictions(port, {"user": "1", "item": "2"})[0]["prediction"] == pytest.approx(demo.mean)


def test_server_warms_up_fold_in_before_first_request(trained_project):
    model_class = type(load_model(trained_project / "model"))
    with patch.object(model_class, "for_users", autospec=True, side_effect=model_class.for_users) as for_users:
        Served().load_context(SimpleNamespace(artifacts={"model": trained_project / "model"}))
    assert for_users.called


def test_logged_requirements_cover_serving_imports(trained_project, project, demo):
    def collect_dependencies(lines, names):
        for requirement in map(Requirement, lines):
            name = canonicalize_name(requirement.name)
            if name not in names and (requirement.marker is None or requirement.marker.evaluate({"extra": ""})):
                names.add(name)
                collect_dependencies(requires(name) or [], names)
        return names

    (logged,) = trained_project.directory.glob("mlruns/*/models/*/artifacts/requirements.txt")
    covered = collect_dependencies(logged.read_text().split(), {"ghrs-recsys"})
    absent = [
        name
        for name, distributions in packages_distributions().items()
        if not covered & {*map(canonicalize_name, distributions)}
    ]
    assert "torch" in absent
    script = f"""
import sys
sys.modules.update(dict.fromkeys(set({absent}) - sys.modules.keys()))  # importing these now fails
import pandas as pd
from recsys import load_model
from recsys.serving.requests import handle_request
rows = pd.DataFrame([{{"user": "1"}}, {{"user": "a", "ratings": {{"1": 5}}, "attributes": {{"age": 30}}}}])
for directory in sys.argv[1:]:
    model = load_model(directory)
    print(len(handle_request(model, rows, {{"top": 2, "explain": True}})))
    print(len(handle_request(model, rows.assign(item="new"), {{}})))
"""
    make_model("ghrs", epochs=1, k=3, clustering="fuzzy", graph_features="clustering").fit(demo).save(project / "ghrs")
    make_model("hybrid", samples=4).fit(demo).save(project / "hybrid")
    directories = ["ghrs", "hybrid", trained_project / "model"]
    assert project.spawn("python", "-c", script, *directories).wait_for_exit().stdout.split() == ["4", "2"] * 3
