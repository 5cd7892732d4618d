"""A session that never connects, and a stand-in for a program, for testing the registry without a host."""

import asyncio

import ptc_ssh
from ptc_ssh.session.dispatch import ToolDispatcher
from ptc_ssh.tools.context import ToolContext


def offline_session(registry=None, config=None, **options):
    """Its backend is a workspace that does not exist, so anything that did connect would fail."""
    backend = ptc_ssh.connect("local:/nonexistent/ptc-ssh-test", **(config or {}))
    return ptc_ssh.Session(backend, registry, **options)


def add_tool(registry, name, body, **options):
    return registry.add(ptc_ssh.Tool(name=name, body=body, **options))


class FakeCall:
    def __init__(self, program, name, args):
        self.name, self.args, self.answer = name, args, asyncio.get_running_loop().create_future()
        self._program = program

    def reply(self, value):
        self._program.answered.append(self)
        self.answer.set_result(("value", value))

    def fail(self, message):
        self._program.answered.append(self)
        self.answer.set_result(("error", message))

    async def run_on_host(self, op, params, *, policy, owner, copy):
        self.answer.set_result(("direct", params))
        return await self._program.host(params)


class FakeProgram:
    """Makes calls as the runtime does. `host` plays the helper's part in a direct call."""

    def __init__(self, session, host=None):
        self.run = ToolContext(session._caller({}), "run", "run_code", {})
        self.dispatcher = ToolDispatcher(self.run)
        self.answered = []
        self.host = host

    def call(self, name, /, **args):
        call = FakeCall(self, name, args)
        self.dispatcher.submit(call)
        return call.answer


async def settle():
    """Let everything that can run without a timer run."""
    for _ in range(20):
        await asyncio.sleep(0)
