import pytest

import ptc_ssh
from tests.support.files import build


@pytest.fixture
def put(host, workspace):
    """Build a tree that the host's account owns, by default in the workspace."""

    def put(entries, root=workspace):
        build(root, entries)
        host.chown(root)
        return root

    return put


@pytest.fixture
def outside(host):
    """A folder that the account may write to, but the default sandbox may not."""
    return host.new_workspace()


@pytest.fixture
def fs(backend):
    return backend.fs


@pytest.fixture
async def session(backend):
    async with ptc_ssh.Session(backend) as session:
        yield session
