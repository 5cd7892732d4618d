import importlib.metadata
import json
import shutil
import subprocess

import pytest
from anyio.streams.buffered import BufferedByteReceiveStream
from packaging.requirements import Requirement

from tests.support.commands import spec, value_of

PROJECT = {
    "Makefile": "check: calc\n\t./calc\ncalc: main.c src/mean.c\n\t$(CC) -Wall -o $@ $^\n",
    ".gitignore": "calc\n",
    "src/mean.c": "int mean(const int *values, int count) {\n    int sum = 0;\n"
    "    for (int i = 1; i < count; i++) sum += values[i];\n    return sum / count;\n}\n",
    "main.c": "#include <stdio.h>\nint mean(const int *, int);\nint main(void) {\n"
    "    int got = mean((int[]){3, 6, 9}, 3);\n"
    '    printf(got == 6 ? "PASS\\n" : "FAIL: mean gave %d\\n", got);\n    return got != 6;\n}\n',
}
GIT = "git -c user.name=Test -c user.email=test@example.com"


@pytest.mark.both_sandboxes
async def test_a_c_project_is_fixed_through_the_tools_alone(session, tmp_path):
    async def bash(command):
        done = await value_of(session, "bash", command=command)
        return done["exitCode"], done["stdout"]["text"] + done["stderr"]["text"]

    for path, content in PROJECT.items():
        await value_of(session, "write", file_path=path, content=content)
    assert await bash(f"git init -q -b main && git add . && {GIT} commit -qm Start") == (0, "")

    status, output = await bash("make check")
    assert status == 2 and "FAIL: mean gave 5" in output
    found = await session.call("grep", {"pattern": r"int mean\(.*\{"})
    assert "src/mean.c" in found.text
    assert "int i = 1" in (await session.call("read", {"file_path": "src/mean.c"})).text
    await value_of(session, "edit", file_path="src/mean.c", old_string="int i = 1", new_string="int i = 0")
    status, output = await bash("make -B check")
    assert status == 0 and output.endswith("PASS\n")
    committed = await bash(f"{GIT} commit -qam 'Count the first value' && git status -s && git log --format=%s")
    assert committed == (0, "Count the first value\nStart\n")

    await session.backend.fs.download("calc", tmp_path / "calc")
    assert subprocess.run([tmp_path / "calc"], capture_output=True, check=True).stdout == b"PASS\n"


def copy_with_dependencies(name, destination, without):
    """The host's account cannot read the environment that the tests run in."""
    distribution = importlib.metadata.distribution(name)
    for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
        source = distribution.locate_file(top)
        if source.is_dir():
            ignore = shutil.ignore_patterns("__pycache__", "third_party")
            shutil.copytree(source, destination / top, ignore=ignore, dirs_exist_ok=True)
        else:
            shutil.copy(source, destination)
    for needed in map(Requirement, distribution.requires or ()):
        if needed.name not in without and (needed.marker is None or needed.marker.evaluate({"extra": ""})):
            copy_with_dependencies(needed.name, destination, without)


@pytest.mark.once
async def test_a_language_server_is_spoken_to_over_raw_pipes(backend, host, workspace):
    (workspace / "lib").mkdir()
    # These two are optional, and compiled for the interpreter that runs the tests.
    copy_with_dependencies("python-lsp-server", workspace / "lib", without={"black", "ujson"})
    (workspace / "grüße.py").write_text("def grüßen():\n    pass\n\ngrüßen()\n")
    host.chown(workspace)
    uri = (workspace / "grüße.py").as_uri()

    argv, env = ["/usr/bin/python3", "-m", "pylsp"], {"PYTHONPATH": f"{workspace}/lib"}
    async with backend.subprocess.spawn(spec("", argv=argv, env=env, stdin="pipe", stderr="inherit")) as server:
        replies = BufferedByteReceiveStream(server.stdout)

        async def send(**message):
            body = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode()
            await server.stdin.send(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

        async def request(method, params):
            await send(id=method, method=method, params=params)
            while True:
                headers = await replies.receive_until(b"\r\n\r\n", 1000)
                reply = json.loads(await replies.receive_exactly(int(headers.split()[1])))
                if reply.get("id") == method:
                    return reply["result"]

        started = await request("initialize", {"processId": None, "rootUri": workspace.as_uri(), "capabilities": {}})
        assert started["serverInfo"]["name"] == "pylsp"
        where = {"textDocument": {"uri": uri}, "position": {"line": 3, "character": 2}}
        (definition,) = await request("textDocument/definition", where)
        assert (definition["uri"], definition["range"]["start"]) == (uri, {"line": 0, "character": 4})
        await request("shutdown", None)
        await send(method="exit")
        assert (await server.wait()).exit_code == 0
