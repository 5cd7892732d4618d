"""A registry of tools whose names, schemas and descriptions are hard to write down as source."""

import enum
from typing import Literal

from pydantic import BaseModel, JsonValue

from ptc_ssh import ToolRegistry
from tests.support.fake_program import add_tool

HOSTILE = [
    'ends """ BREAK_OUT = 1 """"',
    "ends */ BREAK_OUT(); /*",
    "one\nBREAK_OUT = 1\r\n```\nBREAK_OUT\u2028BREAK_OUT\x0cBREAK_OUT\x85BREAK_OUT",
    "type: BREAK_OUT[",
    "@ts-expect-error",
    "nul \x00 bidi \u202e \\N{ \\u12 {braces} backslash \\",
    'quote "',
]


class Colour(enum.Enum):
    RED = "red"
    ASTRAL = "\U0001f600\n"


class Leaf(BaseModel):
    kind: Literal["leaf"]
    colour: Colour
    data: JsonValue = None


class Node(BaseModel):
    """A tree."""

    kind: Literal["node"]
    children: "list[Node | Leaf]"
    parent: "Node | None" = None
    span: tuple[int, str] = (0, "")


def obj(properties, **more):
    return {"type": "object", "properties": properties, **more}


STRING = {"type": "string"}
ODD_KEYS = ["my-key", "class", "self", "__proto__", "__x", "", "é", "ﬁ", "list", "str", "Any", "new", 'a"b\n', "1st"]
SCHEMAS = {
    "my-tool": obj(dict.fromkeys(ODD_KEYS, STRING), required=["my-key"]),
    "my_tool": obj({"a": obj({"b": obj({"c": STRING})})}, additionalProperties=STRING),
    "class": obj({"self": STRING}),
    "list": obj({"list": {"type": "array"}, "dict": {"type": "object"}, "after": {"type": "array", "items": STRING}}),
    "shadows": obj({"str": STRING, "int": {"type": "integer"}, "more": STRING}, additionalProperties=True),
    "new": obj({}, additionalProperties=False),
    "__proto__": {"type": "object"},
    "constructor": obj({"a": True, "b": False, "c": {"not": STRING}, "d": {"type": ["string", "null"]}}),
    "Tools": obj({"e": {"enum": [1, True, None, "x", 1.5, -2]}, "f": {"const": {"a": 1}}}, title="Promise"),
    "9 lives": obj({"Event": obj({"x": STRING}, title="Event"), "none": obj({"x": STRING}, title="None")}),
    "root": obj({"child": {"$ref": "#"}, "children": {"type": "array", "items": {"$ref": "#"}}}),
    "merged": obj(
        {"m": {"allOf": [{"$ref": "#/definitions/a~1b"}, obj({"y": STRING}, required=["y"])]}},
        definitions={"a/b": obj({"x": STRING, "again": {"allOf": [{"$ref": "#/definitions/a~1b"}]}})},
    ),
    "extended": obj({side: {"allOf": [{"$ref": "#"}, obj({"colour": STRING})]} for side in ("left", "right")}),
    "cycles": obj(
        {"t": {"$ref": "#/$defs/Tree"}, "r": {"$ref": "#/$defs/Row"}},
        **{
            "$defs": {
                "Tree": {"anyOf": [STRING, {"type": "array", "items": {"$ref": "#/$defs/Tree"}}]},
                "Row": obj({"rows": {"$ref": "#/$defs/Rows"}, "again": {"$ref": "#/$defs/Rows"}}),
                "Rows": {"type": "array", "items": {"$ref": "#/$defs/Row"}},
            }
        },
    ),
}


def awkward_registry(reverse=False):
    registry, steps = ToolRegistry(), []

    @registry.tool
    def walk(node: Node, colour: Colour = Colour.RED) -> Node | Leaf: ...

    deep = STRING
    for _ in range(50):
        deep = obj({"in": deep})
    for name, schema in {**SCHEMAS, "deep": deep}.items():
        steps.append((name, {"input_schema": schema, "output_schema": schema}))
    for number, text in enumerate(HOSTILE):
        schema = obj({"x": {"enum": [text], "description": text, "default": text}}, title=text, description=text)
        for name in (f"hostile{number}", f"hostile-{number}"):
            steps.append((name, {"description": text, "input_schema": schema, "output_schema": schema}))
    for name, options in reversed(steps) if reverse else steps:
        add_tool(registry, name, print, **options)
    return registry
