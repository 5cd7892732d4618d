"""A few words that tell one call of a tool from another."""

from typing import Any

_LENGTH = 60


def hint_of(name: str, arguments: Any) -> str:
    """A program's title, or else the start of the first string argument."""
    if type(arguments) is not dict:
        return ""
    for value in (arguments.get("description") if name == "run_code" else None, *arguments.values()):
        if type(value) is str:
            return value if len(value) <= _LENGTH else value[:_LENGTH] + "..."
    return ""
