"""The main job: a program on the host that calls the host's tools and one that lives in this process."""

import os

import ptc_ssh

PROGRAMS = {
    "python": """
await tools.write(file_path="python.txt", content="café")
done = await tools.bash(command="[[ -n $BASH ]] && cat python.txt && rm python.txt")
return [done["stdout"]["text"], await tools.client_pid()]
""",
    "typescript": """
await tools.write({ file_path: "typescript.txt", content: "café" })
const done = await tools.bash({ command: "[[ -n $BASH ]] && cat typescript.txt && rm typescript.txt" })
const pid: number = await tools.client_pid({})
return [done.stdout.text, pid]
""",
}


async def main_job(backend, language="python"):
    registry = ptc_ssh.ToolRegistry()

    @registry.tool
    async def client_pid() -> int:
        """The process that runs the tests."""
        return os.getpid()

    async with ptc_ssh.Session(backend, registry, language=language) as session:
        result = await session.run_code(PROGRAMS[language])
    assert (result.error, result.value) == (None, ["café", os.getpid()]), result


async def said(backend, command):
    done = await backend.subprocess.run(["sh", "-c", command])
    assert done.exit_code == 0, done.stderr.text
    return done.stdout.text.strip()
