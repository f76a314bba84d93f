"""Progress bars."""

import sys
from collections.abc import Iterable

lazy from tqdm import tqdm


def track_progress[T](steps: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Iterate over `steps`, with a progress bar after 2 seconds on a terminal and every 30 seconds in a log."""
    is_terminal = sys.stderr.isatty()
    return tqdm(
        steps,
        desc=label,
        total=total,
        leave=False,
        delay=2 if is_terminal else 30,
        mininterval=0.2 if is_terminal else 30,
        maxinterval=60,
        bar_format="{desc}: {percentage:3.0f}% |{bar:20}| {remaining} left",
    )
