import json
import subprocess

TOOLS = '''
import ptc_ssh

registry = ptc_ssh.ToolRegistry()

@registry.tool
def shout(text: str) -> str:
    """In capitals."""
    return text.upper()
'''


def test_a_file_as_people_save_it_runs_with_local_tools(cli, tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    program = tmp_path / "program.py"
    program.write_bytes("\ufeff\r\nprint('café')\r\n\r\nreturn await tools.shout(text='''é\r\n''')\r\n".encode())
    done = cli("run", str(program), "--tools", str(tmp_path / "tools.py"))
    assert (done.returncode, done.stdout, done.stderr) == (0, 'café\n"É\\n"\n', "")


def test_json_reports_a_failure_with_its_logs(cli):
    done = cli("run", "-", "--json", "--timeout-ms", "1000", input=b"print('before')\nawait asyncio.Future()")
    report = json.loads(done.stdout)
    assert done.returncode == 1 and list(report) == ["logs", "error", "sandbox"]
    assert (report["logs"], report["error"]["kind"]) == (["before"], "timeout")
    assert report["sandbox"]["mode"] == "workspace-write"


def test_a_denial_names_the_setting(cli):
    assert "sandbox.mode" in cli("run", "-c", "open('made', 'w')", "--sandbox", "read-only").stderr


def test_the_suffix_picks_the_language(cli, tmp_path):
    (tmp_path / "program.js").write_text("throw new Error(`on ${process.release.name}`)")
    done = cli("run", str(tmp_path / "program.js"))
    assert done.returncode == 1 and done.stderr.startswith("exception: Error: on node")


def test_logs_come_while_the_program_runs(cli, workspace):
    program = "import os, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    with subprocess.Popen(cli.argv("run", "-c", program), env=cli.env, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"waiting\n"
        (workspace / "go").touch()
    assert process.returncode == 0


def test_bad_usage_names_the_cause(cli, tmp_path):
    (tmp_path / "wide.py").write_text("return 1", encoding="utf-16")
    for arguments, cause in [((), "give the program once"), ((str(tmp_path / "wide.py"),), "not UTF-8")]:
        done = cli("run", *arguments)
        assert done.returncode == 2 and cause in done.stderr
