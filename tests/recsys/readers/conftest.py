import pytest

from recsys import load_dataset


@pytest.fixture
def load_content(tmp_path):
    """`load_content(text_or_bytes, **options)` loads a file with that content."""

    def load(content, **options):
        path = tmp_path / "ratings.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_dataset(path, **options)

    return load
