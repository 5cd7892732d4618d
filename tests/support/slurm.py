"""A one-node Slurm with its own munge key, config and state. Needs root."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.sshd import free_port

CONFIG = """\
ClusterName=test
SlurmctldHost={name}(127.0.0.1)
SlurmctldPort={controller}
SlurmdPort={node}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/linear
SlurmdParameters=config_overrides
NodeName={name} NodeAddr=127.0.0.1 CPUs=1
PartitionName=main Nodes=ALL Default=YES
"""


class Cluster:
    def __init__(self, config):
        self.config = config
        self.env = {**os.environ, "SLURM_CONF": str(config)}

    def says(self, *command):
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=60).stdout.strip()

    def jobs(self):
        """The state of each job in the queue."""
        return sorted(self.says("squeue", "--noheader", "--format=%T").split())


@contextmanager
def slurm():
    with ExitStack() as stack:
        # Not in /tmp: the account's srun reads the config, and pytest's folders are closed to it.
        folder = Path(tempfile.mkdtemp(prefix="ptc-test-slurm-", dir="/run"))
        stack.callback(shutil.rmtree, folder)
        folder.chmod(0o755)
        cluster, log = Cluster(folder / "slurm.conf"), stack.enter_context((folder / "log").open("a"))
        name = socket.gethostname().partition(".")[0]
        cluster.config.write_text(CONFIG.format(name=name, folder=folder, controller=free_port(), node=free_port()))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))

        def start(*command, until=lambda: True):
            daemon = stack.enter_context(subprocess.Popen(command, env=cluster.env, stdout=log, stderr=log))
            stack.callback(daemon.terminate)
            deadline = time.monotonic() + 60
            while not until():
                assert daemon.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.1)

        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
        start("/usr/sbin/munged", "--foreground", *options, until=(folder / "munge.socket").exists)
        start("/usr/sbin/slurmctld", "-D")
        start("/usr/sbin/slurmd", "-D", until=lambda: cluster.says("sinfo", "--noheader", "--format=%T") == "idle")
        yield cluster
