"""Trying things from inside the sandbox, on files and sockets that the test makes."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from ptc_ssh import RunRequest


async def sh(backend, command, **options):
    return await backend.subprocess.run(["bash", "-c", command], **options)


async def output(backend, command, **options):
    done = await sh(backend, command, **options)
    assert done.exit_code == 0, done.stderr.text
    return done.stdout.text.strip()


async def succeeds(backend, command, **options):
    return (await sh(backend, command, **options)).exit_code == 0


async def program(backend, code, **request):
    runtime = backend.runtime("python")
    return await runtime.run(runtime.resolve(RunRequest(program=code, **request)))


async def value_of(backend, code, **request):
    result = await program(backend, code, **request)
    assert result.error is None, result.error.message
    return result.value


async def readers_of(backend, path, text):
    """Which of the three ways of working get `text` out of `path`."""
    seen = {"command": (await sh(backend, f"cat '{path}'")).stdout.text}
    seen["program"] = (await program(backend, f"return open({str(path)!r}).read()")).value
    try:
        seen["files"] = (await backend.fs.read_bytes(str(path))).decode()
    except OSError:
        pass
    return {way for way, content in seen.items() if content == text}


async def writers_of(backend, path):
    ways = set()
    if await succeeds(backend, f"echo >> '{path}'"):
        ways.add("command")
    if (await program(backend, f"open({str(path)!r}, 'a').write('\\n')")).error is None:
        ways.add("program")
    try:
        await backend.fs.write_bytes(str(path), path.read_bytes() if path.exists() else b"")
        ways.add("files")
    except PermissionError:
        pass
    return ways


ALL_WAYS = {"command", "program", "files"}


def put(host, path, text):
    """Create or replace a file from outside, by a rename, as editors and git do."""
    created = next((folder for folder in reversed(path.parents) if not folder.exists()), path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".draft")
    draft.write_text(text)
    draft.replace(path)
    host.chown(created)


def outside(host, folder, command):
    """Run a shell command as the account, unconfined."""
    env = {"HOME": str(host.home), "PATH": "/usr/bin:/bin"}
    options = {"cwd": folder, "env": env, "user": host.uid, "group": host.gid, "text": True, "capture_output": True}
    done = subprocess.run(["bash", "-ec", command], **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@contextmanager
def dummy_socket(host, path, kind=socket.SOCK_STREAM):
    with socket.socket(socket.AF_UNIX, kind) as listener:
        listener.bind(str(path))
        if kind == socket.SOCK_STREAM:
            listener.listen()
        host.chown(path)
        try:
            yield path
        finally:
            path.unlink()


@pytest.fixture
def home(host):
    """The account's home, without what the test has put there once it is over."""
    before = set(host.home.iterdir())
    yield host.home
    for path in set(host.home.iterdir()) - before - {host.home / ".local", host.home / ".cache"}:
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
