"""A model's interactive shell: its scrollback, and knowing when what it was sent has been dealt with."""

from __future__ import annotations

import os
import re
import threading
import time

from remote_bootstrap import descriptors
from remote_bootstrap.failures import Failure
from remote_bootstrap.processes import lookup, tree
from remote_bootstrap.processes.collect import Tail, decode
from remote_bootstrap.processes.command import Command, time_left
from remote_bootstrap.terminals import pty
from remote_bootstrap.terminals.screen import plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from remote_bootstrap.helper.call import Call

ROWS, COLUMNS = 40, 160
SCROLLBACK_BYTES = 4 * 1024 * 1024
# Without readline, a tab or a long line arrives as it was sent. `+H` keeps "!" from being history.
_ARGV = ["bash", "--noprofile", "--norc", "--noediting", "+H", "-i"]
_LONGEST_LINE = 4095
_FIRST_POLL_S, _SLOWEST_POLL_S = 0.002, 0.05
_MARK_BYTES = 32


class Shell:
    def __init__(self, call: Call, cwd: str) -> None:
        self.sending = threading.Lock()
        self.tee: Callable[[bytes], None] | None = None
        self.exited = False
        self.last_exit_code: int | None = None
        """That of the command before the prompt, while the shell is at one."""
        self._lock = threading.Lock()
        self._output = Tail(SCROLLBACK_BYTES)
        self._seen = 0
        self._heard_at = time.monotonic()
        self._at_prompt = False
        self._gone = threading.Event()

        # The prompt, and the start of each command, are marked by sequences that no output holds by chance.
        nonce = os.urandom(4).hex()
        self._marks = re.compile(rb"\x1b\]ptc-%s;(\d*)\x07" % nonce.encode())
        prompts = {"PS0": rf"\e]ptc-{nonce};\a", "PS1": rf"\e]ptc-{nonce};$?\a$ ", "PS2": "> "}
        env = lookup.environment(call, {**lookup.PLAIN_OUTPUT, **prompts, "PROMPT_COMMAND": None, "HISTFILE": ""})
        self._master, self._slave = pty.open_pair(call, ROWS, COLUMNS)
        self._command = Command(call)
        try:
            self._command.give(os.dup(self._slave), 0, 1, 2)
            self._command.watch(os.dup(self._master), self._received)
            self._command.start(_ARGV, cwd, env, tty=True)
        except BaseException:
            self._command.close()
            descriptors.close_all((self._master, self._slave))
            raise
        self.pid = self._command.child.pid
        call.helper.workers.submit(self._follow)

    def status(self) -> dict[str, Any]:
        if not self.exited:
            return {"kind": "running"}
        return {"kind": "exited", "exitCode": self._command.child.exit_code, "signal": self._command.child.signal}

    def check(self, data: bytes) -> None:
        """Refuse what cannot be typed."""
        with self._lock:
            self._require_running()
            if pty.reads_whole_lines(self._master) and max(map(len, data.split(b"\n"))) > _LONGEST_LINE:
                raise Failure(
                    "LINE_TOO_LONG",
                    f"a terminal takes lines of up to {_LONGEST_LINE} bytes; write the text to a file and run that",
                )

    def send(self, data: bytes, pause: Callable[[float], object], deadline: float | None, idle: float | None) -> str:
        """Type `data`, wait until the terminal wants more, and return the reason for stopping."""
        poll, ready_at = _FIRST_POLL_S, None
        if data:
            self._at_prompt, self.last_exit_code, self._heard_at = False, None, time.monotonic()
        began = time.monotonic()
        while True:
            with self._lock:
                if self.exited:
                    return "session_exit"
                typed = self._type(data) if data else 0
                data = data[typed:]
                ready = not data and not pty.has_unread_input(self._slave) and not self._has_unread_output()
                ready = ready and (self._at_prompt or pty.awaits_input(self._master, self._slave))
                # Twice with no output between: the first may have caught the shell between two lines.
                if ready and ready_at == self._output.total:
                    return "stdin_read"
                ready_at = self._output.total if ready else None
            if time_left(deadline) == 0:
                if data:
                    raise Failure(
                        "INPUT_NOT_READ", f"the terminal is not reading; the last {len(data)} bytes were not sent"
                    )
                return "timeout"
            if idle is not None and not data and time.monotonic() - max(self._heard_at, began) >= idle:
                return "inferred_idle"
            poll = _FIRST_POLL_S if typed else min(poll * 1.5, _SLOWEST_POLL_S)
            pause(2 * _FIRST_POLL_S if ready else poll)

    def unseen(self, limit: int) -> tuple[str, bool]:
        """The newest of the output that no earlier call has returned, and whether some was left out."""
        with self._lock:
            start = max(self._seen, self._output.total - limit)
            cut = start > self._seen
            text, used = decode(self._output.since(start), cut=cut, final=self.exited)
            self._seen = start + used
        return plain(text), cut

    def redirect(self, tee: Callable[[bytes], None] | None) -> None:
        """While there is a `tee`, output counts as seen through it."""
        with self._lock:
            self.tee = tee
            if tee is not None:
                tee(bytes(self._output.since(self._seen)))
            self._seen = self._output.total

    def scrollback(self) -> tuple[list[str], bool]:
        with self._lock:
            data, cut = bytes(self._output.data), self._output.truncated
        return plain(decode(data, cut=cut)[0]).split("\n"), cut

    def signal(self, number: int) -> int:
        with self._lock:
            self._require_running()
            return pty.signal_foreground(self._master, number)

    def hang_up(self) -> None:
        self._command.hang_up()

    def close(self) -> None:
        self.hang_up()
        self._command.terminate()
        if self._gone.wait(tree.KILL_PATIENCE_S):
            self._command.child.close()

    def _require_running(self) -> None:
        if self.exited:
            raise Failure("TERMINAL_EXITED", "this terminal's shell has exited; open another with terminal_open")

    def _type(self, data: bytes) -> int:
        try:
            return os.write(self._master, data[: descriptors.CHUNK])
        except BlockingIOError:
            return 0

    def _has_unread_output(self) -> bool:
        return bool(descriptors.readable([self._master], 0))

    def _received(self, data: bytes) -> None:
        with self._lock:
            self._output.write(data)
            self._heard_at = time.monotonic()
            for mark in self._marks.finditer(
                self._output.data, max(0, len(self._output.data) - len(data) - _MARK_BYTES)
            ):
                if mark.end() > len(self._output.data) - len(data):
                    self._at_prompt = bool(mark[1])
                    self.last_exit_code = int(mark[1]) if mark[1] else None
            if self.tee is not None:
                self.tee(data)

    def _follow(self) -> None:
        try:
            self._command.follow(descriptors.readable, None)
            self._command.drain(linger=0)
        finally:
            with self._lock:
                self.exited = True
                descriptors.close_all((self._master, self._slave))
            self._command.close(keep_child=True)
            self._gone.set()
