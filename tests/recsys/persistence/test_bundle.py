import numpy as np
import pytest

from recsys.persistence.bundle import DamagedFileError, read_bundle, write_bundle
from recsys.utils.files import write_text


@pytest.mark.parametrize("mask", [0x01, 0x02, 0x40, 0xFF])
def test_no_changed_byte_alters_a_bundle_silently(tmp_path, mask):
    # The first array is longer than zipfile's read buffer, so reading a prefix of it verifies nothing.
    metadata, arrays = {"name": "x"}, {"weight0": np.arange(600.0), "weight1": np.eye(2), "times": np.ones(3)}
    path = tmp_path / "bundle.npz"
    write_bundle(path, metadata, arrays)
    content, error_count = path.read_bytes(), 0
    indices = [*range(700), *range(len(content) - 900, len(content))]
    for index in indices:
        path.write_bytes(content[:index] + bytes([content[index] ^ mask]) + content[index + 1 :])
        try:
            actual = read_bundle(path)
        except DamagedFileError:
            error_count += 1
        else:
            np.testing.assert_equal(actual, (metadata, arrays))
    assert error_count > len(indices) / 2


def test_atomic_write_preserves_a_users_partial_file(tmp_path):
    (tmp_path / "results.csv.partial").write_text("draft")
    write_text(tmp_path / "results.csv", "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "results.csv.partial": "draft",
        "results.csv": "new",
    }
