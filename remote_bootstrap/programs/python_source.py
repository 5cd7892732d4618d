"""From a program's text to a function that behaves both as the body of an async function and as a script.

`return`, `await` and `nonlocal` work at the top level. Top-level names are nonetheless globals of `__main__`, which is
what `global`, `import *`, dataclasses and pickling for worker processes rely on.
"""

from __future__ import annotations

import ast
import inspect
import linecache
import opcode
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, Callable

FILENAME = "<program>"

_BODY = "<module>"
_SHOWN = "<last expression>"  # no program can spell these names
_NOTHING = "<nothing>"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SUSPEND = [opcode.opmap[name] for name in ("YIELD_VALUE", "YIELD_FROM") if name in opcode.opmap]
_AT_TOP: dict[str, Any] = {"lineno": 1, "col_offset": 0, "end_lineno": 1, "end_col_offset": 0}

NOTHING = object()
"""What the function returns when the program returns no value."""


class LastExpression:
    """What the function returns when the program ends in a bare expression."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Program:
    """Raises `SyntaxError`, or `ValueError` for a NUL byte."""

    def __init__(self, source: str) -> None:
        self.source = source = source.replace("\r\n", "\n").replace("\r", "\n")
        linecache.cache[FILENAME] = (len(source), None, [line + "\n" for line in source.split("\n")], FILENAME)
        body = _parse(source)
        self.futures: list[ast.stmt] = [
            node for node in body if isinstance(node, ast.ImportFrom) and node.module == "__future__"
        ]
        self.statements = body = [node for node in body if node not in self.futures]
        self.uncalled = _uncalled_function(body, source)
        _adapt(body)
        if re.search(r"\b(?:locals|vars|dir)\(\)", source):
            _look_in_globals(body)
        _return_last_expression(body)
        body = [*body, ast.Return(_load(_NOTHING, _AT_TOP), **_AT_TOP)]

        # The compiler knows which names the top level binds, and whether it awaits.
        draft = next(c for c in self._compile(ast.AsyncFunctionDef, body).co_consts if inspect.iscode(c))
        names = {*draft.co_varnames, *draft.co_cellvars} - _nonlocal_names(body, source)
        if names:
            body.insert(0, ast.Global(sorted(names), **_AT_TOP))
        # Without an await it runs outside any loop, so it is free to start its own.
        awaits = any(operation in draft.co_code[::2] for operation in _SUSPEND)
        self._code = self._compile(ast.AsyncFunctionDef if awaits else ast.FunctionDef, body)

    def bind(self, namespace: dict[str, Any]) -> Callable[[], Any]:
        """The program as a function whose globals are `namespace`."""
        exec(self._code, namespace)
        namespace.update({_NOTHING: NOTHING, _SHOWN: LastExpression})
        function: Callable[[], Any] = namespace.pop(_BODY)
        return function

    def compile_statements(self, statements: list[ast.stmt]) -> CodeType:
        return compile(ast.Module([*self.futures, *statements], []), FILENAME, "exec", dont_inherit=True)

    def _compile(self, kind: Any, body: list[ast.stmt]) -> CodeType:
        arguments = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
        try:
            return self.compile_statements([kind(name=_BODY, args=arguments, body=body, decorator_list=[], **_AT_TOP)])
        except SyntaxError as error:
            if "in async generator" in error.msg and error.lineno == 1:
                raise SyntaxError("'yield' outside a function; use print() or return") from None
            error.text = linecache.getline(FILENAME, error.lineno or 0)
            raise


def _parse(source: str) -> list[ast.stmt]:
    if re.match(r"(?:[ \t]*(?:#.*)?\n)*[ \t]+[^\s#]", source):
        # Written as a function's body, indentation included. Dedenting would change its multi-line strings.
        try:
            block: Any = ast.increment_lineno(ast.parse("if 1:\n" + source, FILENAME), -1)
            return [*block.body[0].body, *block.body[1:]]
        except SyntaxError as error:
            error.lineno = (error.lineno or 2) - 1
            raise
    return ast.parse(source, FILENAME).body


def _adapt(block: list[Any]) -> None:
    """Rewrite the statements of the top level that a function with global names would refuse or misread."""
    for index, node in enumerate(block):
        if isinstance(node, ast.Global):
            block[index] = ast.Pass(**_place(node))
        elif isinstance(node, ast.AnnAssign):
            node.simple = 0
        elif isinstance(node, ast.Return):
            node.value = node.value or _load(_NOTHING, _place(node))
        elif isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            statement = f"from {'.' * node.level}{node.module or ''} import *"
            block[index] = ast.parse(f"exec({statement!r}, globals())").body[0]
            for part in ast.walk(block[index]):
                ast.copy_location(part, node)
        elif not isinstance(node, _DEFINITIONS):
            for field in ("body", "orelse", "finalbody", "handlers", "cases"):
                _adapt(getattr(node, field, []))


def _look_in_globals(body: list[ast.stmt]) -> None:
    """So that `"x" in locals()` and `"x" in dir()` tell the truth at the top level."""
    nodes: list[ast.AST] = [*body]
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not (node.args or node.keywords):
            if node.func.id in ("locals", "vars"):
                node.func.id = "globals"
            elif node.func.id == "dir":
                node.func.id, node.args = "sorted", [ast.Call(_load("globals", _place(node)), [], [], **_place(node))]
        elif not isinstance(node, (*_DEFINITIONS, ast.Lambda)):
            nodes.extend(ast.iter_child_nodes(node))


def _return_last_expression(block: list[ast.stmt]) -> None:
    last = block[-1] if block else None
    if isinstance(last, ast.Expr):
        place = _place(last)
        block[-1] = ast.Return(ast.Call(_load(_SHOWN, place), [last.value], [], **place), **place)
    elif isinstance(last, ast.If):
        _return_last_expression(last.body)
        _return_last_expression(last.orelse)


def _nonlocal_names(body: list[ast.stmt], source: str) -> set[str]:
    if "nonlocal" not in source:
        return set()
    nodes = [node for statement in body for node in ast.walk(statement)]
    shared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    return {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names} - shared


def _uncalled_function(body: list[ast.stmt], source: str) -> str | None:
    """The name of a function that the program ends with and never mentions again."""
    last = body[-1] if body else None
    if not isinstance(last, (ast.FunctionDef, ast.AsyncFunctionDef)) or last.decorator_list:
        return None
    return last.name if len(re.findall(rf"\b{last.name}\b", source)) == 1 else None


def _load(name: str, place: dict[str, Any]) -> ast.expr:
    return ast.Name(name, ast.Load(), **place)


def _place(node: ast.AST) -> dict[str, Any]:
    return {field: getattr(node, field) for field in _AT_TOP}
