"""Users' labels, on their way to a terminal, a table or a figure."""

import re


def printable(text: str) -> str:
    """The text, with each control character written as Python escapes it."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def pieces(text: str, tex: bool) -> list[tuple[str, bool]]:
    """The text in parts, each with whether it is a formula: with `tex`, one in dollar signs is."""
    parts = re.split(r"(\$[^$]+\$)", text) if tex else [text]
    return [(part, bool(index % 2)) for index, part in enumerate(parts)]
