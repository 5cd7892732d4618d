"""A tool call that can outlast the request which began it.

Since 2026-07-28 a server asks by ending the request, and the client sends it again with the answer. A program that
runs too long is handed back in the same way. Meanwhile the call goes on here, in a task of its own.
"""

import asyncio
import time
from collections import deque
from typing import Any

import anyio
from mcp import MCPError
from mcp.server.session import ServerSession

from ptc_ssh.integrations.mcp.questions import FORMS, SCHEMA, Question
from ptc_ssh.runtime.types import Cancellation
from ptc_ssh.session.session import Session
from ptc_ssh.tools.decisions import ApprovalRequest
from ptc_ssh.tools.results import ToolResult
from ptc_ssh.tools.tool import RUN_CODE

_HEARTBEAT_S = 5
_PROGRESS_GAP_S = 0.1
_KEPT_LINES = 40
_KEPT_COLUMNS = 500


class RunningCall:
    def __init__(self, session: Session, name: str, arguments: dict[str, Any], client: ServerSession) -> None:
        self.session = session
        self.name = name
        self.began = time.monotonic()
        self.cancellation = Cancellation() if name == RUN_CODE else None
        """Ends a program so that its result still says what it did."""
        self.output: deque[str] = deque(maxlen=_KEPT_LINES)
        self._unreported: deque[str] = deque(maxlen=_KEPT_LINES)
        self._questions: list[Question] = []
        self._changed = asyncio.Event()
        approver = self._ask if client.check_client_capability(FORMS) else None
        self.task: asyncio.Task[ToolResult] = asyncio.create_task(
            session.call(name, arguments, approver=approver, on_log=self._log, cancellation=self.cancellation)
        )
        self.task.add_done_callback(lambda _: self._changed.set())

    async def attend(self, client: ServerSession, patience_s: float | None) -> ToolResult | Question | None:
        """Report progress until the call ends, has a question that needs a new request, or outlasts the patience."""
        deadline = None if patience_s is None else time.monotonic() + patience_s
        reported = time.monotonic() - _PROGRESS_GAP_S
        while not self.task.done():
            now = time.monotonic()
            if question := next((each for each in self._questions if not each.verdict.done()), None):
                if not client.can_send_request:
                    return question
                await self._elicit(client, question)
                continue
            if deadline is not None and now >= deadline:
                return None
            due = reported + (_PROGRESS_GAP_S if self._unreported else _HEARTBEAT_S)
            if now >= due:
                reported = now
                await self._report(client)
                continue
            self._changed.clear()
            alarm = asyncio.get_running_loop().call_later(min(due, deadline or due) - now, self._changed.set)
            try:
                await self._changed.wait()
            finally:
                alarm.cancel()
        return self.task.result()

    async def stop(self) -> None:
        """Returns once what the call started has ended."""
        self.task.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([self.task])

    async def _elicit(self, client: ServerSession, question: Question) -> None:
        """The question is withdrawn if the call stops waiting for it."""
        asking = asyncio.create_task(client.elicit_form(question.message, SCHEMA))
        try:
            either: list[asyncio.Future[Any]] = [asking, question.verdict]
            while not (await asyncio.wait(either, timeout=_HEARTBEAT_S, return_when=asyncio.FIRST_COMPLETED))[0]:
                await self._report(client)
            if not question.verdict.done():
                question.settle(asking.result())
        except (MCPError, ValueError) as error:
            question.verdict.set_exception(error)
        finally:
            asking.cancel()

    async def _report(self, client: ServerSession) -> None:
        elapsed = time.monotonic() - self.began
        message = "\n".join(self._unreported) or f"{self.name} has run for {elapsed:.0f} s"
        self._unreported.clear()
        await client.report_progress(elapsed, None, message)

    async def _ask(self, request: ApprovalRequest) -> bool:
        question = Question(request, self.session.backend.name, asyncio.get_running_loop().create_future())
        self._questions.append(question)
        self._changed.set()
        try:
            return await question.verdict
        finally:
            self._questions.remove(question)

    def _log(self, text: str) -> None:
        line = text if len(text) <= _KEPT_COLUMNS else f"{text[:_KEPT_COLUMNS]}..."
        if not self._unreported:
            self._changed.set()
        self.output.append(line)
        self._unreported.append(line)
