"""A small MCP server for the tests to mount. It serves stdio, or HTTP on the socket whose descriptor it is given."""

import asyncio
import os
import socket
import sys

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import BaseModel

server = MCPServer("tracker", log_level="CRITICAL")
four_at_once = asyncio.Barrier(4)


class Ticket(BaseModel):
    number: int
    open: bool


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def ticket(number: int) -> Ticket:
    """Look a ticket up. It answers only once four calls are waiting."""
    await four_at_once.wait()
    return Ticket(number=number, open=number % 2 == 1)


@server.tool(name="token.length")
def token_length() -> int:
    return len(os.environ.get("TRACKER_TOKEN", ""))


@server.tool()
def chart() -> Image:
    return Image(data=b"a picture", format="png")


@server.tool()
def refuse() -> str:
    raise ToolError("the tracker is read-only today")


@server.tool()
def crash() -> str:
    os._exit(1)


@server.tool()
async def stall() -> str:
    await asyncio.Event().wait()


@server.resource("tracker://guide")
def guide() -> str:
    return "Be brief."


@server.resource("tracker://tickets/{number}")
def ticket_text(number: int) -> str:
    return f"Ticket {number}"


if len(sys.argv) == 1:
    server.run()
else:
    import uvicorn
    from starlette.responses import Response

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        allowed = scope["type"] != "http" or dict(scope["headers"]).get(b"authorization") == b"Bearer opensesame"
        await (inner if allowed else Response(status_code=401))(scope, receive, send)

    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([socket.socket(fileno=int(sys.argv[1]))])
