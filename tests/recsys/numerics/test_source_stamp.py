"""The source stamp covers exactly the transitively imported project modules."""

import pytest

from recsys.numerics.source_stamp import compute_source_stamp


def compute_stamp(directory, statement, dependency_source):
    sources = {
        "project/__init__.py": "",
        "project/models/__init__.py": "",
        "project/models/caller.py": f"import numpy as np\n{statement}\n",
        "project/models/dependency.py": dependency_source,
        "sibling.py": dependency_source,
        "project/cyclic/__init__.py": "from ..models import caller, dependency\n",
    }
    for name, source in sources.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(source)
    return compute_source_stamp(directory / "project/models/caller.py", "project.models")


@pytest.mark.parametrize(
    "statement",
    [
        "import project.models.dependency",
        "import os, project.models.dependency as alias",
        "from project.models.dependency import VALUE",
        "from project.models.dependency import *",
        "lazy from project.models.dependency import VALUE",
        "from project.models import (\n    other as alias,  # (a comment)\n    dependency,\n)",
        "from project.models import other, \\\n    dependency",
        "from . import dependency",
        "import sibling",
        "if True:\n    from .dependency import VALUE",
        "from project.cyclic import dependency",
    ],
)
def test_stamp_changes_with_an_imported_module(tmp_path, statement):
    assert compute_stamp(tmp_path / "a", statement, "VALUE = 1") != compute_stamp(
        tmp_path / "b", statement, "VALUE = 2"
    )


@pytest.mark.parametrize("statement", ["", "# import project.models.dependency", "from project.models import other"])
def test_stamp_ignores_other_modules_and_the_install_path(tmp_path, statement):
    assert compute_stamp(tmp_path / "a", statement, "VALUE = 1") == compute_stamp(
        tmp_path / "b", statement, "VALUE = 2"
    )
