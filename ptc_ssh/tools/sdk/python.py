"""The SDK as Python: a TypedDict for each object, and a method for each tool."""

import json
import keyword
import re
from collections.abc import Sequence

from ptc_ssh.tools.sdk.shapes import (
    Alias,
    Constant,
    ListOf,
    MapOf,
    Names,
    OneOf,
    Primitive,
    Reader,
    Record,
    Shape,
    one_line,
    type_name,
)
from ptc_ssh.tools.tool import BaseTool

_PRIMITIVES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None", "any": "Any"}
_TYPING = {"Any", "Literal", "NotRequired", "Protocol", "TypeAlias", "TypedDict", "overload", "Awaitable", "Callable"}
# A member with one of these names would hide the type from the annotations after it.
_RESERVED = {*_TYPING, *_PRIMITIVES.values(), "list", "dict", "Tools", "ToolCallError", "Exception", "True", "False"}


def write(tools: Sequence[BaseTool]) -> str:
    return _Writer(tools).text


class _Writer:
    def __init__(self, tools: Sequence[BaseTool]) -> None:
        self._reader = Reader()
        self._names = Names(_RESERVED | {tool.name for tool in tools})
        self._imports = {"Protocol"}
        self._declarations: list[str] = []
        self._unfinished: set[Record | Alias] = set()
        self._forward = False
        plain = [tool for tool in tools if _is_plain(tool.name) and tool.name not in _RESERVED]
        odd = [tool for tool in tools if not _is_plain(tool.name) or tool.name in _RESERVED]
        members = [*map(self._method, plain), *(self._subscript(tool, len(odd) > 1) for tool in odd)]
        parts = [
            f"from typing import {', '.join(sorted(self._imports))}",
            "class ToolCallError(Exception):\n    toolName: str",
            *self._declarations,
            "class Tools(Protocol):\n" + ("\n\n".join(members) or "    pass"),
            "tools: Tools",
        ]
        self.text = "\n\n".join(parts) + "\n"

    def _method(self, tool: BaseTool) -> str:
        arguments, docs = self._reader.read(tool.parameters, f"{type_name(tool.name)}Args"), []
        if isinstance(arguments, Record) and all(_is_plain(f.name) and f.name != "self" for f in arguments.fields):
            keywords = [f"{f.name}: {self._type(f.shape)}{'' if f.required else ' = ...'}" for f in arguments.fields]
            parameters = ["*", *keywords] if keywords else []
            if arguments.extra and "more" not in (f.name for f in arguments.fields):
                parameters.append(f"**more: {self._type(arguments.extra)}")
            docs = [f"{f.name}: {f.doc}" for f in arguments.fields if f.doc]
        elif isinstance(arguments, MapOf):
            parameters = [f"**args: {self._type(arguments.value)}"]
        else:
            parameters = [f"args: {self._type(arguments)}", "/"]
        signature = f"async def {tool.name}({', '.join(['self', *parameters])}) -> {self._output(tool)}"
        return f"    {signature}:{_body([one_line(tool.description), *docs])}"

    def _subscript(self, tool: BaseTool, overloaded: bool) -> str:
        arguments = self._type(self._reader.read(tool.parameters, f"{type_name(tool.name)}Args"))
        self._imports |= {"Awaitable", "Callable", "Literal", *(["overload"] if overloaded else [])}
        function = f"Callable[[{arguments}], Awaitable[{self._output(tool)}]]"
        signature = f"def __getitem__(self, name: Literal[{_literal(tool.name)}]) -> {function}"
        return "    @overload\n" * overloaded + f"    {signature}:{_body([one_line(tool.description)])}"

    def _output(self, tool: BaseTool) -> str:
        return self._type(self._reader.read(tool.output_schema, f"{type_name(tool.name)}Output"))

    def _type(self, shape: Shape) -> str:
        match shape:
            case Primitive(kind):
                return self._use("Any") if kind == "any" else _PRIMITIVES[kind]
            case ListOf(item):
                return f"list[{self._type(item)}]"
            case MapOf(value):
                return f"dict[str, {self._type(value)}]"
            case Constant() | OneOf():
                options = shape.options if isinstance(shape, OneOf) else (shape,)
                values = [_literal(json.loads(each.json)) for each in options if isinstance(each, Constant)]
                others = [self._type(each) for each in options if not isinstance(each, Constant)]
                return " | ".join([f"{self._use('Literal')}[{', '.join(values)}]", *others] if values else others)
        if shape not in self._names.given:
            self._declare(shape)
        self._forward |= shape in self._unfinished
        return self._names.given[shape]

    def _annotation(self, shape: Shape, required: bool = True) -> str:
        """The type, in quotes if it names one that is declared further down."""
        outer, self._forward = self._forward, False
        text = self._type(shape)
        text = _literal(text) if self._forward else text
        self._forward = outer
        return text if required else f"{self._use('NotRequired')}[{text}]"

    def _declare(self, shape: Record | Alias) -> None:
        name = self._names.give(shape)
        self._unfinished.add(shape)
        if isinstance(shape, Alias):
            text = f"{name}: {self._use('TypeAlias')} = {self._annotation(shape.shape)}"
        else:
            text = self._typed_dict(name, shape)
        self._unfinished.remove(shape)
        self._declarations.append(text)

    def _typed_dict(self, name: str, record: Record) -> str:
        fields = [(f.name, self._annotation(f.shape, f.required), _comment(f.doc)) for f in record.fields]
        doc = _comment(f"{record.doc} It may have more keys.".strip() if record.extra else record.doc)
        base = self._use("TypedDict")
        if all(_is_plain(key) and key not in _RESERVED and not key[0].isupper() for key, _, _ in fields):
            lines = [f"    {key}: {kind}{comment}" for key, kind, comment in fields]
            return "\n".join([f"class {name}({base}):{doc}", *(lines or ["    pass"])])
        lines = [f"    {_literal(key)}: {kind},{comment}" for key, kind, comment in fields]
        return "\n".join([f'{name} = {base}("{name}", {{{doc}', *lines, "})"])

    def _use(self, name: str) -> str:
        self._imports.add(name)
        return name


def _is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not name.startswith("_") and not keyword.iskeyword(name)


def _literal(value: str | int) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) and value.isprintable() else repr(value)


def _comment(text: str) -> str:
    # A type checker would obey a comment that starts `type:`.
    return "  # " + re.sub(r"^(type|mypy|pyright)\s*:", r"\1 -", text) if text else ""


def _body(lines: list[str]) -> str:
    text = "\n        ".join(filter(None, lines)).replace("\\", "\\\\")
    text = re.sub(r'"(?="|\Z)', r'\\"', text)
    return f'\n        """{text}"""' if text else " ..."
