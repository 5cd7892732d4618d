"""Mounting MCP servers into a registry. They run on this machine, and programs on the host call them as tools."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from ptc_ssh.config.file import ConfigFile, read_config_file
from ptc_ssh.config.mcp_servers import McpServerConfig
from ptc_ssh.config.validate import suggestion, validate
from ptc_ssh.errors import ConfigError, PtcError
from ptc_ssh.integrations.mcp.mounted_tools import list_all, resource_tools, server_tool
from ptc_ssh.integrations.mcp.upstream import Upstream
from ptc_ssh.tools.registry import ToolRegistry
from ptc_ssh.tools.threads import outlast
from ptc_ssh.tools.tool import Tool

logger = logging.getLogger("ptc_ssh.mcp")


@asynccontextmanager
async def mount(registry: ToolRegistry, name: str, **settings: Any) -> AsyncIterator[list[str]]:
    """Within the block, `registry` has the server's tools, as `mcp__NAME__TOOL`. Gives those names.

    `settings` are the keys of an `[mcp_servers.NAME]` table. A server that does not start raises a `PtcError`.
    """
    config = validate(ConfigFile, {"mcp_servers": {name: settings}}).mcp_servers[name]
    async with _mounted(registry, name, config) as names:
        yield names


@asynccontextmanager
async def mount_configured(
    registry: ToolRegistry, config_file: str | os.PathLike[str] | None = None
) -> AsyncIterator[list[str]]:
    """Mount all of the config file's servers at once. One that does not start is logged and left out."""

    async def start(name: str, config: McpServerConfig) -> None:
        try:
            names.extend(await stacks[name].enter_async_context(_mounted(registry, name, config)))
        except PtcError as error:
            logger.warning("%s Its tools are left out.", error)

    servers = read_config_file(config_file).mcp_servers
    stacks = {name: AsyncExitStack() for name in servers}
    names: list[str] = []
    try:
        async with asyncio.TaskGroup() as starting:
            for name, config in servers.items():
                starting.create_task(start(name, config))
        yield sorted(names)
    finally:
        await outlast(asyncio.gather(*(stack.aclose() for stack in stacks.values())), lambda: None)


@asynccontextmanager
async def _mounted(registry: ToolRegistry, name: str, config: McpServerConfig) -> AsyncIterator[list[str]]:
    async with AsyncExitStack() as stack:
        upstream = Upstream(name, config)
        stack.push_async_callback(upstream.aclose)
        names = []
        for tool in _chosen(await _offered(upstream), name, config):
            if tool.name in registry.tools:
                raise ConfigError(f"The registry has {tool.name} already; mount this server under another name.")
            try:
                stack.enter_context(registry.add(tool))
                names.append(tool.name)
            except ValueError as error:
                logger.warning("A tool of the MCP server %s is left out: %s", name, error)
        yield names


async def _offered(upstream: Upstream) -> dict[str, Tool]:
    async def capabilities(client: Any) -> Any:
        return client.server_capabilities

    has = await upstream.request(capabilities)
    listed = await list_all(upstream, "tools") if has.tools else []
    offered = resource_tools(upstream) if has.resources else {}
    return offered | {tool.name: server_tool(upstream, tool) for tool in listed}


def _chosen(offered: dict[str, Tool], server: str, config: McpServerConfig) -> list[Tool]:
    for name in config.tools or ():
        if name not in offered:
            raise ConfigError(f"The MCP server {server} has no tool named {name!r}.{suggestion(name, offered)}")
    return [tool for name, tool in offered.items() if config.tools is None or name in config.tools]
