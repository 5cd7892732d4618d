"""The environment of a login on the host, captured once by a child that is free to hang or misbehave."""

from __future__ import annotations

import os
import signal
import threading
import time

from remote_bootstrap import descriptors
from remote_bootstrap.failures import Failure
from remote_bootstrap.processes import tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remote_bootstrap.helper.helper import Helper

_CREDENTIAL_WORDS = ("KEY", "PASSWORD", "PASSWD", "SECRET", "TOKEN", "CREDENTIAL")
_OF_ONE_SHELL = ("_", "PWD", "OLDPWD", "SHLVL")
_MAX_OUTPUT = 8 * 1024 * 1024
_GRACE_S = 0.5


def scrub(variables: dict[str, str]) -> dict[str, str]:
    def dropped(name: str) -> bool:
        return name.startswith(("DSH_", "PTC_")) or any(word in name for word in _CREDENTIAL_WORDS)

    return {name: value for name, value in variables.items() if name not in _OF_ONE_SHELL and not dropped(name.upper())}


def _end_group(leader: int) -> None:
    """TERM comes first: a start-up file may hold a lock, as pyenv's does, on which every later login would wait."""

    def gone() -> bool:
        try:
            os.waitpid(leader, os.WNOHANG)
        except ChildProcessError:
            pass
        try:
            os.killpg(leader, 0)
        except OSError:
            return True
        return False

    tree.signal_all([-leader], signal.SIGTERM, signal.SIGCONT)
    if not tree.wait_until(gone, _GRACE_S):
        tree.signal_all([-leader], signal.SIGKILL)
        tree.wait_until(gone, _GRACE_S)


class LoginEnvironment:
    def __init__(self, helper: Helper) -> None:
        self.warning: str | None = None
        self._helper = helper
        self._whole = dict(os.environ)
        self._variables = scrub(self._whole)
        self._failure: Failure | None = None
        self._done = threading.Event()
        self._gone = threading.Event()
        self._pid: int | None = None
        self._stopping, self._stop = os.pipe()
        self._shell = os.environ.get("SHELL") or "/bin/sh"
        self._marker = os.urandom(8).hex()

    def start(self) -> None:
        self._helper.workers.submit(self._capture)

    def get(self) -> dict[str, str]:
        self._done.wait()
        if self._failure is not None:
            raise Failure(self._failure.code, self._failure.message)
        # A bash that takes itself for sshd's first shell reads ~/.bashrc again, and repeats whatever that prints.
        return {**self._variables, "SHLVL": "1"}

    def whole(self) -> dict[str, str]:
        """For the user's own unconfined commands: with credentials, and without `setup`, which work can influence."""
        self._done.wait()
        return dict(self._whole)

    def stop(self) -> None:
        os.write(self._stop, b"!")
        self._gone.wait(tree.KILL_PATIENCE_S)

    def _capture(self) -> None:
        setup = self._helper.settings["setup"]
        try:
            output, output_in = os.pipe()
            try:
                said = (self._run_confined if setup else self._run)(self._argv(setup), output, output_in)
            finally:
                os.close(output)
            self._parse(said, setup)
        except Failure as failure:
            self._failure = failure
        except OSError as error:
            self._give_up(f"{self._shell} did not start ({error.strerror})", setup)
        finally:
            self._done.set()
            if self._pid is not None:
                _end_group(self._pid)
            self._gone.set()

    def _argv(self, setup: str | None) -> list[str]:
        name = os.path.basename(self._shell)
        status = "$status" if name in ("csh", "tcsh", "fish") else "$?"
        script = f"{setup or ''}\necho {self._marker} {status}; /usr/bin/env -0; echo {self._marker}"
        if name in ("csh", "tcsh"):  # They take -l only by itself.
            return [self._shell, "-c", f"if (-r ~/.login) source ~/.login\n{script}"]
        return [self._shell, "-l", "-c", script]

    def _run(self, argv: list[str], output: int, output_in: int) -> bytes:
        """The start-up files are the user's own and out of the sandbox's reach, so they run as in any login."""
        actions = [(os.POSIX_SPAWN_DUP2, output_in, number) for number in (1, 2)]
        try:
            reset = (signal.SIGPIPE, signal.SIGXFSZ)
            self._pid = os.posix_spawn(argv[0], argv, os.environ, file_actions=actions, setpgroup=0, setsigdef=reset)
        finally:
            os.close(output_in)
        return self._collect(output)

    def _run_confined(self, argv: list[str], output: int, output_in: int) -> bytes:
        """A set-up command may read files of the workspace, which confined work can write."""
        from remote_bootstrap.processes.child import Child

        helper, fds = self._helper, {1: output_in, 2: output_in}
        try:
            what = argv, self._variables, False
            child = Child(helper.default_sandbox, helper.owner(None), what, helper.workspace, fds, False)
        finally:
            os.close(output_in)
        with child:
            said = self._collect(output)
            child.terminate(_GRACE_S)
        return said

    def _collect(self, output: int) -> bytes:
        deadline = time.monotonic() + self._helper.settings["login_timeout_s"]
        said, last = bytearray(), f"\0{self._marker}\n".encode()
        while len(said) < _MAX_OUTPUT and time.monotonic() < deadline:
            if descriptors.readable((output, self._stopping), deadline - time.monotonic()) != [output]:
                break
            data = os.read(output, descriptors.CHUNK)
            said += data
            if not data or last in said[-len(data) - len(last) :]:
                break
        return bytes(said)

    def _parse(self, said: bytes, setup: str | None) -> None:
        noise, *parts = said.split(self._marker.encode())
        last_words = noise.decode(errors="replace").strip()[-300:] if setup else ""
        if len(parts) < 2:
            limit = self._helper.settings["login_timeout_s"]
            why = f"the login shell ended early or took over {limit:g} s (`login_timeout_s`)"
            return self._give_up(f"{why}: {last_words}" if last_words else why, setup)
        status, _, dump = parts[-2].partition(b"\n")
        if setup and status.strip() != b"0":
            return self._give_up(f"it ended with status {status.strip().decode(errors='replace')}: {last_words}", setup)
        pairs = (os.fsdecode(entry).partition("=") for entry in dump.split(b"\0"))
        variables = {name: value for name, equals, value in pairs if name and equals}
        if not variables:
            return self._give_up("`/usr/bin/env -0` printed nothing", setup)
        self._variables = scrub(variables)
        if not setup:
            self._whole = variables

    def _give_up(self, why: str, setup: str | None) -> None:
        if setup:
            self._failure = Failure("SETUP_FAILED", f"the `setup` command failed, so nothing ran; {why}")
        self.warning = f"commands run with the plain environment, because {why}"
