"""The official client, on the real `ptc-ssh mcp`."""

import pytest
from mcp import Client, StdioServerParameters

both_eras = pytest.mark.parametrize("era", ["auto", "legacy"])
# Each server takes a second or two to start, so the default run tries these in the current era only.
each_era = pytest.mark.parametrize("era", ["auto", pytest.param("legacy", marks=pytest.mark.full)])
VERSIONS = {"auto": "2026-07-28", "legacy": "2025-11-25"}


def client_of(cli, era, *arguments, **options):
    command, *args = cli.argv("mcp", "--config", cli.config, *arguments)
    return Client(StdioServerParameters(command=command, args=args), mode=era, **options)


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
