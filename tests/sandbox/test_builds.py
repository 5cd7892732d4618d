"""Ordinary work goes on working."""

import os
import shutil
import socket
import sys

import pytest

from tests.support.confined import output, put, sh, succeeds
from tests.support.tools import tool_path

pytestmark = pytest.mark.both_sandboxes

ORDINARY = """
import asyncio, multiprocessing, os

if __name__ == "__main__":
    for method in ("fork", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
    assert asyncio.run(asyncio.to_thread(abs, -3)) == 3
    os.makedirs("a/inner")
    os.mkdir("b")
    os.rename("a/inner", "b/inner")
    os.close(os.openpty()[0])
"""
LOOPBACK = "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"


async def test_with_the_network_off_ordinary_programs_run(connect, host, workspace):
    put(host, workspace / "ordinary.py", ORDINARY)
    backend = await connect(sandbox={"network": False})
    await output(backend, "python3 ordinary.py")
    told = any("loopback" in gap for gap in backend.sandbox.gaps)
    assert await succeeds(backend, f'python3 -c "{LOOPBACK}"') != told
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reach = f"exec 3<>/dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        assert not await succeeds(backend, reach)
        assert await succeeds(await connect(), reach)


async def test_each_workspace_has_a_cache_that_lasts(connect, host):
    first = await connect()
    variables = "UV_CACHE_DIR PIP_CACHE_DIR npm_config_cache CARGO_HOME GOCACHE GOMODCACHE CCACHE_DIR GRADLE_USER_HOME"
    await output(first, f"for v in {variables}; do mkdir -p ${{!v}} && touch ${{!v}}/kept || exit; done")
    cache = await output(first, "echo $XDG_CACHE_HOME")
    assert cache in await output(first, "echo $MAVEN_OPTS")
    assert not await succeeds(first, "touch ~/.cache/mine")
    await first.aclose()

    assert await succeeds(await connect(), "test -e $UV_CACHE_DIR/kept")
    assert not await succeeds(await connect(workspace=str(host.new_workspace())), f"touch {cache}/other")
    assert await succeeds(await connect(sandbox={"user_caches": True}), "touch ~/.cache/mine && rm ~/.cache/mine")
    shutil.rmtree(cache)


async def test_uv_and_npm_work_offline(connect, host, workspace):
    shutil.copy(os.path.join(os.path.dirname(sys.executable), "uv"), workspace)
    put(host, workspace / "script.py", "# /// script\n# dependencies = []\n# ///\nprint('from uv')")
    put(host, workspace / "package.json", '{"scripts": {"test": "node -p 6*7"}}')
    backend = await connect(sandbox={"network": False})
    assert await output(backend, "./uv run --offline --python /usr/bin/python3 script.py") == "from uv"
    done = await sh(backend, "npm test --silent", env={"PATH": f"{tool_path('node/bin')}:/usr/bin:/bin"})
    assert done.stdout.text == "42\n", done.stderr.text
    await output(backend, 'rm -r "$XDG_CACHE_HOME"/*')


@pytest.mark.full
async def test_cargo_builds_offline(connect):
    backend = await connect(sandbox={"network": False})
    env = {"PATH": "/usr/bin:/bin"}
    built = await output(backend, "cargo new -q --vcs none hello && cd hello && cargo run -q --offline", env=env)
    assert built == "Hello, world!"
    await output(backend, 'rm -r "$XDG_CACHE_HOME"/*')
