"""Recommend gives the answers of the Python API."""

import shutil

import pandas as pd
import pytest

from recsys import load_dataset, load_model, make_model
from tests.builders import as_frame
from workflows.commands.recommend import format_cell


def test_small_score_is_not_formatted_as_zero():
    assert list(map(format_cell, [0.00012, 0.0, 0.25, 3])) == ["1.2e-04", "0.000", "0.250", 3]


class TestRecommend:
    @pytest.fixture
    def recommend(self, project, trained_project):
        shutil.copytree(trained_project / "model", project / "model")

        def run(*arguments):
            stdout = project.run("Recommend", "--model-dir", "model", "--out", "out", *arguments).stdout
            assert not (project / "recsys-cache").exists()
            return project.read_csv("out/recommendations.csv"), stdout

        return run

    def test_default_is_all_users(self, recommend, demo):
        lists, _ = recommend("--top", 3)
        assert list(lists)[:4] == ["user", "rank", "item", "score"]
        assert lists["rank"].tolist() == [1, 2, 3] * int((demo.user_counts < len(demo.items)).sum())
        assert lists.merge(as_frame(demo), on=["user", "item"]).empty

    def test_filter_and_reasons_for_one_user(self, recommend, trained_project):
        lists, stdout = recommend("--user", 7, "--where", "genres=Comedy", "--explain")
        expected = load_model(trained_project / "model").recommend("7", where={"genres": "Comedy"})
        assert lists["item"].tolist() == expected["item"].tolist()
        assert lists["title"][0] in stdout
        assert lists["reason"][0] in stdout

    def test_new_user_with_ratings(self, recommend, project):
        (project / "mine.csv").write_text("item,rating\n1,5\n2,1\n3,4\n4,2\n")
        lists, _ = recommend("--new-ratings", "mine.csv", "--user", "=me")
        assert lists["user"].tolist() == ["'=me"] * 10
        assert lists["personal"].all()
        assert set(lists["item"]).isdisjoint("1234")

    def test_several_users(self, recommend):
        assert recommend("--user", "7, 8", "--top", 1)[0]["user"].tolist() == ["7", "8"]
        lists, stdout = recommend("--user", '"Lee, 8",7,unknown', "--top", 1)
        assert lists["user"].tolist() == ["Lee, 8", "7", "unknown"]
        assert lists["personal"].tolist() == [False, True, False]
        assert "Not personal for 2 users" in stdout

    def test_unknown_user_gets_note(self, recommend):
        lists, stdout = recommend("--user", "nobody")
        assert len(lists) == 10
        assert "Not personal for user 'nobody'" in stdout

    @pytest.mark.usefixtures("recommend")
    def test_damaged_model_directory_reports_error(self, project):
        (arrays,) = project.directory.glob("model/arrays-*")
        arrays.write_bytes(arrays.read_bytes()[:1000])
        assert "is damaged" in project.run_expecting_error("Recommend", "--model-dir", "model")


class TestShopQueries:
    @pytest.fixture
    def model(self, project):
        model = make_model("item-knn").fit(load_dataset("demo-events"))
        model.save(project / "model")
        return model

    def assert_output_equals(self, project, arguments, expected, file_name="recommendations.csv"):
        stdout = project.run("Recommend", "--model-dir", "model", "--out", "out", *arguments).stdout
        actual = project.read_csv(f"out/{file_name}").astype(expected.dtypes)
        pd.testing.assert_frame_equal(actual, expected, atol=1e-5)
        return stdout

    def test_list_options(self, project, model):
        unfiltered = model.recommend([7, 8], 2, where="price<30;category!=toys")
        unfiltered[["user", "item"]].to_csv(project / "pairs.csv", index=False)
        options = {
            "where": "price<30;category!=toys",
            "group_by": "title",
            "diversity": 0.5,
            "request_time": "2020-07-01",
        }
        expected = model.recommend([7, 8], exclude_pairs=unfiltered, **options)
        assert len(expected) == 20
        assert expected.merge(unfiltered, on=["user", "item"]).empty
        flags = [part for name, value in options.items() for part in (f"--{name.replace('_', '-')}", value)]
        self.assert_output_equals(project, ["--user", "7,8", "--exclude-pairs", "pairs.csv", *flags], expected)

    @pytest.mark.parametrize("candidates", ["3,4,5,absent", "ids.txt"])
    def test_candidates(self, project, model, candidates):
        (project / "ids.txt").write_text("3\n4\n5\nabsent\n")
        expected = model.recommend(7, candidates=[3, 4, 5])
        stdout = self.assert_output_equals(project, ["--user", 7, "--candidates", candidates], expected)
        assert "1 unknown item in --candidates" in stdout

    def test_similar_items(self, project, model):
        (project / "new.csv").write_text('item,category\n"kite, red",toys\n')
        expected = model.get_similar_items([3, "kite, red"], 4, where="price<30", new_items=project / "new.csv")
        arguments = [
            "--similar-to",
            '3,"kite, red",absent',
            "--top",
            4,
            "--where",
            "price<30",
            "--new-items",
            "new.csv",
        ]
        stdout = self.assert_output_equals(project, arguments, expected, "similar_items.csv")
        assert "No list for 1 unknown item" in stdout

    def test_reader_options(self, project, model):
        (project / "log.csv").write_text("a;b;c;d\nann;3;cart;01/02/2021\nann;9;view;02/02/2021\n")
        events = {"user": "ann", "item": [3, 9], "event": ["cart", "view"], "time": ["2021-02-01", "2021-02-02"]}
        flags = "--user-column a --item-column b --event-column c --time-column d --date-format day-first"
        expected = model.recommend(new_ratings=pd.DataFrame(events))
        self.assert_output_equals(project, ["--new-ratings", "log.csv", *flags.split()], expected)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("", "--model-dir"),
        ("--model-dir absent", "holds no model.json"),
        ("--model-dir model --similar-to 1 --user 1", "--user applies to users' lists"),
        ("--model-dir model --candidates absent.csv", "absent.csv"),
        ("--model-dir model --request-time soon", "--request-time must be"),
    ],
)
def test_invalid_option_reports_error(project, trained_project, arguments, expected_message):
    shutil.copytree(trained_project / "model", project / "model")
    assert expected_message in project.run_expecting_error("Recommend", *arguments.split())
