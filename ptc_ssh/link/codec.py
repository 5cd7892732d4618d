"""JSON on the client, behind one module."""

from typing import Any

import orjson

loads = orjson.loads
Verbatim = orjson.Fragment
"""Text that is JSON already, as part of a value for `dumps`."""


def dumps(value: Any) -> bytes:
    """Raises `ValueError` for what JSON cannot carry."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError as error:
        raise ValueError(f"this cannot be sent as JSON: {error}") from None


def dumps_indented(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2)
