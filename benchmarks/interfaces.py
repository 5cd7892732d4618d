"""What each way in adds: the blocking facade, MCP, the CLI and pydantic-ai's workspace."""

import itertools
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager

import mcp
from pydantic_ai.workspaces import Workspace
from pydantic_ai_harness.ssh_workspace import SSHWorkspaceBackend

import ptc_ssh.sync
from benchmarks import floor_mcp
from benchmarks.harness import CLI, Row, call, case, race, versus
from benchmarks.peers import OpenSsh
from ptc_ssh.integrations.pydantic_ai import PtcWorkspaceBackend
from tests.integrations.mcp_client import bare_client

DEPENDENCIES = "import anyio, asyncssh, click, jsonschema_rs, orjson, pydantic.main, rich"


def over_mcp(site, *arguments, checking=False):
    return _client_of(*site.cli("mcp", *arguments), checking=checking)


@asynccontextmanager
async def _client_of(command, *rest, checking=False):
    """Gives a function that calls a server's tool through the official client.

    With `checking`, the client validates each result against its schema, in pure Python.
    """
    async with mcp.Client(
        mcp.StdioServerParameters(command=command, args=rest), validate_tool_results=checking
    ) as client:

        async def call_tool(name, **arguments):
            result = await client.call_tool(name, arguments)
            if result.is_error:
                raise RuntimeError(result.content[0].text)
            return result.structured_content

        yield call_tool


@asynccontextmanager
async def over_bare_mcp(site):
    """The same through a client that only writes a request and parses its reply."""
    numbers = itertools.count(1)
    with bare_client(site.cli("mcp")) as client:

        def call_tool(name, **arguments):
            client.request(next(numbers), name, **arguments)
            result = client.receive()["result"]
            if result["isError"]:
                raise RuntimeError(result["content"][0]["text"])
            return result["structuredContent"]

        yield call_tool


@asynccontextmanager
async def over_facade(site, registry=None):
    """Gives a function that calls a tool through `ptc_ssh.sync`. It blocks, as the caller's thread would."""
    with ptc_ssh.sync.connect(site.connect().config) as backend, ptc_ssh.sync.Session(backend, registry) as session:

        def call_tool(name, **arguments):
            reply = session.call(name, arguments)
            if reply.is_error:
                raise RuntimeError(reply.text)
            return reply.value

        yield call_tool


def quietly(*argv, **options):
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, **options)


async def _read_for_mcp(session):
    return json.dumps(session.tool_results([await session.call("read", {"file_path": "small"})], "mcp")[0])


@case(at=(0,))
async def overheads(site):
    site.put("small", b"a line of some source file\n" * 150)
    async with (
        site.session() as session,
        over_facade(site) as blocking,
        over_bare_mcp(site) as bare,
        over_mcp(site) as remote,
        over_mcp(site, checking=True) as checked,
        _client_of(sys.executable, floor_mcp.__file__, await _read_for_mcp(session)) as floor,
    ):
        contenders = {
            "library": lambda: call(session, "read", file_path="small"),
            "facade": lambda: blocking("read", file_path="small"),
            "bare": lambda: bare("read", file_path="small"),
            "mcp": lambda: remote("read", file_path="small"),
            "floor": lambda: floor("read", file_path="small"),
            "checked": lambda: checked("read", file_path="small"),
        }
        figures = await race(contenders, 500, rounds=site.rounds)
    yield Row("The blocking facade adds to a `read`", figures["facade"] - figures["library"]).at_most(0.3)
    yield Row("The MCP server adds to a `read`", figures["bare"] - figures["library"]).at_most(3)
    added = figures["mcp"] - figures["library"]
    yield Row("The same with the official Python client's own time", added, floor=figures["floor"])
    yield Row("The same with the client's schema check on", figures["checked"] - figures["library"])


@case(at=(0, 40))
async def command_line(site):
    contenders = {
        "ours": lambda: quietly(*site.cli("run", "-c", "return 1")),
        "imports": lambda: quietly(sys.executable, "-c", DEPENDENCIES),
        "ssh": lambda: quietly("ssh", "-nF", site.ssh_config, site.host.alias, "true"),
        "help": lambda: quietly(CLI, "--help"),
    }
    figures = await race(contenders, 20, rounds=2)
    if not site.rtt_ms:
        yield Row("`ptc-ssh --help`", figures["help"]).at_most(100)
    allowed = {"imports + `ssh HOST true` + 100 ms": figures["imports"] + figures["ssh"] + 100}
    yield Row("A cold `ptc-ssh run`", figures["ours"]).beside(allowed).at_least(1)


@case()
async def pydantic_ai_workspace(site):
    data = os.urandom(4096)
    path = str(site.put("small", data))
    ours = PtcWorkspaceBackend(site.connect().config)
    works = {
        "command": lambda workspace: workspace.run(["echo", "hi"]),
        "read": lambda workspace: workspace.read_bytes(path),
        "write": lambda workspace: workspace.write_bytes(path, data),
    }
    with OpenSsh(site) as openssh:
        theirs = SSHWorkspaceBackend(openssh.alias, working_dir=str(site.workspace), ssh_args=openssh.options)
        for name, work in works.items():
            contenders = {"ours": lambda: work(Workspace(ours)), "its SSH workspace": lambda: work(Workspace(theirs))}  # noqa: B023
            yield versus(f"pydantic-ai workspace: {name}", await race(contenders, site.repeats(30))).at_least(2.5)
    await ours.aclose()
