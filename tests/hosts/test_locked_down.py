"""Hosts with an old Python, no Python, or little else."""

import asyncio
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

import ptc_ssh
from tests.support.logins import put, reach, restrict_path
from tests.support.main_job import main_job, said
from tests.support.tools import tool_path

SCRIPT = """
import asyncio, ptc_ssh

async def main():
    async with ptc_ssh.connect() as backend, ptc_ssh.Session(backend) as session:
        await backend.fs.write_text("in.txt", "café")
        result = await session.run_code('return (await tools.bash(command="wc -c <in.txt"))["stdout"]["text"]')
        print(result.value.strip(), backend.workspace)

asyncio.run(main())
"""


def python(version):
    return tool_path(f"python{version}/bin/python3")


async def refusal(site, **fields):
    with pytest.raises(ptc_ssh.PythonNotFoundError) as caught:
        async with reach(site, **fields):
            pass
    return str(caught.value)


async def test_no_python_lists_what_was_tried_and_installs_nothing(site):
    restrict_path(site)
    before = set(site.home.rglob("*"))
    message = await refusal(site)
    assert all(words in message for words in ("tried python3, ", "Set `python`", "ptc-ssh provision python"))
    assert set(site.home.rglob("*")) == before


async def test_an_old_python_is_named(site):
    restrict_path(site, python3=python("3.6"))
    message = await refusal(site)
    assert "needs CPython 3.8" in message and "found Python 3.6." in message and "Error" not in message


async def test_a_named_python_is_the_only_one_tried(site):
    assert "tried /nowhere/python). Correct `python`" in await refusal(site, python="/nowhere/python")


async def test_the_oldest_python_under_another_name_and_the_c_locale(site):
    restrict_path(site, python3=python("3.6"), **{"python3.8": python("3.8")})
    put(site, ".bashrc", (site.home / ".bashrc").read_text() + "export LANG=C LC_ALL=C\n")
    workspace = put(site, "projet d'été/日本語.txt", "é").parent
    async with reach(site, workspace=str(workspace)) as backend:
        assert backend.link.host.python_version.startswith("3.8.")
        assert await backend.fs.read_text("日本語.txt") == await said(backend, "cat 日本語.txt") == "é"
        await main_job(backend)


@pytest.mark.full
@pytest.mark.parametrize("version", ["3.8", "3.13", "3.15"])
@pytest.mark.parametrize("language", ["python", "typescript"])
async def test_the_main_job_across_the_range_of_host_pythons(site, version, language):
    put(site, "tools/it's python", f'#!/bin/sh\nexec {python(version)} "$@"\n', 0o755)
    async with reach(site, python="~/tools/it's python", node=tool_path("node/bin/node")) as backend:
        assert backend.link.host.python_version.startswith(f"{version}.")
        await main_job(backend, language)


@pytest.mark.root
async def test_five_clients_share_a_read_only_home_and_leave_nothing(site):
    workspace = site.new_workspace()
    site.home.chmod(0o555)
    async with AsyncExitStack() as stack:
        backends = [reach(site, workspace=str(workspace)) for _ in range(5)]
        await asyncio.gather(*map(stack.enter_async_context, backends))
        await main_job(backends[0])
        scratch = 'rm "$(mktemp -p "$XDG_CACHE_HOME")" && echo ok'
        assert await asyncio.gather(*(said(backend, scratch) for backend in backends)) == ["ok"] * 5
    places = site.home, workspace, Path("/var/tmp"), Path("/tmp"), Path("/dev/shm")
    find = ["find", *places, "-mindepth", "1", "-maxdepth", "1", "-uid", str(site.uid)]
    assert subprocess.run(find, capture_output=True, text=True).stdout == ""


@pytest.mark.root
async def test_a_read_only_home_needs_a_named_workspace(site):
    site.home.chmod(0o555)
    with pytest.raises(ptc_ssh.BootstrapError, match=r"ptc-workspace cannot be used.*HOST:DIR"):
        async with reach(site):
            pass


def test_one_script_runs_on_either_backend(site, tmp_path, monkeypatch):
    here, there = tmp_path / "here", site.new_workspace()
    here.mkdir()
    (config := tmp_path / "config.toml").write_text(f'[backends.{site.alias}]\nssh_config = "{site.ssh_config}"\n')
    monkeypatch.setenv("PTC_SSH_CONFIG", str(config))
    monkeypatch.setenv("HOME", str(tmp_path))
    for target, workspace in ("local", here), (site.alias, there):
        monkeypatch.setenv("PTC_SSH_BACKEND", f"{target}:{workspace}")
        assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == f"5 {workspace}\n"
    assert (there / "in.txt").stat().st_uid == site.uid
