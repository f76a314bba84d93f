import pytest

from recsys import UserError
from recsys.utils.environment import get_thread_count


def test_non_integer_thread_count_raises(monkeypatch):
    monkeypatch.setenv("RECSYS_THREADS", "two")
    with pytest.raises(UserError, match="RECSYS_THREADS must be an integer >= 1 or unset, got 'two'"):
        get_thread_count()
