"""Serves a program's `tools`: each call goes through the scheduler and the pipeline."""

from collections import Counter, deque
from collections.abc import Sequence

from ptc_ssh.runtime.types import ProgramCall
from ptc_ssh.session.hints import hint_of
from ptc_ssh.tools.content import Block, Image, Text
from ptc_ssh.tools.context import ToolContext
from ptc_ssh.tools.execution import Execution
from ptc_ssh.tools.scheduler import Scheduler

_RECENT = 20
_MAX_IMAGES = 20
_MAX_CONTEXTS = 1000


class ToolDispatcher:
    """All that it remembers is bounded, however many calls the program makes."""

    def __init__(self, run: ToolContext) -> None:
        self.approval_s = 0.0
        self._run = run
        self._caller = run.nested()
        self._scheduler = Scheduler(run.backend.config.max_parallel_sub_calls, self._commit, eager=True)
        self._submitted = 0
        self._counts: Counter[str] = Counter()
        self._recent: deque[tuple[str, str, str | None]] = deque(maxlen=_RECENT)
        self._images = self._left_out = 0

    def submit(self, call: ProgramCall) -> None:
        self._submitted += 1
        args = {} if call.args is None else call.args
        ctx = ToolContext(self._caller, f"{self._run.call_id}:ptc:{self._submitted}", call.name, args)
        self._scheduler.submit(Execution(ctx, call))

    async def aclose(self) -> None:
        self._scheduler.stop()
        await self._scheduler.drain()
        if self._left_out:
            limits = f"{_MAX_IMAGES} images and {_MAX_CONTEXTS} notes"
            self._run.add_context(f"[{self._left_out} more were left out: a program brings back at most {limits}.]")

    def describe_calls(self) -> str:
        """What a model must know before it runs a failed program again."""
        total = self._counts.total()
        if not total:
            return ""
        lines = ["Tool calls made before that (nothing is undone):"]
        if total > _RECENT:
            counts = ", ".join(f"{name} {count}" for name, count in self._counts.most_common(_RECENT))
            lines.append(f"{total} in all ({counts}). The last {_RECENT}:")
        for number, (name, hint, code) in enumerate(self._recent, total - len(self._recent) + 1):
            ending = {None: "completed", "ABORTED": "cancelled while running"}.get(code) or f"failed ({code})"
            lines.append(f"{number}. {name}{f' {hint!r}' if hint else ''}: {ending}")
        return "\n".join(lines)

    def _commit(self, call: Execution) -> None:
        ctx, outcome, program = call.ctx, call.outcome, call.program
        assert program is not None
        error = outcome.error
        if not call.direct and not ctx.cancelled:
            if error:
                program.fail(error.message)
            else:
                program.reply(outcome.value)
        self.approval_s += ctx.approval_s
        if not error or error.code != "ABORTED_BEFORE_DISPATCH":
            self._counts[ctx.name] += 1
            self._recent.append((ctx.name, hint_of(ctx.name, program.args), error.code if error else None))
        if outcome.has_image:
            self._defer(outcome.content)
        if ctx.contexts:
            self._defer(ctx.contexts)

    def _defer(self, content: Sequence[Block]) -> None:
        deferred = self._run.contexts
        for block in content:
            self._images += isinstance(block, Image)
            if len(deferred) < _MAX_CONTEXTS and (isinstance(block, Text) or self._images <= _MAX_IMAGES):
                deferred.append(block)
            else:
                self._left_out += 1
