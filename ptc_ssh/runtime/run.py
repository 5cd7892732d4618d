"""One run, from the request for a process to the result.

The first outcome stands, whether the program's `done` or the client's own. Three things can still replace it: output
over the budget, a frame after `done`, and a success whose process could not be confirmed gone.
"""

import asyncio
import contextvars
from collections.abc import Callable
from itertools import chain
from typing import Any

from ptc_ssh.errors import PtcError, SandboxUnavailableError
from ptc_ssh.link.call import Call
from ptc_ssh.link.link import Link
from ptc_ssh.runtime.calls import CONTROL_PORT, Calls
from ptc_ssh.runtime.control import CallFrame, Control, DoneFrame, LogFrame, ProtocolViolation
from ptc_ssh.runtime.exits import Exit, exit_error, timeout_error
from ptc_ssh.runtime.output import Output
from ptc_ssh.runtime.types import Cancellation, Language, RunError, RunResult, RunSpec
from ptc_ssh.services.replies import Alike
from ptc_ssh.services.sandbox import SandboxFacts, explained
from remote_bootstrap.lossless import INT64, JS_SAFE

_LINGER_S = 0.1  # an honest program exits straight after `done`, and needs no cancel
_SLACK_S = 1.0  # beyond the grace period, for the host's answer to travel
_STDERR_TAIL = 2000
_EVIDENCE = 4000

_checked_exit = Alike(Exit)


class Run:
    def __init__(self, link: Link, language: Language, spec: RunSpec) -> None:
        self._link = link
        self._language = language
        self._spec = spec
        self._loop = asyncio.get_running_loop()
        self._deadline = None if spec.timeout_ms is None else self._loop.time() + spec.timeout_ms / 1000
        self._control = Control(spec.bindings, link.config)
        self._output = Output(link.config.max_output_bytes, spec.on_log)
        integers = JS_SAFE if language == "typescript" else INT64
        self._calls = Calls(link, self._control, spec.bindings, integers, self._violated)
        self._call: Call | None = None
        self._exit: Exit | None = None
        self._stderr = b""
        self._unread: list[bytes] = []
        self._outcome: DoneFrame | None = None
        self._callback_error: Exception | None = None
        self._stopped: asyncio.Future[None] = self._loop.create_future()
        self._calls_closed: asyncio.Future[None] | None = None
        self._scheduled: list[asyncio.Handle | asyncio.Task[None]] = []

    async def execute(self) -> RunResult:
        """Do not cancel this: `stop` it."""
        if self._deadline is not None:
            self._scheduled.append(self._loop.call_at(self._deadline, self._time_out))
        if cancellation := self._spec.cancellation:
            self._scheduled.append(self._loop.create_task(self._watch(cancellation)))
        exchange = self._loop.create_task(self._exchange())
        try:
            await asyncio.wait((exchange, self._stopped), return_when=asyncio.FIRST_COMPLETED)
            await self._wind_down(exchange)
        finally:
            for scheduled in self._scheduled:
                scheduled.cancel()
        self._guarded(self._output.flush)
        if self._callback_error:
            raise self._callback_error
        return await self._result()

    def stop(self, error: RunError) -> None:
        """End the run from this side."""
        self._decide(DoneFrame(error=error))
        if not self._stopped.done():
            self._stopped.set_result(None)
            if self._call:
                self._call.cancel()

    async def _exchange(self) -> None:
        spec = self._spec
        try:
            spec.program.encode()  # or the codec would refuse it in its own words
            boot = self._control.boot(spec.program.removeprefix("\ufeff"))
            await self._link.start()
            if spec.cancellation and spec.cancellation.reason is not None:
                self.stop(RunError("abort", spec.cancellation.reason))
            if self._outcome:
                return
            params = {"language": self._language, "cwd": spec.cwd, "timeout_ms": spec.timeout_ms}
            async with self._link.open("programs.run.run", params, policy=spec.sandbox) as call:
                self._call = self._calls.run = call
                call.write_nowait(CONTROL_PORT, boot)
                # The link calls these from its own task, but tools and `on_log` belong in the caller's context.
                in_context = contextvars.copy_context().run
                call.on_data(1, lambda data: in_context(self._guarded, self._output.feed, 1, data))
                call.on_data(2, lambda data: in_context(self._guarded, self._on_stderr, data))
                call.on_data(CONTROL_PORT, lambda data: in_context(self._guarded, self._on_control, data))
                self._loop.call_soon(Exit.model_rebuild)  # The first time takes 20 ms, free while the host works.
                ending = await call.result()
            self._guarded(self._read_control)
            self._exit = _checked_exit(ending)
            if not self._outcome:
                self.stop(exit_error(self._exit, spec, self._link.config, self._stderr))
        except ProtocolViolation as violation:
            self._violated(violation)
        except UnicodeEncodeError as error:
            self.stop(RunError("exception", f"The program's text is not valid Unicode: {error}"))
        except SandboxUnavailableError as error:
            self.stop(RunError("sandbox-unavailable", str(error)))
        except (PtcError, OSError) as error:
            self.stop(RunError("worker-exit", str(error)))

    async def _wind_down(self, exchange: asyncio.Task[None]) -> None:
        """Wait for the process and its calls to be gone, but not for a host that does not answer."""
        if not self._call:
            exchange.cancel()  # still connecting, so nothing has started
        closing = self._close_calls()
        waiting = {task for task in (exchange, closing) if not task.done()}
        if waiting and self._call and self._link.connected:
            _, waiting = await asyncio.wait(waiting, timeout=self._link.config.grace_ms / 1000 + _SLACK_S)
        if waiting:
            if self._call:
                self._calls.give_up()
            await asyncio.wait(waiting)
        if not exchange.cancelled():
            exchange.result()
        closing.result()

    def _decide(self, outcome: DoneFrame) -> None:
        if not self._outcome:
            self._outcome = outcome
            self._close_calls()

    def _close_calls(self) -> asyncio.Future[None]:
        if not self._calls_closed:
            self._calls.close()
            self._calls_closed = self._loop.create_task(self._calls.aclose())
        return self._calls_closed

    def _guarded(self, step: Callable[..., None], *arguments: Any) -> None:
        try:
            step(*arguments)
        except ProtocolViolation as violation:
            self._violated(violation)
        except Exception as error:  # from the caller's `on_log` or dispatcher, and so the caller's to see
            self._callback_error = self._callback_error or error
            self.stop(RunError("abort", str(error)))
        if self._output.overflowed:
            self.stop(RunError("output-limit", ""))

    def _on_stderr(self, data: bytes) -> None:
        self._stderr = (self._stderr + data[-_STDERR_TAIL:])[-_STDERR_TAIL:]
        self._output.feed(2, data)

    def _on_control(self, data: bytes) -> None:
        """A result that the program has had is committed first: what a listener does then governs the next call."""
        self._unread.append(data)
        if len(self._unread) > 1:
            return
        if self._calls.has_unread_outcome:
            self._loop.call_soon(self._guarded, self._read_control)
        else:
            self._read_control()

    def _read_control(self) -> None:
        chunks, self._unread = self._unread, []
        for frame in chain.from_iterable(map(self._control.receive, chunks)):
            if isinstance(frame, CallFrame):
                # A busy loop may not have come to the timer yet.
                if self._deadline is not None and self._loop.time() >= self._deadline:
                    self._time_out()
                if not (self._outcome or self._output.overflowed):
                    self._calls.submit(frame)
            elif isinstance(frame, LogFrame):
                self._output.add([frame.text])
            else:
                self._decide(frame)
                self._scheduled.append(self._loop.call_later(_LINGER_S, self._calls.run.cancel))

    def _violated(self, violation: ProtocolViolation) -> None:
        if not self._stopped.done():
            self._outcome = None
        self.stop(RunError("protocol", f"The program's control channel was broken off: {violation}."))

    def _time_out(self) -> None:
        self.stop(timeout_error(self._spec, self._link.config))

    async def _watch(self, cancellation: Cancellation) -> None:
        await cancellation.wait()
        self.stop(RunError("abort", cancellation.reason or ""))

    async def _with_denial(self, facts: SandboxFacts, message: str) -> SandboxFacts:
        """A denial that the program caught is not seen here."""
        from remote_bootstrap.sandbox.denials import may_be_denial

        return await explained(facts, message, self._link, self._spec.sandbox) if may_be_denial(message) else facts

    async def _result(self) -> RunResult:
        outcome = self._outcome or DoneFrame()
        error = outcome.error
        if not error and not self._exit:
            error = RunError(
                "worker-exit",
                "The program finished, but the host did not confirm that its processes had ended. "
                "Its effects have probably taken place, so check before running it again.",
            )
        if error:
            fits = error.kind != "output-limit" and self._output.fits(error.message)
        else:
            fits = self._output.fits(outcome.value) if outcome.has_value else not self._output.overflowed
        if not fits:
            error = self._output.cut()
        sandbox = self._exit.sandbox if self._exit else SandboxFacts(self._spec.sandbox.mode)
        if error and error.kind == "exception":
            sandbox = await self._with_denial(sandbox, error.message[-_EVIDENCE:])
        if error:
            return RunResult(logs=self._output.logs, error=error, sandbox=sandbox)
        return RunResult(logs=self._output.logs, value=outcome.value, has_value=outcome.has_value, sandbox=sandbox)
