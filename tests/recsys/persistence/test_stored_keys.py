"""The keys of a saved model are part of its format. A rename in the code must not change them."""

import json
from pathlib import Path

import pytest

from recsys import load_model
from recsys.persistence.bundle import read_bundle

RELEASED_MODELS = sorted(Path(__file__).parents[2].glob("released/*/models/*/"))


def list_keys(directory):
    manifest = json.loads((directory / "model.json").read_text())
    metadata, arrays = read_bundle(directory / manifest["arrays"])
    data = metadata["data"]
    groups = {
        "manifest": manifest,
        "settings": manifest["settings"],
        "arrays": arrays,
        "metadata": metadata,
        "diagnostics": metadata["diagnostics"],
        "data": data,
        "scale": data["scale"],
        "catalog": data["users"],
        "encoder": data["users"]["columns"][0],
    }
    return {(group, key) for group, keys in groups.items() for key in keys}


@pytest.mark.parametrize("directory", RELEASED_MODELS, ids=lambda path: f"{path.parents[1].name}-{path.name}")
def test_saving_a_released_model_again_writes_all_of_its_keys(directory, tmp_path):
    load_model(directory).save(tmp_path)
    assert list_keys(directory) <= list_keys(tmp_path)
