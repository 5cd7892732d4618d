"""LangChain's suite for sandboxes, over SSH as the throwaway account."""

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

from ptc_ssh.integrations.deepagents import PtcSandbox
from tests.support.combinations import DEFAULT

GLOB = "the suite wants relative paths or folders; deepagents' protocol says absolute paths of files"
AGAINST_THE_PROTOCOL = {
    "test_glob": GLOB,
    "test_glob_basic_pattern": GLOB,
    "test_glob_with_directories": GLOB,
    "test_glob_hidden_files_explicitly": GLOB,
    "test_glob_with_character_class": GLOB,
    "test_glob_with_question_mark": GLOB,
    "test_write_existing_file_fails": "deepagents' protocol says that write overwrites",
}


@pytest.mark.filterwarnings("ignore:Class-scoped fixtures")  # The suite's own.
class TestSandbox(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, host):
        workspace = cls.workspace = host.new_workspace()
        (workspace / "bin").mkdir()
        (workspace / "bin/python").symlink_to(DEFAULT.python)  # The suite runs `python`.
        with PtcSandbox(**DEFAULT.fields(host, workspace), env={"PATH": f"{workspace}/bin:/usr/bin:/bin"}) as sandbox:
            yield sandbox

    @property
    def sandbox_root_dir(self):
        return str(self.workspace)

    @pytest.fixture(autouse=True)
    def expected_failures(self, request, sandbox):
        if reason := AGAINST_THE_PROTOCOL.get(request.node.name):
            request.applymarker(pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError))
