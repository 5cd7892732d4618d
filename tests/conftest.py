import asyncio
import gc
import json
import os
import subprocess
import sys

import pytest

import ptc_ssh
from tests.support import combinations, leaks
from tests.support.host import Host


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the slow cases, and every test on every combination")


def pytest_generate_tests(metafunc):
    if "combination" not in metafunc.fixturenames:
        return
    marked = metafunc.definition.get_closest_marker
    chosen = [combinations.DEFAULT]
    if metafunc.config.getoption("--full") and not marked("once"):
        chosen = combinations.EVERY
    elif marked("smoke"):
        chosen = combinations.SMOKE
    elif marked("both_sandboxes"):
        chosen.append(combinations.LANDLOCK)
    metafunc.parametrize("combination", chosen, ids=str)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]
    for item in items:
        if item.get_closest_marker("root") and os.getuid() != 0:
            item.add_marker(pytest.mark.skip(reason="needs root"))


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path_factory):
    """No test sees the config, backend or agent of whoever runs it."""
    for name in ("PTC_SSH_BACKEND", "PTC_SSH_CONFIG", "SSH_AUTH_SOCK"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.getbasetemp() / "no-config"))


@pytest.fixture
def empty_home(monkeypatch, tmp_path):
    """`LoopbackServer` logs in as whoever runs the tests, and would run their start-up files."""
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="session")
def host():
    with Host() as host:
        yield host


@pytest.fixture
def workspace(host):
    """Fails the test if it leaves a process of the account behind."""
    before = set(leaks.processes_of(host))
    yield host.new_workspace()
    left = leaks.end(leaks.settle(lambda: set(leaks.processes_of(host)) - before))
    assert not left, f"processes were left behind: {left}"


@pytest.fixture
def backend_fields(combination, host, workspace):
    return combination.fields(host, workspace)


@pytest.fixture
async def connect(backend_fields):
    """Opens backends and closes them. Fails the test if a task or a descriptor is left after that."""
    backends, before = [], leaks.descriptors()

    async def connect(**fields):
        sandbox = fields.get("sandbox", {})
        if isinstance(sandbox, ptc_ssh.SandboxPolicy):
            sandbox = sandbox.model_dump(exclude_unset=True)
        sandbox = backend_fields["sandbox"] | ({"mode": sandbox} if isinstance(sandbox, str) else sandbox)
        backends.append(ptc_ssh.connect(**backend_fields | fields | {"sandbox": sandbox}))
        return await backends[-1].__aenter__()

    yield connect
    for backend in backends:
        await backend.aclose()

    def leftovers():
        pipes_and_sockets = {name for name in leaks.descriptors() - before if name.startswith(("pipe", "socket"))}
        return [*(asyncio.all_tasks() - {asyncio.current_task()}), *pipes_and_sockets]

    for attempt in range(200):
        if not leftovers():
            return
        if attempt == 20:
            gc.collect()
        await asyncio.sleep(0.01)
    pytest.fail(f"left behind: {leftovers()}")


@pytest.fixture
async def backend(connect):
    return await connect()


class Cli:
    """The real command, with the test's backend as the default profile."""

    def __init__(self, config):
        self.config = config
        self.env = {**os.environ, "PTC_SSH_CONFIG": str(config)}

    def argv(self, *arguments):
        return [sys.executable, "-m", "ptc_ssh.cli", *map(str, arguments)]

    def __call__(self, *arguments, input=b"", **options):
        data = input.encode() if isinstance(input, str) else input
        options = {"env": self.env, **options}
        done = subprocess.run(self.argv(*arguments), input=data, capture_output=True, timeout=100, **options)
        done.stdout, done.stderr = (stream.decode(errors="surrogateescape") for stream in (done.stdout, done.stderr))
        return done


@pytest.fixture
def cli(backend_fields, tmp_path):
    fields = {**backend_fields}
    sandbox = fields.pop("sandbox")
    lines = [f"{name} = {json.dumps(value)}" for name, value in fields.items()]
    lines += [f"sandbox.{name} = {json.dumps(value)}" for name, value in sandbox.items()]
    config = tmp_path / "ptc-ssh.toml"
    config.write_text("\n".join(['default = "test"', "[backends.test]", *lines, ""]))
    return Cli(config)
