"""Reads JSON Schemas as the few kinds of type that both languages have. What fits none of them becomes `ANY`."""

import json
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

_MAX_DEPTH = 40
_ANNOTATIONS = {"description", "title", "default", "examples"}
_PRIMITIVES = ("string", "integer", "number", "boolean", "null")


@dataclass(frozen=True)
class Primitive:
    kind: str


@dataclass(frozen=True)
class Constant:
    json: str


@dataclass(frozen=True)
class ListOf:
    item: Shape


@dataclass(frozen=True)
class MapOf:
    value: Shape


@dataclass(frozen=True)
class OneOf:
    options: tuple[Shape, ...]


@dataclass(frozen=True)
class Field:
    name: str
    shape: Shape
    required: bool
    doc: str


@dataclass(eq=False)
class Record:
    hint: str
    """What to call it, if nothing else has that name."""
    named: bool
    """Whether the schema gave it a name, or refers to it, so that it is declared once and not written in place."""
    doc: str
    fields: tuple[Field, ...] = field(default=(), repr=False)
    extra: Shape | None = None
    """The type of further keys, where the schema allows them in so many words."""


@dataclass(frozen=True, eq=False)
class Alias:
    hint: str
    shape: Shape


Shape = Primitive | Constant | ListOf | MapOf | OneOf | Record | Alias
ANY = Primitive("any")


class Reader:
    """Reads the schemas of one SDK. Equal named types become one object, and so one declaration."""

    def __init__(self) -> None:
        self._shared: dict[object, Shape] = {}
        self._root: Any = None
        self._merges: dict[int, dict[str, Any]] = {}
        self._seen: dict[int, Shape] = {}

    def read(self, schema: Any, hint: str) -> Shape:
        self._root, self._seen, self._merges = schema, {}, {}
        return self._shape(schema, hint, 0)

    def _shape(self, schema: Any, hint: str, depth: int, named: bool = False) -> Shape:
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return ANY
        depth += 1
        if isinstance(schema.get("$ref"), str):
            return self._follow(schema["$ref"], depth)
        if "const" in schema or isinstance(schema.get("enum"), list):
            return one_of([_constant(value) for value in ([schema["const"]] if "const" in schema else schema["enum"])])
        if isinstance(schema.get("allOf"), list):
            parts = [part for part in schema["allOf"] if isinstance(part, dict) and part.keys() - _ANNOTATIONS]
            if len(parts) == 1 and "properties" not in schema:
                return self._shape(parts[0], hint, depth, named)
            schema = self._merges.setdefault(id(schema), self._merged(schema, parts))
            if isinstance(record := self._seen.get(id(schema)), Record):  # A part holds the whole.
                record.named = True
                return record
        branches = schema.get("anyOf") or schema.get("oneOf")
        if isinstance(branches, list) and not schema.get("properties"):
            return one_of([self._shape(branch, hint, depth) for branch in branches])
        kinds = schema.get("type") or ("object" if "properties" in schema else "array" if "items" in schema else None)
        kinds = kinds if isinstance(kinds, list) else [kinds]
        return one_of([self._typed(kind, schema, hint, depth, named) for kind in kinds])

    def _typed(self, kind: Any, schema: dict[str, Any], hint: str, depth: int, named: bool) -> Shape:
        if kind == "array":
            items = schema.get("items")
            members = [
                *schema.get("prefixItems", ()),
                *(items if isinstance(items, list) else [items] if items else []),
            ]
            return ListOf(one_of([self._shape(member, f"{hint}Item", depth) for member in members]))
        if kind != "object":
            return Primitive(kind) if kind in _PRIMITIVES else ANY
        extra = schema.get("additionalProperties")
        if not schema.get("properties") and (extra is not False or "patternProperties" in schema):
            return MapOf(self._shape(extra, f"{hint}Value", depth))
        return self._record(schema, hint, depth, named)

    def _record(self, schema: dict[str, Any], hint: str, depth: int, named: bool) -> Shape:
        title = schema.get("title")
        if isinstance(title, str) and title:
            hint, named = type_name(title), True
        record = self._seen[id(schema)] = Record(hint, named, one_line(schema.get("description")))
        required, extra = schema.get("required", ()), schema.get("additionalProperties")
        record.fields = tuple(
            Field(name, self._shape(member, hint + type_name(name, ""), depth), name in required, _doc(member))
            for name, member in schema.get("properties", {}).items()
        )
        record.extra = self._shape(extra, f"{hint}Value", depth) if extra else None
        return self._shared.setdefault((hint, record.doc, record.fields, record.extra), record)

    def _follow(self, reference: str, depth: int) -> Shape:
        target = self._resolve(reference)
        if not isinstance(target, dict):
            return ANY
        if (shape := self._seen.get(id(target))) is None:
            hint = type_name(reference.rpartition("/")[2])
            self._seen[id(target)] = ANY  # Only a record can hold itself; other cycles end here.
            shape = self._shape(target, hint, depth, named=True)
            if isinstance(shape, ListOf | MapOf | OneOf):
                shape = self._shared.setdefault((hint, shape), Alias(hint, shape))
            self._seen[id(target)] = shape
        if isinstance(shape, Record):
            shape.named = True
        return shape

    def _resolve(self, reference: str) -> Any:
        if reference != "#" and not reference.startswith("#/"):
            return None
        target = self._root
        try:
            for step in unquote(reference).split("/")[1:]:
                target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
        except LookupError, TypeError, ValueError:
            return None
        return target

    def _merged(self, schema: dict[str, Any], parts: list[Any]) -> dict[str, Any]:
        """`allOf` as it is mostly used: an object with the properties of all its parts."""
        properties, required = {}, []
        for part in (*parts, schema):
            part = self._resolve(part["$ref"]) if "$ref" in part else part
            if isinstance(part, dict):
                properties.update(part.get("properties", {}))
                required += part.get("required", [])
        return {**schema, "properties": properties, "required": required} if properties else schema


class Names:
    """Gives each declared type a name of its own."""

    def __init__(self, reserved: set[str]) -> None:
        self._taken = set(reserved)
        self._numbers: dict[str, int] = {}
        self.given: dict[Record | Alias, str] = {}

    def give(self, shape: Record | Alias) -> str:
        name = hint = shape.hint[:80]
        while name in self._taken:
            self._numbers[hint] = self._numbers.get(hint, 1) + 1
            name = f"{hint}{self._numbers[hint]}"
        self._taken.add(name)
        self.given[shape] = name
        return name


def one_of(shapes: list[Shape]) -> Shape:
    flat = (option for shape in shapes for option in (shape.options if isinstance(shape, OneOf) else [shape]))
    options = tuple(dict.fromkeys(flat))
    if not options or ANY in options:
        return ANY
    return options[0] if len(options) == 1 else OneOf(options)


def type_name(text: str, prefix: str = "Tool") -> str:
    name = "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", text))
    return name if name[:1].isalpha() else prefix + name


def one_line(text: Any) -> str:
    """With no line break or control character left, a text cannot leave a line comment or close a Markdown fence."""
    words = " ".join(text.split()) if isinstance(text, str) else ""
    return words if words.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in words)


def _constant(value: Any) -> Shape:
    if value is None:
        return Primitive("null")
    if isinstance(value, float):
        return Primitive("number")
    return Constant(json.dumps(value)) if isinstance(value, str | int) else ANY


def _doc(schema: Any) -> str:
    if not isinstance(schema, dict):
        return ""
    doc = one_line(schema.get("description"))
    if schema.get("default") is not None and "default" not in doc.lower():
        doc += f" Default: {one_line(json.dumps(schema['default'], ensure_ascii=False))[:80]}."
    return doc.strip()
