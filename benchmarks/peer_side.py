"""What execnet and Mitogen run on the host. They are transports, so this is the least that does each job."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

BWRAP = "bwrap --ro-bind / / --dev /dev --proc /proc --unshare-pid --die-with-parent"


def run(*argv):
    return subprocess.run([*BWRAP.split(), *argv], capture_output=True, check=True).stdout


def run_many(count, *argv):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: subprocess.run(argv, check=True).returncode, range(count)))


def read(path, offset=0, size=-1):
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(size)


def write(path, data, mode="wb"):
    with open(path, mode) as file:
        return file.write(data)


if __name__ == "__channelexec__":
    for name, arguments in channel:  # noqa: F821
        channel.send(globals()[name](*arguments))  # noqa: F821
