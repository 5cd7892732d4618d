"""Put the interpreters that the tests run on the host side where an unprivileged account can reach them."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

NODE_MODULES = ("typescript@latest", "@types/node@latest")
PACKAGES = {
    "node": "nodejs 26.*",
    "node20": "nodejs 20.*",
    "python3.6": "python 3.6.*",
    "python3.8": "python 3.8.*",
    "python3.13": "python 3.13.*",
    "python3.15": "python 3.15.*",
}


async def main(root):
    for folder, spec in PACKAGES.items():
        if not (root / folder / "conda-meta/history").exists():
            records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
            await install(records, root / folder, show_progress=False)
            (root / folder / "conda-meta/history").touch()
    if not (root / "typescript/node_modules/.bin/tsc").exists():
        env = {**os.environ, "PATH": f"{root}/node/bin:{os.environ['PATH']}"}
        command = ["npm", "install", "--silent", "--prefix", root / "typescript", *NODE_MODULES]
        subprocess.run(command, env=env, check=True)


os.umask(0o022)
asyncio.run(main(Path(sys.argv[1])))
