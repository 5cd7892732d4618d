"""Which names a binding may give to a program. One rule for all languages, so that a binding works in each."""

import keyword
import re
from collections.abc import Sequence

from ptc_ssh.runtime.types import Binding

_ECMASCRIPT = """
    arguments await break case catch class const continue debugger default delete do else enum eval export extends false
    finally for function if implements import in instanceof interface let new null package private protected public
    return static super switch this throw true try typeof var void while with yield
"""
_RESERVED = frozenset((*_ECMASCRIPT.split(), *keyword.kwlist, "match", "type", "_"))
_TAKEN = frozenset(("console", "__dsh_main__", "__builtins__", "__name__", "__debug__"))
_ERROR_PROPERTIES = frozenset(("name", "message", "stack", "args", "with_traceback", "add_note"))


def check_bindings(bindings: Sequence[Binding]) -> None:
    """Raise `ValueError` for a name that some language could not give to a program."""
    seen: set[str] = set()
    for binding in bindings:
        _check_global(binding.global_name, "binding", seen)
        if binding.error_class:
            _check_global(binding.error_class.name, "error class", seen)
            _check_member_property(binding.error_class.member_property)


def _check_global(name: str, role: str, seen: set[str]) -> None:
    if not (name.isascii() and name.isidentifier()):
        problem = "must be ASCII letters, digits and underscores, and not start with a digit"
    elif name in _RESERVED:
        problem = "is a reserved word in Python or ECMAScript"
    elif name in _TAKEN:
        problem = "is one that programs already use"
    elif name in seen:
        problem = "is used twice"
    else:
        return seen.add(name)
    raise ValueError(f"the {role} name {name!r} {problem}; choose another")


def _check_member_property(name: str) -> None:
    if not name or name in _ERROR_PROPERTIES or re.fullmatch("__.+__", name, re.DOTALL):
        raise ValueError(f"the member property {name!r} is empty or already belongs to exceptions; choose another")
