import json
import tomllib

from click.testing import CliRunner

from ptc_ssh.cli.group import group
from ptc_ssh.config.models import BackendConfig

PROFILE = """
[backends.build]
workspace = "/srv/café"
setup = "module load gcc; export API_KEY='a hunter2' INDEX=https://me:hunter2@mirror.example/; go --token hunter2"
via = ["kubectl", "--token", "hunter2", "--password=hunter2", "exec"]
env = { PLAIN = "hunter2", "odd name" = "hunter2" }
"""


def show(*arguments):
    return CliRunner().invoke(group, ["config", *map(str, arguments)])


def test_it_prints_effective_settings_without_secrets(tmp_path):
    (file := tmp_path / "config.toml").write_text(PROFILE, encoding="utf-8")
    arguments = ["--config", file, "-b", "build", "--sandbox", "read-only"]
    text, as_json = show(*arguments).stdout, show(*arguments, "--json").stdout
    assert str(file) in text and "hunter2" not in text + as_json

    shown = BackendConfig(**tomllib.loads(text))
    assert shown == BackendConfig(**json.loads(as_json))
    assert (shown.host, shown.workspace, shown.sandbox.mode, shown.lease_s) == ("build", "/srv/café", "read-only", 300)
    assert shown.via == ("kubectl", "--token", "***", "--password=***", "exec")
    assert shown.setup.startswith("module load gcc;") and list(shown.env) == ["PLAIN", "odd name"]


def test_no_backend_is_a_usage_error():
    done = show()
    assert done.exit_code == 2 and "No backend was chosen" in done.stderr


def test_every_setting_is_documented(request):
    manual = (request.config.rootpath / "docs/config.md").read_text()
    names = [*BackendConfig.model_fields, *BackendConfig.model_fields["sandbox"].annotation.model_fields]
    assert [name for name in names if f"`{name}`" not in manual] == []
