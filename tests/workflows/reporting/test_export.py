"""Ids with control characters in result files."""

import csv
import re
from io import BytesIO

import pandas as pd
lazy import networkx as nx

from tests.builders import make_random_ratings
from workflows.reporting.export import escape_xml_ids, write_csv

IDS = [*(f"a{chr(code)}b" for code in (*range(32), 0x7F, 0x85, 0x2028, 0xFFFF)), "a\r\nb", r"a\u0001b", r"a\b"]


def test_csv_reads_back_the_same_ids(tmp_path):
    frame = pd.DataFrame({"user": IDS, "rank": 1})
    write_csv(tmp_path / "out.csv", [frame, frame])
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        assert [row["user"] for row in csv.DictReader(file)] == IDS * 2
    assert pd.read_csv(tmp_path / "out.csv")["user"].tolist() == IDS * 2


def test_graphml_ids_are_escaped_reversibly():
    nx.write_graphml(nx.path_graph(escape_xml_ids(IDS)), file := BytesIO())
    nodes = list(nx.parse_graphml(file.getvalue()))
    assert [re.sub(r"\\u([0-9a-f]{4})", lambda match: chr(int(match[1], 16)), node) for node in nodes] == IDS
    assert {"a\rb", "a\tb", r"a\b", r"a\u0001b"} <= set(nodes)


def test_evaluation_files_keep_ids_with_control_characters(project):
    ratings = make_random_ratings(0).replace({"u001": "a\rb", "u002": "a\x01b", "i001": "x\ry"})
    ratings.to_csv(project / "ratings.csv", index=False)
    options = ("--folds", 2, "--epochs", 1, "--k", 2, "--graphml", "--out", "out")
    project.run("EvaluateGHRS", "--dataset", "ratings.csv", *options)
    user_ids = set(ratings["user"])
    for name in ("predictions.csv", "users.csv"):
        assert set(project.read_csv(f"out/{name}")["user"]) == user_ids
    lists = project.read_csv("out/recommendations.csv")
    assert {"a\rb", "a\x01b"} <= set(lists["user"]) <= user_ids
    assert "x\ry" in set(lists["item"])
    assert set(nx.read_graphml(project / "out/graph-fold1.graphml")) == user_ids - {"a\x01b"} | {r"a\u0001b"}
