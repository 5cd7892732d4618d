"""Carry the questions of `ssh`, also of one inside a ProxyCommand, to whoever answers ours."""

import asyncio
import os
import shlex
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from ptc_ssh.errors import AuthenticationError
from ptc_ssh.transport.login import Login
from ptc_ssh.transport.prompts import PromptKind

# With no answer it waits until `ssh` has been ended, since `ssh` takes a failure for an empty password.
_CLIENT = """
import os, select, socket, sys
if os.environ.get("SSH_ASKPASS_PROMPT") != "none":
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(sys.argv[1])
        link.sendall(os.fsencode(" ".join(sys.argv[2:])))
        link.shutdown(socket.SHUT_WR)
        answer = link.makefile("rb").read()
    sys.stdout.buffer.write(answer)
    if not answer:
        output = select.poll()
        output.register(1, select.POLLHUP)
        output.poll()
"""


def private_folder() -> tempfile.TemporaryDirectory[str]:
    """For sockets. The runtime folder, where there is one, is outside what sandboxes may write."""
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    return tempfile.TemporaryDirectory(prefix="ptc-ssh-", dir=runtime if os.access(runtime, os.W_OK) else None)


@asynccontextmanager
async def askpass(login: Login, host: str) -> AsyncIterator[dict[str, str]]:
    """Give the environment for programs that log in within the block.

    A declined password ends the block with `AuthenticationError`, since `ssh` would go on to try an empty one.
    """
    if not login.can_ask:
        yield {**os.environ, "SSH_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "force"}
        return

    callers: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Queue()
    with private_folder() as folder:
        address, script = f"{folder}/socket", Path(folder, "askpass")
        script.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-IS", "-c", _CLIENT, address])} "$@"\n')
        script.chmod(0o700)
        server = await asyncio.start_unix_server(lambda *caller: callers.put_nowait(caller), address)
        try:
            async with asyncio.TaskGroup() as group:
                answering = group.create_task(_answer(login, host, callers))
                yield {**os.environ, "SSH_ASKPASS": str(script), "SSH_ASKPASS_REQUIRE": "force"}
                answering.cancel()
        except ExceptionGroup as failures:
            first = failures.exceptions[0]
            raise first from first.__cause__
        finally:
            server.close()


async def _answer(
    login: Login, host: str, callers: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]]
) -> None:
    while True:
        reader, writer = await callers.get()
        try:
            text = (await reader.read()).decode(errors="replace")
            kind = _kind(text)
            answer = await login.ask(host, kind, text, echo=kind == "host-key")
            if answer is None and kind in ("password", "challenge"):
                raise AuthenticationError(f"{host} asked for a password or a code, and none was given.")
            writer.write(f"{answer or ''}\n".encode())
        finally:
            writer.close()


def _kind(text: str) -> PromptKind:
    # A server's own question always starts with "(user@host)", so it cannot pose as one of these.
    if text.startswith(("The authenticity of host", "Please type 'yes'")):
        return "host-key"
    if text.startswith(("Enter passphrase", "Enter PIN")):
        return "passphrase"
    return "password" if text.endswith("'s password: ") and not text.startswith("(") else "challenge"
