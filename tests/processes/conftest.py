import secrets

import pytest

import ptc_ssh


@pytest.fixture
def mark():
    """A duration for `sleep` that no other process has."""
    return f"300.{secrets.randbelow(10**9)}"


@pytest.fixture
async def session(connect):
    async with ptc_ssh.Session(await connect(grace_ms=200)) as session:
        yield session
