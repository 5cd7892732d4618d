"""An OpenSSH server on a free loopback port."""

import os
import socket
import subprocess
import time
from contextlib import suppress

import psutil

DEFAULTS = [
    "PidFile none",
    "UsePAM no",
    "UseDNS no",
    "StrictModes no",
    "PasswordAuthentication no",
    "KbdInteractiveAuthentication no",
    "PrintMotd no",
    "MaxStartups 200",
    "Subsystem sftp internal-sftp",
]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Sshd:
    """`settings` are sshd_config lines. `Subsystem none` leaves SFTP out. `prefix` goes before the command."""

    def __init__(self, folder, settings, prefix):
        self.port = None
        self.log = folder / "sshd.log"
        self._config = folder / "sshd_config"
        self._prefix = prefix
        self._process = None
        lines = [*settings, *DEFAULTS]
        if "Subsystem none" in lines:
            lines = [line for line in lines if not line.startswith("Subsystem")]
        self._config.write_text("\n".join([*lines, "ListenAddress 127.0.0.1", ""]))

    def start(self):
        if os.getuid() == 0:
            os.makedirs("/run/sshd", mode=0o755, exist_ok=True)
        for _ in range(5):  # another process may take a free port before sshd binds it
            port = self.port or free_port()
            self.log.write_text("")
            command = [*self._prefix, "/usr/sbin/sshd", "-D", "-f", self._config, "-E", self.log, "-p", str(port)]
            with self.log.open("a") as log:
                self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            while self._process.poll() is None:
                if "Server listening" in self.log.read_text():
                    self.port = port
                    return
                time.sleep(0.005)
        self._process = None
        raise RuntimeError(f"sshd did not start: {self.log.read_text()}")

    def stop(self):
        if self._process is None:
            return
        for child in psutil.Process(self._process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if child.name().startswith("sshd"):
                    child.kill()
        self._process.kill()
        self._process.wait()
        self._process = None
