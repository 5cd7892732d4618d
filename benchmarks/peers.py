"""The peers, each connected to a site for the length of a block."""

import subprocess

import asyncssh
import execnet
import mitogen.master

from benchmarks import peer_side
from benchmarks.harness import PYTHON


class Execnet:
    def __init__(self, site):
        self._spec = f"ssh={site.host.alias}//ssh_config={site.ssh_config}//python={PYTHON}//id=host"

    def __enter__(self):
        self._group = execnet.Group()
        self._channel = self._group.makegateway(self._spec).remote_exec(peer_side)
        return self

    def __exit__(self, *exc_info):
        self._channel.close()
        self._group.terminate(timeout=5)

    def call(self, name, *arguments):
        self._channel.send((name, arguments))
        return self._channel.receive()

    def program(self, source, calls=0):
        """Run `source` in a fresh sandboxed Python, and echo its first `calls` messages. Its end is not timed."""
        gateway = self._group.makegateway(f"popen//via=host//python={peer_side.BWRAP} {PYTHON}")
        channel = gateway.remote_exec(source)
        for _ in range(calls):
            channel.send(channel.receive())
        return channel.receive()


class Mitogen:
    def __init__(self, site):
        self._options = {"hostname": site.host.alias, "ssh_args": ["-F", site.ssh_config], "python_path": PYTHON}

    def __enter__(self):
        self._router = mitogen.master.Router()
        self._context = self._router.ssh(**self._options, compression=False)
        return self

    def __exit__(self, *exc_info):
        self._router.broker.shutdown()
        self._router.broker.join()

    def start(self, name, *arguments):
        return self._context.call_async(getattr(peer_side, name), *arguments)

    def call(self, name, *arguments):
        return self.start(name, *arguments).get().unpickle()


class OpenSsh:
    """The system client, with a ControlMaster."""

    def __init__(self, site):
        self.alias = site.host.alias
        self.options = ["-F", site.ssh_config, "-o", f"ControlPath={site.local}/master", "-c", "aes128-gcm@openssh.com"]

    def __enter__(self):
        self._ssh("-MNf", self.alias, stdout=subprocess.DEVNULL)
        return self

    def __exit__(self, *exc_info):
        self._ssh("-qO", "exit", self.alias)

    def run(self, command, stdout=subprocess.PIPE):
        return self._ssh(self.alias, command, stdout=stdout).stdout

    def scp(self, source, destination):
        subprocess.run(["scp", "-q", *self.options, source, destination], check=True)

    def rsync(self, source, destination):
        subprocess.run(["rsync", "-rlpt", "-e", " ".join(["ssh", *self.options]), source, destination], check=True)

    def _ssh(self, *arguments, **options):
        return subprocess.run(["ssh", *self.options, *arguments], check=True, stdin=subprocess.DEVNULL, **options)


def bare_asyncssh(site):
    return asyncssh.connect(site.host.alias, config=[site.ssh_config], encryption_algs=["aes128-gcm@openssh.com"])
