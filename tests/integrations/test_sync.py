import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import ptc_ssh
from ptc_ssh import sync
from tests.support import leaks
from tests.support.commands import sleepers, spec

pytestmark = pytest.mark.once


@pytest.fixture
def backend(backend_fields):
    with sync.connect(**backend_fields) as backend:
        yield backend


def once_sleeping(mark, action):
    thread = threading.Thread(target=lambda: (leaks.settle(lambda: not sleepers(mark), 30), action()))
    thread.start()
    return thread


def test_the_surface_is_the_same_but_blocking(backend, workspace):
    assert backend.workspace == str(workspace) and backend.sandbox.enforcement == "full"
    backend.fs.write_bytes("a.bin", b"abc")
    with backend.fs.read_stream("a.bin") as chunks:
        assert b"".join(chunks) == b"abc"
    with pytest.raises(FileNotFoundError):
        backend.fs.read_bytes("missing")
    with backend.subprocess.spawn(spec("cat", stdin="pipe")) as process:
        process.stdin.send(b"echo")
        process.stdin.close()
        assert b"".join(process.stdout) == b"echo" and process.wait().exit_code == 0
    runtime = backend.runtime("python")
    assert runtime.run(runtime.resolve(sync.RunRequest(program="return 1 + 1", bindings=[]))).value == 2
    with ThreadPoolExecutor(8) as pool:
        echoes = pool.map(lambda n: backend.subprocess.run(["echo", str(n)]).stdout.text, range(8))
        assert list(echoes) == [f"{n}\n" for n in range(8)]
    backend.close()
    with pytest.raises(ptc_ssh.ClosedError):
        backend.fs.read_bytes("a.bin")


def test_a_blocking_tool_may_use_the_backend_and_an_async_one_is_told_not_to(backend):
    registry = sync.ToolRegistry()

    @registry.tool
    def blocking() -> str:
        return backend.subprocess.run(["echo", "hi"]).stdout.text

    @registry.tool
    async def on_the_loop() -> str:
        return backend.fs.read_text("a")

    with sync.Session(backend, registry) as session:
        assert session.run_code("return await tools.blocking()").value == "hi\n"
        assert "would block the event loop" in session.call("on_the_loop").text


def test_ctrl_c_and_a_cancellation_end_the_work(backend):
    thread = once_sleeping("7101", lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        backend.subprocess.run(["sleep", "7101"])
    thread.join()
    assert not sleepers("7101")

    stop = sync.Cancellation()
    thread = once_sleeping("7102", stop.cancel)
    with sync.Session(backend) as session:
        assert session.run_code("await tools.bash(command='sleep 7102')", cancellation=stop).error.kind == "abort"
    thread.join()
    assert not sleepers("7102")


def test_what_is_left_open_is_closed_at_exit_and_not_by_a_fork(cli):
    script = """
import os, sys, warnings, ptc_ssh
warnings.filterwarnings("ignore", ".*multi-threaded, use of fork")
backend = ptc_ssh.sync.connect()
backend.subprocess.run(["sh", "-c", "sleep 7103 &"])
if os.fork() == 0:
    try:
        backend.fs.list_dir()
    except RuntimeError as error:
        print(error)
    sys.exit()
os.wait()
print(backend.subprocess.run(["echo", "parent"]).stdout.text)
"""
    done = subprocess.run([sys.executable, "-c", script], env=cli.env, capture_output=True, text=True, timeout=60)
    assert "across a fork" in done.stdout and "parent" in done.stdout and not done.stderr
    assert not sleepers("7103")
