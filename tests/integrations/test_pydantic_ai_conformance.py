"""pydantic-ai's own suite, over SSH as the throwaway account."""

import shutil

import anyio
import pytest
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

from ptc_ssh.integrations.connection import Connection
from ptc_ssh.integrations.pydantic_ai import PtcWorkspaceBackend
from tests.support.combinations import DEFAULT


class TestWorkspace(WorkspaceBackendSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture(scope="class")
    @classmethod
    def places(cls, host):
        """Gives the settings of a new workspace, and of an earlier one by its ref."""
        made = {}

        def place(ref=None):
            if ref:
                return made[ref.id]
            fields = DEFAULT.fields(host, host.new_workspace())
            return made.setdefault(Connection(**fields).id, fields)

        yield place
        for fields in made.values():
            Connection(**fields).close()

    @pytest.fixture(scope="class")
    @classmethod
    def backend(cls, places):
        return PtcWorkspaceBackend(**places())

    @pytest.fixture
    def fresh_backend(self, places):
        return lambda: PtcWorkspaceBackend(**places())

    @pytest.fixture
    def attach_backend(self, places):
        return lambda ref: PtcWorkspaceBackend(ref=ref, **places(ref))

    @pytest.fixture
    def destroy_environment(self):
        async def destroy(backend):
            await anyio.to_thread.run_sync(shutil.rmtree, await backend.working_dir())

        return destroy
