import os
import subprocess
import sys

import pytest

from recsys import UserError, load_dataset
from recsys.datasets.source import DataSource


@pytest.fixture
def ratings(tmp_path):
    (tmp_path / "ratings.csv").write_text("a,x,4\n")
    return tmp_path / "ratings.csv"


def test_import_loads_no_slow_library():
    code = "import sys, recsys.datasets.source; print({'numpy', 'pandas', 'pooch', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_edit_with_same_mtime_changes_the_fingerprint(ratings):
    source, stat = DataSource(dataset=str(ratings)), ratings.stat()
    before = source.compute_fingerprint()
    ratings.write_text("a,x,5\n")
    os.utime(ratings, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert source.compute_fingerprint() != before
    assert load_dataset(**source.model_dump()).ratings.tolist() == [5]


def test_fingerprint_depends_on_roles_and_options_but_not_the_directory(ratings, tmp_path):
    changes = ({}, {"users": str(ratings)}, {"items": str(ratings)}, {"rating_column": "3"})
    fingerprints = [DataSource(dataset=str(ratings), **change).compute_fingerprint() for change in changes]
    assert len(set(fingerprints)) == len(changes)
    (tmp_path / "moved").mkdir()
    assert (
        DataSource(dataset=str(ratings.rename(tmp_path / "moved" / ratings.name))).compute_fingerprint()
        == fingerprints[0]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": "ml100k"}, "Did you mean ml-100k"),
        ({"dataset": "absent.csv"}, "absent.csv does not exist"),
        ({"dataset": "."}, "not a MovieLens directory.*contains mine.csv"),
        ({"dataset": "mine.csv", "users": "absent.csv"}, "Check `users`"),
    ],
)
def test_missing_input_raises(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.csv").touch()
    with pytest.raises(UserError, match=message):
        DataSource(**options).list_files()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"dataset": "ratings.csv"}, "7036cab2c572bfcb84215d2b6ebfb036fdc61e8b48f80f258aa128d016b3584b"),
        ({"dataset": "demo"}, "6c0784a976c015742ff45474d564e6e8dd313238ae800fa30beabc670fd10062"),
        (
            {"dataset": "ratings.csv", "test": "ratings.csv", "rating_column": 3, "decimal": "comma"},
            "9d9e5f8a310e1dd6e8fb739ca76dca94b69331ef8397b67d98b88da8194095c9",
        ),
    ],
)
def test_fingerprint_equals_the_released_one(ratings, monkeypatch, options, expected):
    monkeypatch.chdir(ratings.parent)
    assert DataSource(**options).compute_fingerprint() == expected


def test_every_option_changes_the_fingerprint():
    values = {"decimal": "comma", "feedback": "implicit", "allow_repeats": True, "min_interactions": 2}
    names = DataSource.model_fields.keys() - {"dataset", "users", "items", "test"}
    sources = [DataSource(dataset="demo", **{name: values.get(name, "x")}) for name in names]
    assert len({source.compute_fingerprint() for source in [DataSource(dataset="demo"), *sources]}) == len(names) + 1
    assert all(DataSource(**source.model_dump()) == source for source in sources)


def test_default_dump_has_only_the_released_fields():
    assert list(DataSource().model_dump()) == [
        *("dataset", "users", "items", "test", "user_column", "item_column", "rating_column", "time_column"),
        *("date_format", "decimal", "encoding"),
    ]
