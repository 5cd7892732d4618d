import pytest

from ptc_ssh.config.load import resolve_config
from ptc_ssh.config.models import BackendConfig, SandboxPolicy
from ptc_ssh.errors import ConfigError

PROFILES = """
default = "build"

[backends.build]
host = "build1"
workspace = "/srv/café"
ssh_config = "keys/ssh_config"
sandbox = { network = false }

[backends.gpu]
lease_s = 60

[backends.here]
kind = "local"
workspace = "project"
"""


def given(config):
    return config.model_dump(exclude_unset=True)


@pytest.fixture
def file(tmp_path, monkeypatch):
    path = tmp_path / "config.toml"
    path.write_text(PROFILES, encoding="utf-8")
    monkeypatch.setenv("PTC_SSH_CONFIG", str(path))
    return path


@pytest.mark.parametrize(
    ("target", "fields"),
    [
        ("local", {"kind": "local"}),
        ("local:/a:b", {"kind": "local", "workspace": "/a:b"}),
        ("Build1", {"host": "Build1"}),
        ("me@corp.example@b:it's a dir", {"user": "me@corp.example", "host": "b", "workspace": "it's a dir"}),
        ("CORP\\me@[::1]:~/x", {"user": "CORP\\me", "host": "::1", "workspace": "~/x"}),
        ("ssh://me@Build1:2222/srv/a%20b", {"user": "me", "host": "Build1", "port": 2222, "workspace": "/srv/a b"}),
        ("ssh://[::1]/~/x", {"host": "::1", "workspace": "~/x"}),
    ],
)
def test_targets(target, fields):
    assert given(resolve_config(target)) == fields


@pytest.mark.parametrize(
    "target",
    [
        *("", "/a/dir", "http://b/x", "ssh://", "ssh://b:99999", "ssh://b:0", "ssh://me:secret@b"),
        *("-oProxyCommand=x", "-l@b", "a -x@b", "b;x", "$(x)", "`x`@b", "$HOME@b", "b\n", "a b", "ssh://%2Dx@b"),
    ],
)
def test_a_target_that_is_malformed_or_would_not_stay_text_is_refused(target):
    with pytest.raises(ConfigError) as caught:
        resolve_config(target)
    assert "secret" not in str(caught.value)


def test_the_order_of_choice(file, monkeypatch):
    assert resolve_config().host == "build1"
    monkeypatch.setenv("PTC_SSH_BACKEND", "gpu")
    assert given(resolve_config()) == {"host": "gpu", "lease_s": 60}
    assert given(resolve_config("gpu:/data", lease_s=5, user=None)) == {
        "host": "gpu",
        "lease_s": 5,
        "workspace": "/data",
    }
    assert given(resolve_config("ssh://gpu")) == {"host": "gpu"}
    assert given(resolve_config(BackendConfig(host="b", port=1), port=2)) == {"host": "b", "port": 2}


def test_nothing_is_chosen_or_read_unasked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", ".")
    (tmp_path / "ptc-ssh").mkdir()
    (tmp_path / "ptc-ssh/config.toml").write_text('default = "local"')
    with pytest.raises(ConfigError, match="No backend was chosen"):
        resolve_config()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert resolve_config().kind == "local"
    with pytest.raises(ConfigError, match="Cannot read the config file"):
        resolve_config("b", config_file="absent.toml")


def test_paths_on_this_machine_are_relative_to_the_file(file):
    assert resolve_config().ssh_config == str(file.parent / "keys/ssh_config")
    assert resolve_config("here").workspace == str(file.parent / "project")


def test_a_mode_keeps_the_rest_of_the_profiles_policy(file):
    assert resolve_config(sandbox="read-only").sandbox == SandboxPolicy(mode="read-only", network=False)
    assert resolve_config(sandbox=SandboxPolicy()).sandbox.network


@pytest.mark.parametrize(
    "saved", ["\ufeff" + PROFILES, PROFILES.replace("\n", "\r\n"), PROFILES.replace("\n", " \t\n\n"), PROFILES.strip()]
)
def test_a_file_as_people_save_it(file, saved):
    clean = resolve_config()
    file.write_bytes(saved.encode())
    assert resolve_config() == clean and clean.workspace == "/srv/café"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PROFILES.encode("latin-1"), r"not UTF-8 \(line 6\)"),
        (PROFILES.encode("utf-16"), "not UTF-8"),
        (b"default = build", "not valid TOML.*line 1"),
        (b"default = " + b"[" * 5000, "nested too deeply"),
        (b"version = 2", "format version 2"),
        (b"[backend.a]", "Unknown setting 'backend'. Did you mean 'backends'"),
        (b"[backends.unused]\nworkspce = 'x'", r"\[backends.unused\]: Unknown setting 'workspce'.*'workspace'"),
        (b"[backends.a]\nsandbox.netwrk = false", "'sandbox.netwrk'. Did you mean 'network'"),
        (b"[backends.a]\nsandbox = 'none'", "'sandbox.mode'.*'read-only'"),
        (b"[backends.a]\nvia = 'srun -N1'", "'via'.*a list"),
        (b"[backends.a]\nlease_s = true", "'lease_s'"),
        (b"[backends.a]\nhost = 'me@b'", "name alone"),
        (b"[backends.a]\nenv.TOKEN = ['hunter2']", "'env.TOKEN'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(file, content, message):
    file.write_bytes(content)
    with pytest.raises(ConfigError, match=message) as caught:
        resolve_config("b")
    assert str(file) in str(caught.value) and "hunter2" not in str(caught.value)
