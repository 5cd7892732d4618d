"""The Python that models really write."""

import subprocess

import pytest

from ptc_ssh.runtime.types import RunRequest
from tests.support.programs import open_programs
from tests.support.tools import tool_path

MAIN = "async def main():\n    return await lab.echo(1)\n"

# Each gives 1.
WORKING = [
    "return (await lab.echo({'a': 0}, b=1))['b']",
    "return len(await lab['echo']()) + 1",
    MAIN + "return asyncio.run(main())",
    MAIN + "if __name__ == '__main__':\n    asyncio.run(main())",
    MAIN + "await main()\ndef inner():\n    return asyncio.run(main())\ninner()\nreturn await main()",
    MAIN + "asyncio.get_event_loop().run_until_complete(main())",
    MAIN + "main()",
    "return lab.echo(1)",
    "x = 3\nx - 2",
    "x = 1\ndef f(y): return locals()\nreturn locals()['x'] * ('x' in dir()) * len(f(0))",
    "from math import *\nreturn floor(pi) - 2",
    "n = 0\ndef bump():\n    global n\n    n += 1\nbump()\nreturn n",
    "n = 0\nglobal n\nn: int = 1\nreturn n",
    "n = 0\ndef bump():\n    nonlocal n\n    n += 1\nbump()\nreturn n",
    "try:\n    return 1\nexcept BaseException:\n    return 2",
    "x = 1\nreturn eval('x') * [y := 1 for _ in 'a'][0] * y",
    "args = {'n': 1}\ncall = lab.echo(args)\nargs['n'] = 2\nreturn (await call)['n']",
    "import collections\nreturn (await lab.echo((collections.Counter('a'),)))[0]['a']",
    """
    from __future__ import annotations
    import dataclasses, pickle, typing
    @dataclasses.dataclass
    class Point:
        x: int
        next: typing.Optional[Point] = None
    typing.get_type_hints(Point)
    return pickle.loads(pickle.dumps(Point(1))).x
    """,
    """
    import contextlib, io
    with contextlib.redirect_stdout(io.StringIO()) as caught:
        print("x", end="")
    return len(caught.getvalue())
    """,
    """
    try:
        await asyncio.wait_for(lab.hang(), 0.01)
    except asyncio.TimeoutError:
        return await lab.echo(1)
    """,
    """
    from concurrent.futures import ThreadPoolExecutor
    async def work(n):
        return sum(await asyncio.gather(*(lab.echo(n) for _ in range(50))))
    await lab.echo()
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda n: asyncio.run(work(n)), range(8)))
    return int(sums == [50 * n for n in range(8)])
    """,
]

CORRECTED = {
    "```python\nreturn 1\n```": "without a Markdown fence",
    "lab.echo(1)\nreturn 'saved'": "lab.echo(...) was never awaited",
    "calls = [lab.echo(n) for n in range(3)]\nprint(calls)": "lab.echo(...) was never awaited",
    "asyncio.gather(lab.echo(1))\nprint('done')": "lab.echo(...) was never awaited",
    MAIN + "main()\nprint('done')": "main(...) was never awaited",
    "result = lab.echo(a=1)\nreturn result['a']": "`await` is probably missing",
    "def f():\n    await lab.echo()\nf()": "async def",
    "(await lab.echo(a=1)).a": 'result["name"]',
    "await lab.ecko()": "lab has no function 'ecko'; the nearest names are echo",
    "await lab.echo(1, 2)": "takes keyword arguments or one dict",
    "from lab import echo": "without an import",
    "yield 1": "'yield' outside a function",
    "import sys\nsys.exit('no input')": "SystemExit: no input",
    "raise KeyboardInterrupt": "KeyboardInterrupt",
    "def f(): f()\nf()": "RecursionError",
    "x = 1\nbreak": "line 2",
}

POOL = """
    import multiprocessing, dataclasses
    from concurrent.futures import ProcessPoolExecutor
    FACTOR = await lab.echo(2)
    @dataclasses.dataclass
    class Box:
        n: int
    def work(n):
        print("worker", n)
        return Box(n * FACTOR)
    context = multiprocessing.get_context({!r})
    with context.Pool(2) as pool:
        boxes = pool.map(work, range(3))
    boxes += ProcessPoolExecutor(1, context).map(work, [3])
    return await lab.echo([box.n for box in boxes])
"""


async def check_idioms(python):
    for program in WORKING:
        result = await python.run(program)
        assert (result.error, result.value, result.logs) == (None, 1, []), program
    for program, correction in CORRECTED.items():
        assert correction in (await python.failure("exception", program)).error.message, program


async def check_pools(python, *methods):
    for method in methods:
        python.calls.clear()
        result = await python.run(POOL.format(method))
        assert (result.error, result.value) == (None, [0, 2, 4, 6]), result
        assert sorted(result.logs) == [f"worker {n}" for n in range(4)], result.logs
        assert python.calls == [2, [0, 2, 4, 6]]


async def test_idioms_work_or_get_a_correction(python):
    await check_idioms(python)
    indented = "\n    text = '''\n    a'''\n    return text"
    assert (await python.runtime.run(python.runtime.resolve(RunRequest(program=indented)))).value == "\n    a"


async def test_process_pools_find_what_the_program_defines(python):
    await check_pools(python, "fork", "forkserver", "spawn")


@pytest.mark.once
@pytest.mark.parametrize("version", ["3.8", "3.15"])
async def test_a_workspace_venv_of_the_oldest_and_newest_python(connect, host, workspace, version):
    subprocess.run([tool_path(f"python{version}/bin/python3"), "-m", "venv", "--without-pip", workspace / "env"])
    (workspace / f"env/lib/python{version}/site-packages/installed.py").write_text("NAME = 'installed'")
    (workspace / "local.py").write_text("NAME = 'local'")
    host.chown(workspace)
    python = await open_programs(connect, "python", program_python="env/bin/python")
    value = await python.value("import sys, installed, local\nreturn sys.version, installed.NAME, local.NAME")
    assert value[0].startswith(version) and value[1:] == ["installed", "local"]
    await check_idioms(python)
    await check_pools(python, "fork", "forkserver")


async def test_a_success_without_a_value_is_never_silent_about_why(python):
    for program, logs in {
        "import sys\nprint('bye')\nsys.exit(0)\nprint('not reached')": ["bye"],
        "print('only')": ["only"],
        "{1}": ["{1}"],
        MAIN: ["Note: the program defines main() but never calls it."],
    }.items():
        result = await python.run(program)
        assert (result.error, result.has_value, result.logs) == (None, False, logs)
    result = await python.run("import threading, time\nthreading.Thread(target=time.sleep, args=[60]).start()")
    assert result.error is None and "Join them first" in result.logs[0]


async def test_calls_that_wait_behind_a_semaphore_are_not_taken_for_forgotten(python):
    result = await python.run(
        """
        gate = asyncio.Semaphore(1)
        async def limited(call):
            async with gate:
                return await call
        return await next(asyncio.as_completed([limited(lab.echo(1)) for _ in range(5)]))
        """
    )
    assert result.value == 1 and "did not run" in result.logs[0]


async def test_files_left_open_are_written_out(python, workspace):
    result = await python.run(
        """
        import atexit, gzip, os, tempfile
        files = {"plain": open("plain.txt", "w")}
        files["plain"].write("kept")
        packed = gzip.open("packed.gz", "wt")
        packed.write("kept too")
        folder = [tempfile.TemporaryDirectory(dir=".")]
        atexit.register(lambda: print("at exit", packed.closed))
        """
    )
    assert (result.error, result.logs) == (None, ["at exit False"])
    assert sorted(path.name for path in workspace.iterdir()) == ["packed.gz", "plain.txt"]
    value = await python.value("import gzip\nreturn open('plain.txt').read(), gzip.open('packed.gz', 'rt').read()")
    assert value == ["kept", "kept too"]


async def test_a_forked_child_neither_calls_nor_finishes_for_its_parent(python):
    result = await python.run(
        """
        import os
        if os.fork() == 0:
            try:
                asyncio.run(lab.echo("child"))
            except LabError as error:
                print(error)
            return "child"
        os.wait()
        return await lab.echo("parent")
        """
    )
    assert result.value == "parent" and python.calls == ["parent"]
    assert "child process" in result.logs[0]


async def test_a_traceback_keeps_only_the_programs_lines_through_causes(python):
    program = """
        import json
        try:
            json.loads("{")
        except ValueError as error:
            raise KeyError("outer") from error
    """
    message = (await python.failure("exception", program)).error.message
    places = [line.strip() for line in message.splitlines() if line.lstrip().startswith("File")]
    assert places == ['File "<program>", line 3, in <module>', 'File "<program>", line 5, in <module>']
    assert 'json.loads("{")' in message and message.endswith("KeyError: 'outer'")
