"""The SDK as TypeScript declarations."""

import json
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

_PRIMITIVES = {"integer": "number", "any": "Json"}
_RESERVED = {"Json", "ToolCallError", "Error", "Promise"}
_PRELUDE = """\
type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

declare class ToolCallError extends Error {
  readonly toolName: string;
}"""


def write(tools: Sequence[BaseTool]) -> str:
    return _Writer(tools).text


class _Writer:
    def __init__(self, tools: Sequence[BaseTool]) -> None:
        self._reader = Reader()
        self._names = Names(_RESERVED)
        self._declarations: list[str] = []
        members = "".join(map(self._method, tools))
        # The export makes it a module, whose names cannot clash with global types such as `Event`.
        parts = [_PRELUDE, *self._declarations, f"declare const tools: {{\n{members}}};", "export {};"]
        self.text = "\n\n".join(parts) + "\n"

    def _method(self, tool: BaseTool) -> str:
        arguments = self._reader.read(tool.parameters, f"{type_name(tool.name)}Args")
        output = self._reader.read(tool.output_schema, f"{type_name(tool.name)}Output")
        optional = isinstance(arguments, MapOf) or (
            isinstance(arguments, Record) and not any(field.required for field in arguments.fields)
        )
        signature = f"(args{'?' * optional}: {self._type(arguments, '  ')}): Promise<{self._type(output, '  ')}>"
        return f"{_comment(one_line(tool.description), '  ')}  {_key(tool.name)}{signature};\n"

    def _type(self, shape: Shape, indent: str) -> str:
        match shape:
            case Primitive(kind):
                return _PRIMITIVES.get(kind, kind)
            case Constant(text):
                return text
            case ListOf(item):
                return f"({self._type(item, indent)})[]" if isinstance(item, OneOf) else f"{self._type(item, indent)}[]"
            case MapOf(value):
                return f"{{ [key: string]: {self._type(value, indent)} }}"
            case OneOf(options):
                return " | ".join(dict.fromkeys(self._type(option, indent) for option in options))
            case Record(named=False):
                return self._object(shape, indent)
        if shape not in self._names.given:
            name = self._names.give(shape)
            if isinstance(shape, Alias):
                self._declarations.append(f"type {name} = {self._type(shape.shape, '')};")
            else:
                self._declarations.append(f"{_comment(shape.doc, '')}type {name} = {self._object(shape, '')};")
        return self._names.given[shape]

    def _object(self, record: Record, indent: str) -> str:
        inner = indent + "  "
        members = [
            (f.doc, f"{_key(f.name)}{'' if f.required else '?'}: {self._type(f.shape, inner)}") for f in record.fields
        ]
        if record.extra:
            members.append(("", "[key: string]: unknown"))
        line = "; ".join(member for _, member in members)
        if len(line) <= 100 and "\n" not in line and not any(doc for doc, _ in members):
            return f"{{ {line} }}" if line else "{}"
        return "{\n" + "".join(f"{_comment(doc, inner)}{inner}{member};\n" for doc, member in members) + indent + "}"


def _key(name: str) -> str:
    # Unquoted, `new(...)` would declare a constructor.
    return name if re.fullmatch(r"[A-Za-z_$][\w$]*", name, re.ASCII) and name != "new" else json.dumps(name)


def _comment(text: str, indent: str) -> str:
    text = text.replace("*/", "*\\/").replace("@ts-", "@ ts-")
    return f"{indent}/** {text} */\n" if text else ""
