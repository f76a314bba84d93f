"""Keep the passwords and tokens of URLs out of the output."""

import re


def redact_url(url: str) -> str:
    """Remove the user information and the query, either of which may hold any character."""
    scheme, user_info, location = _split_user_info(url)
    # The `?` is in a password, or the `@` is in the query, so no part is known to be public.
    return f"{scheme}***" if "?" in user_info else scheme + location.partition("?")[0]


def redact_credentials(text: str, url: str) -> str:
    """Remove the credentials of `url` from a library's error message, which may quote it in part or re-encoded."""
    text = text.replace(url, redact_url(url))
    text = re.sub(r"\S*\?\S+|\w+://[^/\s]\S*@\S*", lambda match: redact_url(match[0]), text)
    # A parser takes a password with an unescaped `/`, `?` or `#` for a port, and quotes the text before it.
    if match := re.match(r"[^/?#:]*:[^/?#]+", _split_user_info(url)[1]):
        text = text.replace(match[0], "***")
    return text


def _split_user_info(url: str) -> tuple[str, str, str]:
    """Return `scheme://`, `user:password@` and the rest. A URL with no host, such as SQLite's, has no user."""
    match = re.fullmatch(r"([\w+.-]+://)?([^/].*@)?(.*)", url, re.DOTALL)
    assert match
    return match[1] or "", match[2] or "", match[3]
