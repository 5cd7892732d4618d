import subprocess
import sys

SEARCHES = """
import ctypes.util
from ptc_ssh.transport.native.loading import load_asyncssh

def find(name):
    print(name)

ctypes.util.find_library = find
{}
assert ctypes.util.find_library is find
"""


def searched(statement):
    return set(subprocess.check_output([sys.executable, "-c", SEARCHES.format(statement)], text=True).split())


def test_loading_asyncssh_skips_only_the_names_that_its_libraries_have_on_windows():
    ours, plain = searched("load_asyncssh()"), searched("import asyncssh")
    assert "oqs" in ours
    assert {"liboqs"} <= plain - ours <= {"liboqs", "nettle-8", "nettle-9"}
