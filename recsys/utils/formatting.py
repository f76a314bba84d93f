"""Text formatting that messages and reasons share."""


def format_count(count: float, noun: str) -> str:
    """Return `1 rating` or `1,200 ratings`. A weighted count keeps one decimal."""
    number = f"{count:,.1f}".removesuffix(".0")
    return f"{number} {noun}{'' if number == '1' else 's'}"
