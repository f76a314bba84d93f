"""The version of the code that produced a result."""

import subprocess
from functools import cache
from pathlib import Path

from recsys.utils.version import VERSION


@cache
def get_code_version() -> str:
    """Return the release, with the commit if this is a checkout."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return VERSION
    command = ["git", "--no-optional-locks", "-C", str(root), "describe", "--always", "--dirty"]
    try:
        return f"{VERSION}+{subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()}"
    except OSError, subprocess.CalledProcessError:
        return VERSION
