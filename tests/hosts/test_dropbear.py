import subprocess

import pytest

from tests.support.host import Host
from tests.support.logins import put, reach
from tests.support.main_job import main_job
from tests.support.relay import Relay
from tests.support.sshd import free_port
from tests.support.waiting import eventually

pytestmark = [pytest.mark.full, pytest.mark.root]


@pytest.fixture
async def dropbear(tmp_path):
    """The port of a Dropbear that has the host's account and key."""
    with Host() as host:
        host.stop()
        put(host, ".ssh/authorized_keys", host.authorized_keys.read_text())
        key, log, port = tmp_path / "key", tmp_path / "log", free_port()
        subprocess.run(["dropbearconvert", "openssh", "dropbear", host.host_key_file, key], check=True)
        command = ["/usr/sbin/dropbear", "-F", "-E", "-s", "-w", "-r", key, "-P", tmp_path / "pid"]
        with log.open("w") as file, subprocess.Popen([*command, "-p", f"127.0.0.1:{port}"], stderr=file) as server:
            try:
                await eventually(lambda: "Not backgrounding" in log.read_text())
                yield host, port
            finally:
                server.terminate()


@pytest.mark.parametrize("transport", ["asyncssh", "openssh"])
async def test_the_main_job_a_large_file_and_a_cut(dropbear, transport):
    host, port = dropbear
    data = bytes(range(256)) * 40_000
    with Relay(port, rtt_ms=6) as relay:
        async with reach(host, ssh_config=relay.ssh_config(host), transport=transport) as backend:
            await main_job(backend)
            helper = backend.link.host.pid
            await backend.fs.write_bytes("large", data)
            relay.cut()
            assert await backend.fs.read_bytes("large") == data
            assert backend.link.host.pid == helper
