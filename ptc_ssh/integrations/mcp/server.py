"""Sessions' tools as an MCP server."""

import asyncio
import itertools
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from ptc_ssh.integrations.mcp.calls import RunningCall
from ptc_ssh.integrations.mcp.catalog import Catalog
from ptc_ssh.integrations.mcp.questions import Question
from ptc_ssh.integrations.mcp.stdio import as_reply, serve_on_stdio
from ptc_ssh.session.session import Session
from ptc_ssh.tools.tool import RUN_CODE
from ptc_ssh.tracing import active_tracer

Reply = types.CallToolResult | types.InputRequiredResult | dict[str, Any]
Request = ServerRequestContext[Any]

_KEPT_S = 3600
_MAX_ROUNDS = 10  # The official clients give a request up after this many questions.
_ANSWER_KEY = "approval"


async def serve_stdio(sessions: Mapping[str, Session]) -> None:
    """Serve until the client closes stdin. With several sessions, their keys prefix the tools' names."""
    catalog = Catalog(sessions)
    handlers = _Handlers(catalog)
    server = Server(
        "ptc-ssh",
        version=version("ptc-ssh"),
        instructions=catalog.instructions,
        on_list_tools=handlers.list_tools,
    )
    server.add_request_handler("tools/call", types.CallToolRequestParams, handlers.call_tool)
    if active_tracer() is None:
        server.middleware.clear()  # It holds only the SDK's tracing, which takes time even with nobody listening.
    await serve_on_stdio(server)


@dataclass
class _Parked:
    """A call between requests. If nobody comes back for it, it is cancelled and forgotten."""

    call: RunningCall
    expiry: asyncio.TimerHandle
    run_id: str | None
    question: Question | None
    rounds: int


class _Handlers:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._parked: dict[str, _Parked] = {}
        self._run_numbers = itertools.count(1)

    async def list_tools(self, _: Request, __: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": self._catalog.definitions()})

    async def call_tool(self, request: Request, params: types.CallToolRequestParams) -> Reply:
        found, arguments = self._catalog.find(params.name), params.arguments or {}
        if found is None:
            return _error(f"Say which host: call one of {', '.join(self._catalog.spellings(params.name))}.")
        session, name = found
        if params.request_state is not None:
            parked = self._unpark(params.request_state, session, name)
            if parked is None:
                return _error("That question has been answered already, or has expired.")
            if parked.question:
                parked.question.settle((params.input_responses or {}).get(_ANSWER_KEY))
            return await self._attend(request, parked.call, parked.run_id, parked.rounds)
        if name == RUN_CODE:
            resume, stop = arguments.pop("resume", None), arguments.pop("stop", None)
            if resume:
                return await self._resume(request, session, str(resume), stop is True, bool(arguments.get("code")))
        return await self._attend(request, RunningCall(session, name, arguments, request.session), None, 0)

    async def _resume(self, request: Request, session: Session, run_id: str, stop: bool, has_code: bool) -> Reply:
        if has_code:
            return _error("Give code or resume, not both.")
        parked = self._unpark(run_id, session, RUN_CODE)
        if parked is None:
            return _error(f"No program {run_id[:80]!r} is waiting: its result was given already, or has expired.")
        if stop and parked.call.cancellation:
            parked.call.cancellation.cancel("stopped on request")
        return await self._attend(request, parked.call, run_id, 0)

    async def _attend(self, request: Request, call: RunningCall, run_id: str | None, rounds: int) -> Reply:
        # A command needs no limit here: the host itself turns it into a job.
        patience_ms = call.session.patience_ms if call.name == RUN_CODE else None
        try:
            outcome = await call.attend(request.session, patience_ms and patience_ms / 1000)
        except BaseException:
            if run_id is None:
                await call.stop()
            else:  # As with a job, only the wait was cancelled.
                self._park(run_id, call, run_id)
            raise
        if isinstance(outcome, Question) and (rounds < _MAX_ROUNDS or patience_ms is None):
            state = secrets.token_urlsafe()
            self._park(state, call, run_id, outcome, rounds + 1)
            question: types.InputRequests = {_ANSWER_KEY: outcome.as_input_request()}
            return types.InputRequiredResult(input_requests=question, request_state=state)
        if outcome is None or isinstance(outcome, Question):
            run_id = run_id or f"run-{next(self._run_numbers)}"
            self._park(run_id, call, run_id)
            return _text(_still_running(call, run_id))
        return as_reply(call.session.tool_results([outcome], "mcp")[0])

    def _park(
        self, key: str, call: RunningCall, run_id: str | None, question: Question | None = None, rounds: int = 0
    ) -> None:
        expiry = asyncio.get_running_loop().call_later(_KEPT_S, lambda: self._parked.pop(key).call.task.cancel())
        self._parked[key] = _Parked(call, expiry, run_id, question, rounds)

    def _unpark(self, key: str, session: Session, name: str) -> _Parked | None:
        parked = self._parked.get(key)
        if parked is None or parked.call.session is not session or parked.call.name != name:
            return None
        parked.expiry.cancel()
        return self._parked.pop(key)


def _still_running(call: RunningCall, run_id: str) -> str:
    note = (
        f"[Still running after {time.monotonic() - call.began:.0f} s, now as {run_id}. Do not start it again. "
        f'Call this tool with resume: "{run_id}" and no code to wait for its result; add stop: true to end it.]'
    )
    return "\n".join([*call.output, note])


def _text(text: str, *, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)


def _error(message: str) -> types.CallToolResult:
    return _text(f"Error: {message}", is_error=True)
