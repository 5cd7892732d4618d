r"""The one escape for names that are not UTF-8, since JSON cannot carry them as they are.

A byte that is not part of valid UTF-8 is written `\xNN`, in lower case. A real backslash that would read as such an
escape is written `\x5c`. Every other name stands for itself.
"""

from __future__ import annotations

import re

_NEEDS_ESCAPE = "[\udc80-\udcff]|" + r"\\(?=x(?:5c|[89a-f][0-9a-f]))"
_ESCAPE = r"\\x(5c|[89a-f][0-9a-f])"


def escape(name: str) -> str:
    """From a name as `os` gives it, with surrogates for stray bytes, to text."""
    if name.isascii() and "\\" not in name:
        return name
    return re.sub(_NEEDS_ESCAPE, lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", name)


def unescape(text: str) -> str:
    if "\\" not in text:
        return text
    return re.sub(_ESCAPE, lambda match: bytes.fromhex(match[1]).decode("utf-8", "surrogateescape"), text)
