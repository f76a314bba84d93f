import importlib
import sys
from types import ModuleType

from recsys.models.code_identity import identify_external_code

SOURCE = """
from recsys.models.baselines.means import Bias


class Mine[T](Bias):
    pass
"""


def test_external_code_digest_depends_only_on_the_imported_source(tmp_path, monkeypatch):
    (tmp_path / "generic_model.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    before = identify_external_code("generic_model.Mine")
    monkeypatch.setitem(sys.modules, "wsgiref", ModuleType("wsgiref"))
    importlib.reload(sys.modules["generic_model"])
    assert identify_external_code("generic_model.Mine") == before
    (tmp_path / "generic_model.py").write_text(SOURCE + "# edited")
    assert identify_external_code("generic_model.Mine") == before  # the imported class is still the old one
    importlib.reload(sys.modules["generic_model"])
    assert identify_external_code("generic_model.Mine") != before


def test_external_code_digest_covers_a_package_that_is_imported_inside_a_function(tmp_path, monkeypatch):
    (tmp_path / "deferred_helpers").mkdir()
    helper_path = tmp_path / "deferred_helpers" / "weights.py"
    helper_path.write_text("WEIGHT = 1")
    (tmp_path / "deferred_model.py").write_text(SOURCE + "def f():\n    from deferred_helpers import weights\n")
    monkeypatch.syspath_prepend(tmp_path)
    before = identify_external_code("deferred_model.Mine")
    helper_path.write_text("WEIGHT = 2")
    importlib.reload(sys.modules["deferred_model"])
    assert identify_external_code("deferred_model.Mine") != before
