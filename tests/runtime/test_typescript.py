"""The TypeScript that models really write, on a current Node and on one too old to strip types."""

import pytest

from tests.support.programs import open_programs
from tests.support.tools import tool_path

MAIN = "async function main() {\n  return await lab.echo(1);\n}\n"

# Each gives 1.
JAVASCRIPT = [
    MAIN + "main();  // start; here",
    MAIN + "(async () => {\n  const n = await main();\n  return n;\n})();",
    "#!/usr/bin/env node\nreturn 1",
    "const a = 3; a - 2",
    "const a = 3\n- 2\na",
    "const f = (n) => n\n;[1].map(f)\n[0]",
    "// import x from 'absent'\nimport fs, { existsSync as has } from 'node:fs';\nimport * as path from 'path'\n"
    "return Number(has(path.resolve('.')) && fs.existsSync === has)",
    "return `\nimport a from 'b';\n`.split('import a from').length - 1",
    "const lab = 1, fs = 1, send = 1; return lab",
    "return (await import('./local.mjs')).default * require('./local.cjs')",
    "return Number(Object.keys(console).join() === 'log,info,warn,error,debug' && typeof send === 'undefined')",
]
TYPED = [
    "import type { Stats } from 'node:fs';\ninterface P { x: number }\nconst p = { x: 1 } as P;\np.x satisfies number",
    "return new Set<string>(['a']).size",
]
CORRECTED = {
    "const result = lab.echo({ a: 1 });\nreturn result.a": "lab.echo(...) was never awaited",
    "const result = lab.echo({ a: [] });\nreturn result.a.length": "`await` is probably missing before lab.echo",
    "const a = 1;\nimport fs from 'fs'": "await import(...)",
    "undeclared = 1": "ReferenceError",
    "await lab.echo(1, 2)": "takes one object",
    "throw { code: 5 }": "code: 5",
    "setTimeout(() => { throw Error('a', { cause: Error('b') }) });\nawait lab.hang()": "Caused by Error: b",
}


async def check_javascript(programs, host, workspace):
    (workspace / "local.mjs").write_text("export default 1")
    (workspace / "local.cjs").write_text("module.exports = 1")
    host.chown(workspace)
    for program in JAVASCRIPT:
        result = await programs.run(program)
        assert (result.error, result.value, result.logs) == (None, 1, []), program


async def test_idioms_work_or_get_a_correction(typescript, host, workspace):
    await check_javascript(typescript, host, workspace)
    for program in TYPED:
        assert await typescript.value(program) == 1
    for program, correction in {**CORRECTED, "1;\nenum E { A }": "line 2: enum E { A }\nTypes are erased"}.items():
        assert correction in (await typescript.failure("exception", program)).error.message, program


async def test_work_left_undone_is_noted(typescript):
    for program, log in {
        "console.log('bye'); process.exit(0); console.log('not reached')": "bye",
        "setTimeout(() => console.log('late'), 60_000)": "were still pending",
        "new Set([1])": "Set(1) { 1 }",
        MAIN: "defines main() but never calls it",
        "lab.echo(1); return 2": "lab.echo(...) was never awaited",
        "[1].forEach(async () => await lab.hang())": "still running",
    }.items():
        result = await typescript.run(program)
        assert result.error is None and len(result.logs) == 1 and log in result.logs[0], result
    for finished in (
        "new Promise((wake) => setTimeout(wake, 1))",
        "require('fs').promises.stat('.')",
        "require('util').promisify(require('child_process').exec)('true')",
    ):
        assert (await typescript.run(f"await {finished}; return")).logs == [], finished


@pytest.mark.once
async def test_an_old_node_runs_javascript_and_names_the_remedy_for_types(connect, host, workspace):
    programs = await open_programs(connect, "typescript", node=tool_path("node20/bin/node"))
    assert await programs.value("return parseInt(process.versions.node)") == 20
    await check_javascript(programs, host, workspace)
    for program in TYPED:
        assert "ptc-ssh provision node" in (await programs.failure("exception", program)).error.message
