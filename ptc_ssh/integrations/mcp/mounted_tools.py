"""A mounted server's tools and resources, as tools of a registry."""

import hashlib
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from typing import Any

import mcp_types as types

from ptc_ssh.integrations.mcp.upstream import Upstream
from ptc_ssh.tools.content import Block, Image, Output, Text, default_rendering, text_of
from ptc_ssh.tools.context import ToolContext
from ptc_ssh.tools.results import ToolError
from ptc_ssh.tools.schema import array, integer, nonblank, record, string
from ptc_ssh.tools.tool import Tool

_MAX_NAME = 64
_MAX_PAGES = 1000
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_ABOUT = {"title": string(), "description": string(), "mimeType": string()}
_RESOURCE = record({"uri": string(), "name": string()}, {**_ABOUT, "size": integer()}, title="McpResource")
_TEMPLATE = record({"uriTemplate": string(), "name": string()}, _ABOUT, title="McpResourceTemplate")
_CONTENT = record(
    {"uri": string()}, {"mimeType": string(), "text": string(), "blob": string("Base64.")}, title="McpResourceContent"
)


def local_name(server: str, tool: str) -> str:
    """Model APIs take only some characters, and only so many. A name that had to change stays unique."""
    name = f"mcp__{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= _MAX_NAME:
        return name
    return f"{plain[: _MAX_NAME - 7]}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


async def list_all(upstream: Upstream, what: str) -> list[Any]:
    """Every page of `tools`, `resources` or `resource_templates`."""
    found: list[Any] = []
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await upstream.request(lambda client: getattr(client, f"list_{what}")(cursor=cursor))
        found += getattr(page, what)
        if not (cursor := page.next_cursor):
            return found
    raise ToolError(f"The MCP server {upstream.name} lists over {_MAX_PAGES} pages of {what}.", "MCP_ERROR")


def server_tool(upstream: Upstream, listed: types.Tool) -> Tool:
    """Programs get the structured result where the server declares its schema, and the text otherwise."""

    async def body(arguments: dict[str, Any], ctx: ToolContext) -> Output:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            if message:
                ctx.log(message)

        # A program's logs are its output, so only a direct call reports progress.
        progress = report if ctx.caller.on_log and ctx.parent_id is None else None
        result = await upstream.request(lambda client: client.call_tool(listed.name, arguments, None, progress))
        content, structured = list(_blocks(result.content)), result.structured_content
        if not content and structured is not None:
            content = [Text(default_rendering(structured))]
        if result.is_error:
            raise ToolError(text_of(content) or f"{listed.name} failed, and its server gave no reason.")
        return Output(structured if listed.output_schema else text_of(content), content)

    hints = listed.annotations or types.ToolAnnotations()
    return Tool(
        name=local_name(upstream.name, listed.name),
        description=listed.description or listed.title or "",
        input_schema=listed.input_schema,
        output_schema=listed.output_schema or string(),
        parallel=hints.read_only_hint is True,
        read_only=hints.read_only_hint is True,
        destructive=hints.destructive_hint,
        body=body,
    )


def resource_tools(upstream: Upstream) -> dict[str, Tool]:
    async def resources(_: dict[str, Any], __: ToolContext) -> Any:
        return _plain(await list_all(upstream, "resources"), _RESOURCE)

    async def templates(_: dict[str, Any], __: ToolContext) -> Any:
        return _plain(await list_all(upstream, "resource_templates"), _TEMPLATE)

    async def read(arguments: dict[str, Any], _: ToolContext) -> Output:
        contents = (await upstream.request(lambda client: client.read_resource(arguments["uri"]))).contents
        return Output(_plain(contents, _CONTENT), [_resource_block(content) for content in contents])

    offers = {
        "list_resources": ("List the resources of {}.", {}, _RESOURCE, resources),
        "list_resource_templates": ("List the URI templates of {}, to fill in and read.", {}, _TEMPLATE, templates),
        "read_resource": ("Read a resource of {}.", {"uri": nonblank()}, _CONTENT, read),
    }
    return {
        name: Tool(
            name=local_name(upstream.name, name),
            description=description.format(f"the MCP server {upstream.name}"),
            input_schema={**record(parameters), "additionalProperties": False},
            output_schema=array(item),
            parallel=True,
            read_only=True,
            body=body,
        )
        for name, (description, parameters, item, body) in offers.items()
    }


def _plain(models: Iterable[Any], schema: dict[str, Any]) -> list[dict[str, Any]]:
    dumps = (model.model_dump(mode="json", by_alias=True, exclude_none=True) for model in models)
    return [{name: dump[name] for name in schema["properties"] if name in dump} for dump in dumps]


def _blocks(content: Iterable[types.ContentBlock]) -> Iterator[Block]:
    for block in content:
        if isinstance(block, types.TextContent):
            yield Text(block.text)
        elif isinstance(block, types.EmbeddedResource):
            yield _resource_block(block.resource)
        elif isinstance(block, types.ResourceLink):
            yield Text(f"[resource {block.name}: {block.uri}]")
        else:
            yield _binary_block(block.data, block.mime_type)


def _resource_block(resource: types.TextResourceContents | types.BlobResourceContents) -> Block:
    if isinstance(resource, types.TextResourceContents):
        return Text(resource.text)
    return _binary_block(resource.blob, resource.mime_type)


def _binary_block(encoded: str, media_type: str | None) -> Block:
    data = b64decode(encoded)
    if media_type in _IMAGE_TYPES:
        return Image(data, media_type)
    return Text(f"[{len(data)} bytes of {media_type or 'binary data'}, which cannot be shown]")
