"""The least that MCP costs: the SDK's server on our stdio, answering every call with the result in `argv[1]`."""

import asyncio
import json
import sys

import mcp_types as types
from mcp.server.lowlevel import Server

from ptc_ssh.integrations.mcp.stdio import as_reply, serve_on_stdio


async def serve(result):
    async def call_tool(request, params):
        return result

    async def list_tools(request, params):
        return types.ListToolsResult(tools=[types.Tool(name="read", input_schema={"type": "object"})])

    server = Server("floor", on_list_tools=list_tools)
    server.add_request_handler("tools/call", types.CallToolRequestParams, call_tool)
    server.middleware.clear()
    await serve_on_stdio(server)


if __name__ == "__main__":
    asyncio.run(serve(as_reply(json.loads(sys.argv[1]))))
