import json

import pytest

from ptc_ssh.doctor.checks import examine
from tests.support.logins import options, ptc, put, reach, restrict_path
from tests.support.tools import tool_path


async def findings(site, **fields):
    backend = reach(site, **fields)
    try:
        report = await examine(backend)
    finally:
        await backend.aclose()
    return report.ok, {check.name: check for check in report.checks}


def test_a_healthy_host(site):
    put(site, ".profile", f"PATH={tool_path('node/bin')}:/usr/bin:/bin\n")
    done = ptc("doctor", "--json", *options(site))
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"], report["backend"]) == (0, True, site.alias)
    facts = {check["name"]: check["facts"] for check in report["checks"]}
    assert list(facts) == [
        "connection",
        "round trip",
        "sandbox",
        "environment",
        "python",
        "bash",
        "node",
        "ripgrep",
        "logout",
    ]
    assert facts["round trip"]["ms"] > 0 and facts["sandbox"]["backend"] == "bubblewrap"
    assert facts["environment"]["path"] == f"{tool_path('node/bin')}:/usr/bin:/bin"
    assert (facts["node"]["path"], facts["ripgrep"]["path"]) == (tool_path("node/bin/node"), "/usr/bin/rg")


def test_each_lack_comes_with_its_remedy(site):
    restrict_path(site, python3="/usr/bin/python3")
    done = ptc("doctor", *options(site))
    assert done.returncode == 0 and done.stdout.endswith(f"Work can run on {site.alias}.\n")
    assert f"PATH={site.home}/only\n" in done.stdout and "on landlock, partial" in done.stdout
    for name in ("bubblewrap", "node", "ripgrep"):
        assert f"-> Run `ptc-ssh provision {name}`" in done.stdout


def test_the_status_tells_no_connection_from_no_work(site, tmp_path):
    (config := tmp_path / "config.toml").write_text(f'[backends.{site.alias}]\nsetup = "false"\n')
    done = ptc("doctor", *options(site), "--config", config)
    assert done.returncode == 1 and "`setup` command failed" in done.stdout and "Work cannot run" in done.stdout
    done = ptc("doctor", "--json", "-b", site.alias, "-F", site.write_ssh_config("User nobody"))
    assert done.returncode == 255
    assert [(check["name"], check["status"]) for check in json.loads(done.stdout)["checks"]] == [
        ("connection", "failed")
    ]


async def test_warnings(site):
    put(site, ".profile", "exec dash\n")
    old_node = put(site, "node", "#!/bin/sh\necho v20.11.0\n", 0o755)
    ok, checks = await findings(site, node=str(old_node), sandbox="danger-full-access")
    assert ok
    for name, words in {"environment": "plain environment", "node": "22.13", "sandbox": "account's rights"}.items():
        assert checks[name].status == "warning" and words in checks[name].detail and checks[name].remedy


@pytest.mark.parametrize(
    ("fields", "name", "words"),
    [
        ({"program_python": "/nowhere/python"}, "python", "/nowhere/python"),
        ({"sandbox": {"backend": "bubblewrap"}}, "sandbox", "bubblewrap"),
    ],
)
async def test_failures(site, fields, name, words):
    restrict_path(site, python3="/usr/bin/python3")
    ok, checks = await findings(site, **fields)
    assert not ok and checks[name].status == "failed" and words in checks[name].detail
