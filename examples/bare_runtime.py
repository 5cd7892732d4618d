"""The runtime without a registry: programs on the host call two functions of this process.

python examples/bare_runtime.py build1:/srv/app
"""

import asyncio
import sys
from datetime import UTC, datetime

import ptc_ssh

LAB = ptc_ssh.Binding(
    "lab",
    {
        "now": lambda _: datetime.now(UTC).isoformat(timespec="seconds"),
        "upper": lambda args: args["text"].upper(),
    },
)

PROGRAMS = [
    'print("it is", await lab.now())\nreturn await lab.upper(text="hello")',
    "return 1 / 0",
    'print("spinning")\nwhile True: pass',
]


async def main(target: str | None = None) -> None:
    async with ptc_ssh.connect(target) as backend:
        runtime = backend.runtime("python")
        for program in PROGRAMS:
            request = ptc_ssh.RunRequest(program=program, bindings=[LAB], timeout_ms=2000)
            result = await runtime.run(runtime.resolve(request))
            for line in result.logs:
                print(f"log: {line}")
            print(f"{result.error.kind}: {result.error.message}" if result.error else f"value: {result.value!r}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:2]))
