import pytest

import ptc_ssh
from ptc_ssh.errors import ConfigError

MODULE = """
from ptc_ssh.transport.local import LocalTransport

def make(config, prompt):
    transport = LocalTransport()
    transport.name = config.options["label"]
    return transport
"""


@pytest.fixture(autouse=True)
def _a_package_that_adds_kinds(tmp_path, monkeypatch):
    (tmp_path / "lab_kind.py").write_text(MODULE)
    metadata = tmp_path / "lab_kind-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: lab-kind\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[ptc_ssh.backends]\nbench = lab_kind:make\nbroken = absent:make\n")
    monkeypatch.syspath_prepend(tmp_path)


async def test_an_added_kind_runs_work(tmp_path):
    async with ptc_ssh.connect(kind="bench", options={"label": "bench 7"}, workspace=tmp_path) as backend:
        assert backend.name == "bench 7"
        assert await backend.fs.read_text("lab_kind.py") == MODULE


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"kind": "bnech"}, "Did you mean 'bench'"),
        ({"kind": "broken"}, "did not load"),
        ({"kind": "local", "options": {"a": 1}}, "takes no `options`"),
        ({"kind": "ssh"}, "needs `host`"),
    ],
)
def test_a_kind_that_cannot_be_used(fields, message):
    with pytest.raises(ConfigError, match=message):
        ptc_ssh.connect(**fields)
