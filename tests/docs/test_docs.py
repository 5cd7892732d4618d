"""What the README and the manual show works as shown."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from ptc_ssh.cli.mcp import command as mcp_command
from ptc_ssh.config.file import read_config_file
from tests.docs import pages
from tests.docs.pages import EXAMPLE_HOSTS, PAGES, blocks_of

pytestmark = pytest.mark.once

RUNNABLE = [page for page in PAGES if any(block.runnable for block in blocks_of(page))]
TARGET = re.compile(r"""(?:-b +|--backend[ =]|(?:connect|Ptc\w+)\(\s*["']|\bhost=["'])([^\s:"']+)""")


def name_of(page):
    return page.name


@pytest.mark.parametrize("page", RUNNABLE, ids=name_of)
def test_the_code_runs(page, cli, host, workspace, tmp_path):
    strangers = {name for block in blocks_of(page) for name in TARGET.findall(block.runnable)}
    strangers -= {*EXAMPLE_HOSTS, "local"}
    assert not strangers, f"these would be dialled; use one of {EXAMPLE_HOSTS}, or mark the block <!-- not run -->"

    # The hosts of the examples are profiles for the test's server, and the files that they speak of exist.
    profile = cli.config.read_text().partition("[backends.test]")[2]
    with cli.config.open("a") as file:
        file.writelines(f"[backends.{name}]{profile}" for name in EXAMPLE_HOSTS)
    for path in (tmp_path / "project/main.c", workspace / "build/app", workspace / "README.md"):
        path.parent.mkdir(exist_ok=True)
        path.write_text("An example.\n")
    host.chown(workspace)

    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, pages.__file__, page, workspace],
        env={**cli.env, "PTC_SSH_BACKEND": "test", "PATH": path, "ANTHROPIC_API_KEY": "unused"},
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=110,
    )
    assert done.returncode == 0, done.stdout[-4000:]


def test_the_settings_are_valid(tmp_path):
    launches = []
    for block in (block for page in PAGES for block in blocks_of(page) if block.language in ("toml", "json")):
        values = (tomllib if block.language == "toml" else json).loads(block.code)
        servers = [
            server for key in ("mcpServers", "servers", "mcp_servers") for server in values.get(key, {}).values()
        ]
        if ours := [server["args"] for server in servers if server.get("command") == "ptc-ssh"]:
            launches += ours
        elif values.keys() & {"backends", "mcp_servers"}:
            (tmp_path / "config.toml").write_text(block.code)
            read_config_file(tmp_path / "config.toml")
    assert launches
    for subcommand, *arguments in launches:
        assert subcommand == "mcp" and mcp_command.make_context("mcp", arguments).params["backend"]


def test_the_links_lead_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
        for file, heading in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            if not target.exists() or (heading and heading not in anchors_of(target)):
                broken.append(f"{page.name}: {file}#{heading}")
    assert not broken


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
