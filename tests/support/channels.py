"""Running commands on a bare transport, with no helper."""

import asyncio
from contextlib import aclosing

from ptc_ssh.config.load import resolve_config
from ptc_ssh.transport import create_transport


class Output:
    """A transport's receiver that keeps everything."""

    def __init__(self):
        self.stdout = bytearray()
        self.stderr = bytearray()
        self.status = asyncio.get_running_loop().create_future()

    def stdout_received(self, data):
        self.stdout += data

    def stderr_received(self, data):
        self.stderr += data

    def channel_closed(self, exit_status):
        self.status.set_result(exit_status)


def transport_to(target, prompt=None, **fields):
    return aclosing(create_transport(resolve_config(target, **fields), prompt))


async def run(transport, command, stdin=b""):
    output = Output()
    await transport.open(command, stdin, output)
    await output.status
    return output


async def run_on(target, command="echo ok", **fields):
    """Log in, run one command and return its stdout as text."""
    async with transport_to(target, **fields) as transport:
        return (await run(transport, command)).stdout.decode()
