"""Running one case in either language."""

import asyncio
import textwrap

import pytest

from ptc_ssh.runtime.types import Binding, ErrorClass, RunRequest
from tests.support.tools import tool_path

both_languages = pytest.mark.parametrize("language", ["python", "typescript"])


class Programs:
    """A runtime with a namespace `lab`. `calls` has the argument of each call to `echo` and `hang`."""

    def __init__(self, backend, language):
        self.backend = backend
        self.language = language
        self.runtime = backend.runtime(language)
        self.calls = []
        self.hanging = asyncio.Event()
        self.functions = {"echo": self._echo, "hang": self._hang, "fail": self._fail}

    def pick(self, python, typescript=None):
        return python if self.language == "python" or typescript is None else typescript

    def spec(self, python, typescript=None, **fields):
        fields.setdefault("bindings", [Binding("lab", self.functions, ErrorClass("LabError", "member"))])
        fields.setdefault("timeout_ms", 30_000)
        program = textwrap.dedent(self.pick(python, typescript)).lstrip("\n")
        return self.runtime.resolve(RunRequest(program=program, **fields))

    async def run(self, python, typescript=None, **fields):
        return await self.runtime.run(self.spec(python, typescript, **fields))

    async def value(self, python, typescript=None, **fields):
        result = await self.run(python, typescript, **fields)
        assert result.error is None, result.error.message
        assert result.has_value, result
        return result.value

    async def failure(self, kind, python, typescript=None, **fields):
        """The result of a run that must fail in this way."""
        result = await self.run(python, typescript, **fields)
        assert result.error is not None and result.error.kind == kind, result
        assert not result.has_value
        return result

    async def still_work(self):
        assert await self.value("return 1") == 1

    async def _echo(self, args):
        self.calls.append(args)
        return args

    async def _hang(self, args):
        self.calls.append(args)
        self.hanging.set()
        await asyncio.Event().wait()

    def _fail(self, args):
        raise RuntimeError("the lab is closed")


class OnHost:
    """A dispatcher that has the helper run the operation which each call names."""

    def __init__(self):
        self.tasks = []

    def submit(self, call):
        self.tasks.append(asyncio.create_task(self.serve(call)))

    async def serve(self, call):
        return await call.run_on_host(*call.args, policy=None, owner=None)

    async def aclose(self):
        self.copies = await asyncio.gather(*self.tasks, return_exceptions=True)


async def open_programs(connect, language, **fields):
    fields.setdefault("node", str(tool_path("node/bin/node")))
    return Programs(await connect(**fields), language)
