import os
import re
import tempfile
from pathlib import Path

import pytest

import ptc_ssh
from ptc_ssh.errors import AuthenticationError
from ptc_ssh.testing import LoopbackServer
from ptc_ssh.transport import no_prompts
from tests.support.channels import Output, run, run_on, transport_to

pytestmark = pytest.mark.once


def read(path):
    return Path(path).read_text()


@pytest.mark.parametrize("ssh_installed", [True, False])
async def test_it_runs_commands_and_leaves_nothing(lab, monkeypatch, ssh_installed):
    home, temporary = lab.folder / "home", lab.folder / "100% é"
    home.mkdir()
    temporary.mkdir()
    lab.setenv("HOME", str(home))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    if not ssh_installed:
        lab.hide_ssh()
    async with LoopbackServer() as server, transport_to(server.config) as transport:
        assert server.config.workspace == str(server.workspace) and server.workspace.is_dir()
        output = await run(transport, "test -p /dev/stdout && read x && echo $x; echo oops >&2; exit 3", b"hi\n")
        assert (output.stdout, output.stderr, output.status.result()) == (b"hi\n", b"oops\n", 3)
    assert [*home.iterdir(), *temporary.iterdir()] == []


async def test_commands_outlive_a_drop_but_not_the_server():
    async with LoopbackServer() as server, transport_to(server.config) as transport:
        fifo = server.workspace / "pid"
        os.mkfifo(fifo)
        await transport.open(f"echo $$ > {fifo}; exec sleep 60", b"", output := Output())
        server.drop_connections()
        assert await output.status is None
        pid = int((await run(transport, f"cat {fifo}")).stdout)
        os.kill(pid, 0)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


async def test_it_admits_only_its_own_key(lab):
    async with LoopbackServer() as server:
        config = lab.file(re.sub(r"IdentityFile .*", f"IdentityFile {lab.key()}", read(server.config.ssh_config)))
        with pytest.raises(AuthenticationError):
            await run_on(server.config, prompt=no_prompts, ssh_config=config)


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
async def test_confined_work_survives_a_drop_and_cannot_read_the_key(client, backend, empty_home):
    async with LoopbackServer() as server:
        key = re.search(r"IdentityFile (.*)", read(server.config.ssh_config))[1]
        async with ptc_ssh.connect(server.config, sandbox={"backend": backend}, transport=client) as host:
            await host.fs.write_text("a", "kept")
            server.drop_connections()
            done = await host.subprocess.run(["cat", "a", key, server.config.ssh_config])
        assert (done.stdout.text, done.exit_code) == ("kept", 1)
