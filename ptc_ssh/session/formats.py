"""Tool definitions and results in the shapes that model APIs and MCP take."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any, Literal, get_args

from ptc_ssh.tools.content import Block, Image, Text
from ptc_ssh.tools.context import copy_json
from ptc_ssh.tools.results import ToolResult
from ptc_ssh.tools.schema import Schema
from ptc_ssh.tools.tool import BaseTool

Format = Literal["anthropic", "openai", "mcp"]
Json = dict[str, Any]

_EMPTY = Text("(no output)")


def check_format(format: str) -> None:
    if format not in get_args(Format):
        raise ValueError(f"format must be 'anthropic', 'openai' or 'mcp', not {format!r}")


def definition(tool: BaseTool, format: Format) -> Json:
    named, parameters = {"name": tool.name, "description": tool.description}, copy_json(tool.parameters)
    if format == "anthropic":
        return {**named, "input_schema": parameters}
    if format == "openai":
        return {"type": "function", "function": {**named, "parameters": parameters}}
    annotations = {"readOnlyHint": tool.read_only}
    if tool.destructive is not None:
        annotations["destructiveHint"] = tool.destructive
    output = {"outputSchema": {**copy_json(tool.output_schema), "type": "object"}} if _is_structured(tool) else {}
    return {**named, "inputSchema": parameters, **output, "annotations": annotations}


def anthropic_messages(results: Iterable[ToolResult]) -> list[Json]:
    content = [
        {
            "type": "tool_result",
            "tool_use_id": result.call_id,
            "content": [_anthropic_block(block) for block in _shown(result)],
            "is_error": result.is_error,
        }
        for result in results
    ]
    return [{"role": "user", "content": content}] if content else []


def openai_messages(results: Iterable[ToolResult]) -> list[Json]:
    """Chat Completions takes only text from a tool, so images follow in a user message."""
    messages: list[Json] = []
    images: list[Json] = []
    for result in results:
        messages.append({"role": "tool", "tool_call_id": result.call_id, "content": result.text or _EMPTY.text})
        for block in result.blocks:
            if isinstance(block, Image):
                images.append({"type": "text", "text": f"An image from the tool call {result.call_id}:"})
                url = f"data:{block.media_type};base64,{_base64(block)}"
                images.append({"type": "image_url", "image_url": {"url": url}})
    return [*messages, {"role": "user", "content": images}] if images else messages


def mcp_result(result: ToolResult, tool: BaseTool | None) -> Json:
    content = [
        {"type": "text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "image", "data": _base64(block), "mimeType": block.media_type}
        for block in _shown(result)
    ]
    structured = {"structuredContent": result.value} if tool and _is_structured(tool) and not result.error else {}
    return {"content": content, **structured, "isError": result.is_error}


def _is_structured(tool: BaseTool) -> bool:
    """MCP takes an output schema only for an object."""
    return _is_object(tool.output_schema or {})


def _is_object(schema: Schema | bool) -> bool:
    if isinstance(schema, bool):
        return False
    branches = schema.get("anyOf") or schema.get("oneOf")
    return schema.get("type") == "object" or (branches is not None and all(map(_is_object, branches)))


def _shown(result: ToolResult) -> list[Block]:
    """APIs refuse a blank text block."""
    return [block for block in result.blocks if isinstance(block, Image) or block.text.strip()] or [_EMPTY]


def _anthropic_block(block: Block) -> Json:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    return {"type": "image", "source": {"type": "base64", "media_type": block.media_type, "data": _base64(block)}}


def _base64(image: Image) -> str:
    return b64encode(image.data).decode()
