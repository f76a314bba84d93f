"""The exception for invalid input.

A message writes an option in backticks, as a Python caller would: `rating_column` or `decimal='comma'`.
The command line rewrites these as flags.
"""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_CHOICES = 40


class UserError(ValueError):
    """Invalid input. The message names the cause and the fix, and needs no traceback."""


def make_unknown_name_error(description: str, name: object, valid_names: Iterable[str]) -> UserError:
    """Return the error for a `name` that is not in `valid_names`, with the closest matches."""
    choices = list(valid_names)
    by_lowercase = {choice.lower(): choice for choice in choices}
    matches = [by_lowercase[match] for match in get_close_matches(str(name).lower(), by_lowercase, n=3)]
    hint = f" Did you mean {' or '.join(matches)}?" if matches else ""
    listing = f" Choose from: {', '.join(choices) or 'none'}." if len(choices) <= _MAX_LISTED_CHOICES else ""
    return UserError(f"Unknown {description} '{name}'.{hint}{listing}")
