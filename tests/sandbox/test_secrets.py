"""Dummy credentials and sockets stay out of reach, also after they are created or replaced from outside."""

import asyncio
import shutil
import socket
import subprocess
from contextlib import ExitStack, chdir
from pathlib import Path

import pytest

from remote_bootstrap.sandbox import rulesets
from tests.support.confined import ALL_WAYS, dummy_socket, output, program, put, readers_of, sh, succeeds, writers_of

pytestmark = pytest.mark.both_sandboxes


def connecting(path, kind="STREAM"):
    return f"python3 -c 'from socket import *; socket(AF_UNIX, SOCK_{kind}).connect(\"{path}\")'"


async def test_credentials_are_hidden_whenever_they_appear(connect, host, home):
    put(host, home / ".ssh/id_dummy", "dummy")
    put(host, home / ".netrc", "dummy")
    put(host, home / "notes", "plain")
    backend = await connect()
    server = await output(backend, "sleep 600 >/dev/null 2>&1 & echo $!")

    async def check(*names):
        for name in names:
            assert await readers_of(backend, home / name, "dummy") == set(), name
        assert await readers_of(backend, home / "notes", "plain") == ALL_WAYS

    await check(".ssh/id_dummy", ".netrc")
    assert "sandbox.unhide" in (await sh(backend, "cat ~/.ssh/id_dummy")).sandbox.advice

    shutil.rmtree(home / ".ssh")
    for name in (".ssh/id_dummy", ".netrc", ".aws/credentials", ".config/gh/hosts.yml"):
        put(host, home / name, "dummy")
    put(host, home / "notes", "plain")
    await check(".ssh/id_dummy", ".netrc", ".aws/credentials", ".config/gh/hosts.yml")

    (home / ".aws").rename(home / "old")
    put(host, home / ".aws/credentials", "dummy")
    await check(".aws/credentials")
    assert await succeeds(backend, f"kill {server}"), "mending the sandbox must not restart it"


async def test_a_linked_store_is_hidden_where_it_really_is(connect, host, home):
    put(host, home / "vault/kube/config", "dummy")
    (home / ".kube").symlink_to("vault/kube")
    assert await readers_of(await connect(), home / "vault/kube/config", "dummy") == set()


async def test_hide_and_unhide(connect, host, home):
    for name in (".ssh/known_hosts", ".ssh/id_dummy", ".aws/config", "private/notes"):
        put(host, home / name, "dummy")
    backend = await connect(sandbox={"hide": ["~/private"], "unhide": ["~/.ssh/known_hosts", "~/.aws"]})
    expected = {".ssh/known_hosts": ALL_WAYS, ".aws/config": ALL_WAYS, ".ssh/id_dummy": set(), "private/notes": set()}
    assert {name: await readers_of(backend, home / name, "dummy") for name in expected} == expected


async def test_with_home_as_the_workspace_its_secrets_and_start_up_files_are_guarded(connect, combination, host, home):
    put(host, home / ".ssh/id_dummy", "dummy")
    put(host, home / ".zshrc", "# mine")
    backend = await connect(workspace=str(home))
    assert not backend.link.host.state.startswith(str(home))
    assert await writers_of(backend, home / "new") == ALL_WAYS
    assert "files" not in await writers_of(backend, home / ".zlogin")
    assert backend.sandbox.enforcement == "partial"
    with dummy_socket(host, home / "agent") as agent:
        assert await succeeds(backend, connecting(agent)) == any("sockets outside" in g for g in backend.sandbox.gaps)
    if combination.sandbox == "landlock":
        assert "in a writable folder" in backend.sandbox.gaps[0]
        return
    assert await readers_of(backend, home / ".ssh/id_dummy", "dummy") == set()
    put(host, home / ".zshrc", "# replaced")
    assert await writers_of(backend, home / ".zshrc") == set()
    assert not await succeeds(backend, "mv .zshrc x || rm .zshrc || mv .ssh y")


@pytest.mark.parametrize(("link", "target"), [(".zlogin", "dummy"), (".zlogin", "other"), (".azure", "other")])
async def test_a_guarded_name_that_links_into_a_hidden_folder_opens_none_of_it(
    connect, combination, host, home, link, target
):
    for name in ("dummy", "other"):
        put(host, home / ".gnupg/keys" / name, name)
    backend = await connect(workspace=str(home))
    assert await succeeds(backend, f"ln -s .gnupg/keys/{target} {link}")
    reported_gap = {"command", "program"} if combination.sandbox == "landlock" else set()
    assert await readers_of(backend, home / ".gnupg/keys/dummy", "dummy") == reported_gap


async def test_a_hidden_link_that_commands_can_remove_is_told(connect, host, workspace, home):
    put(host, home / "vault/token", "dummy")
    (workspace / "token").symlink_to(home / "vault/token")
    backend = await connect(sandbox={"hide": ["token"]})
    assert await readers_of(backend, home / "vault/token", "dummy") == set()
    assert any(f"{workspace}/token" in gap for gap in backend.sandbox.gaps)


@pytest.mark.parametrize("name", [".kube", ".config/gh", "private"])
async def test_a_read_alone_notices_that_a_store_has_been_linked(connect, host, home, name):
    put(host, home / "vault/token", "dummy")
    put(host, home / ".config/other", "plain")
    backend = await connect(sandbox={"hide": ["~/private"]})
    await asyncio.sleep(0.05)  # A scan is not trusted for changes as recent as itself.
    assert await backend.fs.read_bytes("~/vault/token") == b"dummy"
    (home / name).symlink_to(home / "vault")
    with pytest.raises(PermissionError):
        await backend.fs.read_bytes("~/vault/token")


async def test_outside_sockets_are_unreachable_or_the_gap_is_told(connect, combination, host, workspace, monkeypatch):
    folder = host.new_workspace()
    monkeypatch.chdir(folder)
    with (
        subprocess.Popen("cat", stdin=subprocess.PIPE, user=host.uid, group=host.gid),  # as if it served "relative"
        dummy_socket(host, folder / "early") as early,
        dummy_socket(host, Path("relative")),
        dummy_socket(host, folder / "datagrams", socket.SOCK_DGRAM) as datagrams,
        dummy_socket(host, workspace / "near") as near,
    ):
        backend = await connect()
        with dummy_socket(host, Path(f"/tmp/{host.user}.sock")) as late:
            attempts = [*map(connecting, (early, late, folder / "relative")), connecting(datagrams, "DGRAM")]
            reached = [await succeeds(backend, attempt) for attempt in attempts]
        reached.append((await program(backend, f"import socket; socket.socket(1).connect('{early}')")).error is None)
        gaps = "\n".join(backend.sandbox.gaps)
        is_open = combination.sandbox == "landlock" and rulesets.abi() < rulesets.SOCKET_ABI
        assert set(reached) == {is_open} == {"Unix sockets outside" in gaps}
        assert await succeeds(backend, connecting(near)) == ("Unix sockets" in gaps)
        if not is_open:
            refused = await sh(backend, f"{connecting(early)} 2>&1 | sed -n '$s|$|: {early}|p' >&2; false")
            assert "sandbox.unhide" in refused.sandbox.advice
        assert await succeeds(await connect(sandbox={"unhide": [str(early)]}), connecting(early))


async def test_outside_sockets_that_share_a_relative_name_are_each_guarded(connect, host):
    folders = host.new_workspace(), host.new_workspace()
    with ExitStack() as stack:
        for folder in folders:
            stack.enter_context(chdir(folder))
            stack.enter_context(subprocess.Popen("cat", stdin=subprocess.PIPE, user=host.uid, group=host.gid))
            stack.enter_context(dummy_socket(host, Path("twin")))
        backend = await connect()
        is_open = any("Unix sockets outside" in gap for gap in backend.sandbox.gaps)
        assert [await succeeds(backend, connecting(folder / "twin")) for folder in folders] == [is_open] * 2


async def test_a_server_of_the_sandbox_stays_reachable_beside_an_outside_namesake(backend, host, monkeypatch):
    serve = "from socket import *; s = socket(AF_UNIX); s.bind('own'); s.listen(); open('up', 'w'); s.accept()"
    monkeypatch.chdir(host.new_workspace())
    await output(backend, f'python3 -c "{serve}" >/dev/null 2>&1 & until [ -e up ]; do sleep 0.01; done')
    with dummy_socket(host, Path("own")):
        assert await succeeds(backend, connecting("own"))


async def test_our_own_folder_is_hidden_but_spill_files_are_readable(backend):
    state = backend.link.host.state
    assert not await succeeds(backend, f"touch {state}/x || touch {state}/spill/x")
    with pytest.raises(OSError):
        await backend.fs.list_dir(state)
    spilled = await sh(backend, "seq 100000", max_bytes=100)
    assert await output(backend, f"wc -l < {spilled.stdout.spill_path}") == "100000"
