import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from recsys import load_model
from recsys.persistence.migrations import migrate_arrays
from recsys.persistence.model_directory import FORMAT_VERSION, read_model

FORMAT_1_GHRS = Path(__file__).parents[2] / "released/format-1/models/ghrs"
NEW_RATINGS = pd.DataFrame({"user": "new", "item": [str(item) for item in range(1, 31)], "rating": 4})


def test_format_1_ghrs_takes_graph_values_from_diagnostics():
    model = load_model(FORMAT_1_GHRS)
    values = model.diagnostics.values
    assert (model.alpha, model.edge_count) == (values["alpha"], values["edges"])
    assert model.graph_item_count == len(model.data.items)


def test_format_1_subclass_of_ghrs_loads_and_folds_in(tmp_path, monkeypatch):
    (tmp_path / "ghrs_subclass.py").write_text("from recsys import GHRS\nclass Custom(GHRS): pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    manifest_path = shutil.copytree(FORMAT_1_GHRS, tmp_path / "model") / "model.json"
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"model": "ghrs_subclass.Custom"}))
    actual, expected = load_model(manifest_path.parent), load_model(FORMAT_1_GHRS)
    assert type(actual).__name__ == "Custom"
    pd.testing.assert_frame_equal(
        actual.recommend(new_ratings=NEW_RATINGS), expected.recommend(new_ratings=NEW_RATINGS)
    )


def test_migrated_model_saves_in_current_format_and_needs_no_diagnostics(tmp_path):
    model = load_model(FORMAT_1_GHRS)
    expected = model.recommend(new_ratings=NEW_RATINGS)
    model.diagnostics.values.clear()
    model.save(tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["format_version"] == FORMAT_VERSION == 2
    pd.testing.assert_frame_equal(load_model(tmp_path).recommend(new_ratings=NEW_RATINGS), expected)


@pytest.mark.parametrize("model_name", ["fcnhsmra", "my_package.Custom"])
def test_other_models_are_unchanged(model_name):
    saved = read_model(FORMAT_1_GHRS.with_name("fcnhsmra"))
    arrays = migrate_arrays(1, model_name, {"diagnostics": saved.diagnostics}, saved.learned_arrays)
    assert arrays.keys() == saved.learned_arrays.keys()


@pytest.mark.parametrize("name", ["ghrs", "fcnhsmra", "hybrid"])
def test_format_1_ranking_survives_saving_in_the_current_format(name, tmp_path):
    directory = FORMAT_1_GHRS.with_name(name)
    load_model(directory).save(tmp_path)
    expected = pd.read_csv(directory / "answers.csv", dtype={"user": str, "item": str}).head(9)  # the known users
    actual = load_model(tmp_path).recommend(expected["user"].unique(), top=3)
    pd.testing.assert_frame_equal(actual[list(expected)], expected, check_dtype=False, rtol=1e-4)
