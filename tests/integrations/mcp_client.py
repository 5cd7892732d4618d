"""The official client, and one that does only as it is told, on the real `ptc-ssh mcp`."""

import json
import select
import subprocess
from contextlib import contextmanager

import pytest
from mcp import Client, StdioServerParameters

both_eras = pytest.mark.parametrize("era", ["auto", "legacy"])
# Each server takes a second or two to start, so the default run tries these in the current era only.
each_era = pytest.mark.parametrize("era", ["auto", pytest.param("legacy", marks=pytest.mark.full)])
VERSIONS = {"auto": "2026-07-28", "legacy": "2025-11-25"}


def client_of(cli, era, *arguments, **options):
    command, *args = cli.argv("mcp", "--config", cli.config, *arguments)
    return Client(StdioServerParameters(command=command, args=args), mode=era, **options)


class BareClient:
    def __init__(self, server, era):
        self.server = server
        about = {"protocolVersion": VERSIONS[era], "clientInfo": {"name": "bare", "version": "1"}}
        if era == "legacy":
            self._envelope = {}
            self.send({"id": 1, "method": "initialize", "params": {**about, "capabilities": {}}})
            self.receive()
            self.send({"method": "notifications/initialized"})
        else:
            about["clientCapabilities"] = {}
            self._envelope = {"_meta": {f"io.modelcontextprotocol/{key}": value for key, value in about.items()}}

    def send(self, message):
        self.server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.server.stdin.flush()

    def request(self, id, name, /, **arguments):
        params = {"name": name, "arguments": arguments, **self._envelope}
        self.send({"id": id, "method": "tools/call", "params": params})

    def has_output(self):
        return bool(select.select([self.server.stdout], [], [], 0)[0])

    def receive(self):
        return json.loads(self.server.stdout.readline())


@contextmanager
def bare_client(argv, era="auto", **options):
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as server:
        try:
            yield BareClient(server, era)
            server.stdin.close()
            server.wait(30)
        finally:
            server.kill()


def text_of(result):
    return "\n".join(block.text for block in result.content if block.type == "text")


async def say(client, name, /, **arguments):
    result = await client.call_tool(name, arguments)
    assert not result.is_error, text_of(result)
    return text_of(result)


async def refusal(client, name, /, **arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error, text_of(result)
    return text_of(result)
