"""Parsing, validation and sampling of a grid."""

import pytest

from recsys.errors import UserError
from workflows import Sweep
from workflows.commands.sweep.grid import list_grid_points, read_grid


def test_sample_is_seeded_and_nested():
    grid = read_grid('{"alpha": [0.01, 0.02, 0.03], "k": [2, 3, 4], "optimizer": ["adam", "sgd"]}')
    small, large, whole = (set(list_grid_points("ghrs", grid, size, seed=1)) for size in (4, 9, None))
    assert (len(small), len(large), len(whole)) == (4, 9, 18)
    assert small < large < whole
    assert small == set(list_grid_points("ghrs", grid, 4, seed=1)) != set(list_grid_points("ghrs", grid, 4, seed=2))


def test_equal_values_give_one_point():
    assert len(list_grid_points("ghrs", read_grid('{"alpha": [0.01, 0.010, "1e-2"]}'), None, 0)) == 1


@pytest.mark.parametrize(
    ("model", "grid", "expected_message"),
    [
        ("ghrs", '{"alpa": [0.1]}', "Did you mean alpha"),
        ("ghrs", '{"k": [4], "alpha": [0.1, 2]}', "`alpha` must be .*, got 2"),
        ("ghrs", '{"k": []}', "no values for k"),
        ("ghrs", '{"k": [4', "Cannot parse `grid`"),
        ("ghrs", "[4, 8]", "must map settings to lists"),
        ("ghrs", "absent.yaml", "must be a file or a grid"),
        ("ghrs(k=4)", '{"k": [8]}', "both `model` and `grid`"),
    ],
)
def test_invalid_grid_raises(model, grid, expected_message):
    with pytest.raises(UserError, match=expected_message):
        list_grid_points(model, read_grid(grid), None, 0)


@pytest.mark.parametrize(
    "grid",
    ['{"k": [4], "k": [8]}', "{k: [4], k: [8]}", "k: 4\nk: 8", '{"batch-size": [8], "batch_size": [16]}', "file"],
)
def test_repeated_key_raises(tmp_path, grid):
    (tmp_path / "grid.json").write_text('{"k": [4], "alpha": 0.1, "k": [8]}')
    with pytest.raises(UserError, match=r"has the setting (k|batch_size) twice"):
        Sweep(grid=tmp_path / "grid.json" if grid == "file" else grid).get_models()
