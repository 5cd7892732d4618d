"""The connection to one mounted server. One that has died is started again for the next request."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError

from ptc_ssh.config.mcp_servers import McpServerConfig
from ptc_ssh.errors import ConfigError
from ptc_ssh.tools.results import ToolError
from ptc_ssh.tools.threads import outlast


class Upstream:
    """Its errors may reach a program on the host, so they never quote the address, a header or the environment."""

    def __init__(self, name: str, config: McpServerConfig) -> None:
        self.name = name
        self._config = config
        self._headers = config.headers | (_bearer(config.token_env, name) if config.token_env else {})
        self._held: _Held | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def request[T](self, send: Callable[[Client], Awaitable[T]]) -> T:
        if self._held is None or self._held.released.is_set():
            self._held = _Held()
            task = asyncio.create_task(self._hold(self._held))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        held = self._held
        await held.settled.wait()
        if held.client is None:
            raise self._failure(f"did not start: {held.problem}", "MCP_UNAVAILABLE")
        try:
            return await send(held.client)
        except ConnectionClosedError, SessionNotFoundError:
            held.release()
            problem = "went away, so the outcome is unknown. The next call connects afresh"
            raise self._failure(problem, "MCP_UNAVAILABLE") from None
        except RequestTimeoutError:
            raise self._failure(f"did not answer within its timeout_s, {self._config.timeout_s:g}", "TIMEOUT") from None
        except MCPError as error:
            raise self._failure(f"refused: {error}", "MCP_ERROR") from None

    async def aclose(self) -> None:
        if self._held:
            self._held.release()
        await outlast(asyncio.gather(*self._tasks), lambda: None)

    async def _hold(self, held: _Held) -> None:
        """The client is a task group, which has to end in the task that began it and takes that task down with it."""
        try:
            with held.starting:
                held.starting.deadline = anyio.current_time() + self._config.start_timeout_s
                async with AsyncExitStack() as stack:
                    held.client = await self._connect(stack)
                    held.starting.deadline = float("inf")
                    held.settled.set()
                    await held.released.wait()
            held.problem = f"it did not answer within its start_timeout_s, {self._config.start_timeout_s:g}"
        except Exception as error:
            held.problem = self._describe(error)
        finally:
            held.released.set()
            held.settled.set()

    async def _connect(self, stack: AsyncExitStack) -> Client:
        config = self._config
        if config.url is not None:
            timeout = httpx2.Timeout(config.start_timeout_s, read=None)
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=self._headers, timeout=timeout))
            transport = streamable_http_client(config.url, http_client=http)
        else:
            assert config.command is not None
            env = {name: os.environ[name] for name in config.pass_env if name in os.environ} | config.env
            launch = StdioServerParameters(command=config.command, args=list(config.args), env=env, cwd=config.cwd)
            transport = stdio_client(launch, errlog=sys.__stderr__ or sys.stderr)
        # The registry checks results against their schemas.
        client = Client(transport, read_timeout_seconds=config.timeout_s, validate_tool_results=False, cache=None)
        return await stack.enter_async_context(client)

    def _describe(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, OSError) and self._config.command:
            return f"{error.filename or self._config.command}: {error.strerror}"
        if isinstance(error, ConnectionClosedError) and self._config.command:
            return "it exited; see what it wrote to stderr"
        return str(error) if isinstance(error, MCPError) else f"{type(error).__name__}; check its settings"

    def _failure(self, problem: str, code: str) -> ToolError:
        return ToolError(f"The MCP server {self.name} {problem.rstrip('.')}.", code)


class _Held:
    def __init__(self) -> None:
        self.client: Client | None = None
        self.problem = ""
        self.starting = anyio.CancelScope()
        self.settled = asyncio.Event()
        self.released = asyncio.Event()

    def release(self) -> None:
        self.released.set()
        if self.client is None:
            self.starting.cancel()


def _bearer(variable: str, server: str) -> dict[str, str]:
    if not (value := os.environ.get(variable, "").strip()):
        raise ConfigError(f"The MCP server {server} takes its token from {variable}, which is not set.")
    return {"Authorization": f"Bearer {value}"}
