"""Shorthand for the JSON Schemas of the built-in tools. Extra keywords pass through: `integer("Line.", minimum=1)`."""

from collections.abc import Mapping
from typing import Any

Schema = dict[str, Any]


def _described(description: str, **keywords: Any) -> Schema:
    return {**keywords, "description": description} if description else keywords


def string(description: str = "", **keywords: Any) -> Schema:
    return _described(description, type="string", **keywords)


def nonblank(description: str = "") -> Schema:
    return string(description, pattern=r"\S")


def integer(description: str = "", **keywords: Any) -> Schema:
    return _described(description, type="integer", **keywords)


def number(description: str = "", **keywords: Any) -> Schema:
    return _described(description, type="number", **keywords)


def boolean(description: str = "", **keywords: Any) -> Schema:
    return _described(description, type="boolean", **keywords)


def choice(*values: str, description: str = "") -> Schema:
    return string(description, enum=list(values))


def array(items: Schema, description: str = "", **keywords: Any) -> Schema:
    return _described(description, type="array", items=items, **keywords)


def union(*branches: Schema, description: str = "") -> Schema:
    return _described(description, anyOf=list(branches))


def nullable(schema: Schema) -> Schema:
    rest = {key: value for key, value in schema.items() if key != "description"}
    return union(rest, {"type": "null"}, description=schema.get("description", ""))


def record(required: Mapping[str, Schema], optional: Mapping[str, Schema] | None = None, *, title: str = "") -> Schema:
    """An object. In the SDK text, equal records with a `title` are declared once, under that name."""
    schema = {"type": "object", "properties": {**required, **(optional or {})}, "required": list(required)}
    return {**schema, "title": title} if title else schema
