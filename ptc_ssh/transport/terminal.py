"""Asking at the terminal. Standard input and output are never used: they may belong to a program or a model."""

import asyncio
import os
import termios
import threading
from contextlib import suppress

from ptc_ssh.transport.prompts import Prompt

_POLL_S = 0.03  # macOS cannot watch /dev/tty with an event loop
_one_at_a_time = threading.Lock()


def has_terminal() -> bool:
    """Whether we run in the foreground of a terminal."""
    for fd in (0, 1, 2):
        with suppress(OSError):
            return os.tcgetpgrp(fd) == os.getpgrp()
    return False


async def ask_at_terminal(prompt: Prompt) -> str | None:
    while not _one_at_a_time.acquire(blocking=False):
        await asyncio.sleep(_POLL_S)
    try:
        with open(os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0) as terminal:
            saved = termios.tcgetattr(terminal)
            modes = list(saved)
            modes[3] |= termios.ICANON | termios.ECHONL
            if not prompt.echo:
                modes[3] &= ~termios.ECHO
            termios.tcsetattr(terminal, termios.TCSAFLUSH, modes)
            try:
                terminal.write(prompt.text.encode(errors="replace"))
                while (line := terminal.read(4096)) is None:
                    await asyncio.sleep(_POLL_S)
            finally:
                termios.tcsetattr(terminal, termios.TCSANOW, saved)
        return line.decode(errors="replace").removesuffix("\n") if line else None
    finally:
        _one_at_a_time.release()
