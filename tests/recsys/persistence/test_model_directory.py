import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recsys import UserError, load_dataset, load_model, make_model
from recsys.persistence import model_directory
from tests.builders import make_random_ratings

RELEASED = sorted(Path(__file__).parents[2].glob("released/*/models/*/"))


@pytest.fixture
def saved_directory(demo, tmp_path):
    make_model("bias").fit(demo).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("saved", RELEASED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_released_model_gives_the_stored_lists(saved):
    expected = pd.read_csv(saved / "answers.csv", dtype={"user": str, "item": str})
    new_ratings = pd.DataFrame({"user": "new", "item": ["1", "2", "3"], "rating": [5, 2, 4]})
    actual = load_model(saved).recommend(expected.user.unique(), top=3, new_ratings=new_ratings)
    pd.testing.assert_frame_equal(actual[list(expected)], expected, check_dtype=False, rtol=1e-4)


def test_each_model_family_has_a_released_fixture():
    assert {"ghrs", "fcnhsmra", "hybrid", "bias"} <= {path.name for path in RELEASED}


def test_nothing_is_pickled(saved_directory):
    with np.load(next(saved_directory.glob("*.npz")), allow_pickle=False) as bundle:
        assert all(bundle[name].dtype != object for name in bundle.files)


def test_failed_save_keeps_the_old_model_and_the_next_save_cleans_up(saved_directory, demo, monkeypatch):
    def raise_disk_full(*_):
        raise OSError("No space left on device")

    replacement = make_model("item-mean").fit(demo)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(model_directory, "write_text", raise_disk_full)
        replacement.save(saved_directory)
    assert type(load_model(saved_directory)).__name__ == "Bias"
    replacement.save(saved_directory)
    assert type(load_model(saved_directory)).__name__ == "ItemMean"
    assert len(list(saved_directory.glob("*.npz*"))) == 1


def flip_byte(saved_directory):
    path = next(saved_directory.glob("*.npz"))
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 255
    path.write_bytes(content)


def change_array_header(directory):
    path = next(directory.glob("*.npz"))
    path.write_bytes(path.read_bytes().replace(b"'<f8'", b"'<f4'", 1))


def change_seed(directory):
    path = directory / "model.json"
    path.write_text(path.read_text().replace('"seed": 0', '"seed": 1'))


def raise_format_version(saved_directory):
    manifest = json.loads((saved_directory / "model.json").read_text())
    (saved_directory / "model.json").write_text(json.dumps(manifest | {"format_version": 99}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (flip_byte, "damaged"),
        (change_array_header, "damaged"),
        (change_seed, "damaged"),
        (lambda saved_directory: next(saved_directory.glob("*.npz")).unlink(), "damaged"),
        (lambda saved_directory: next(saved_directory.glob("*.npz")).write_bytes(b""), "damaged"),
        (lambda saved_directory: (saved_directory / "model.json").write_text("{"), "damaged"),
        (raise_format_version, "newer release"),
        (shutil.rmtree, "holds no model.json"),
    ],
)
def test_invalid_directory_raises_user_error(saved_directory, damage, message):
    damage(saved_directory)
    with pytest.raises(UserError, match=message):
        load_model(saved_directory)


@pytest.mark.parametrize("content", ["precious", "[]", '{"arrays": "arrays-20240131.npz", "format_version": 1}'])
def test_foreign_manifest_is_not_overwritten(demo, tmp_path, content):
    (tmp_path / "model.json").write_text(content)
    np.savez(tmp_path / "arrays-20240131.npz", values=[1])
    with pytest.raises(UserError, match="not part of a saved model"):
        make_model("bias").fit(demo).save(tmp_path)
    assert (tmp_path / "model.json").read_text() == content
    assert {path.name for path in tmp_path.iterdir()} == {"model.json", "arrays-20240131.npz"}


def test_save_deletes_only_its_own_array_files(saved_directory):
    (old_path,) = saved_directory.glob("arrays-*")
    np.savez(saved_directory / "arrays-20240131.npz", values=[1])
    shutil.copy(old_path, saved_directory / "arrays-20240201.npz")
    shutil.copy(old_path, f"{old_path}.bak")
    user_paths = set(saved_directory.glob("arrays-*")) - {old_path}
    load_model(saved_directory).save(saved_directory)
    assert set(saved_directory.glob("arrays-*")) - user_paths == {
        saved_directory / json.loads((saved_directory / "model.json").read_text())["arrays"]
    }
    assert all(path.exists() for path in user_paths)


def test_load_during_save_returns_the_new_model(saved_directory, demo, monkeypatch):
    def save_then_read(path):
        monkeypatch.undo()
        make_model("item-mean").fit(demo).save(saved_directory)
        return model_directory.read_bundle(path)

    monkeypatch.setattr(model_directory, "read_bundle", save_then_read)
    assert type(load_model(saved_directory)).__name__ == "ItemMean"


def test_unused_user_attributes_are_not_saved(tmp_path):
    ratings = make_random_ratings(0)
    user_ids, item_ids = ratings["user"].unique(), ratings["item"].unique()
    users = pd.DataFrame({"user": user_ids, "email": user_ids + "@example.com", "age": range(len(user_ids))})
    # These two are features, but no address is frequent enough to be one of their levels.
    users["backup_email"] = users["email"].where(users.index % 3 == 0, "none given")
    users["tags"] = users["email"] + np.where(users.index % 2, "|Red", "|Blue")
    items = pd.DataFrame({"item": item_ids, "sku": "sku-" + item_ids})
    model = make_model("bias").fit(load_dataset(ratings, users=users, items=items))
    assert "left out email" in " ".join(model.data.notes)
    model.save(tmp_path)
    assert not any(b"example.com" in path.read_bytes() for path in tmp_path.iterdir())
    loaded = load_model(tmp_path)
    assert [column.name for column in loaded.data.users.encoders] == ["age", "backup_email", "tags"]
    np.testing.assert_array_equal(loaded.data.users.features.toarray(), model.data.users.features.toarray())
    new_user = pd.DataFrame({"user": ["new"], "email": ["new@example.com"]})
    assert loaded.recommend(where={"sku": "sku-i003"}, new_users=new_user)["item"].tolist() == ["i003"]


def test_tilde_expands_to_the_home_directory(saved_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    load_model("~/model").save("~/copy")
    assert (tmp_path / "copy" / "model.json").is_file()
