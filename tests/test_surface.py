"""Pins what users' programs can name. After a deliberate change, run this file to rewrite `surface.txt`."""

import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import click
import pydantic
from click.testing import CliRunner

import ptc_ssh
from ptc_ssh.cli.group import group
from ptc_ssh.services.fs import FileSystem
from ptc_ssh.services.jobs import DetachedJobs
from ptc_ssh.services.subprocess import Subprocess

PINNED = Path(__file__).with_name("surface.txt")
MODULES = ("", ".sync", ".testing", ".integrations.mcp", ".integrations.pydantic_ai", ".integrations.deepagents")


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("ptc_ssh")


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in parameters
        if each.name not in ("self", "cls")
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=")


def describe(name, thing):
    if not inspect.isclass(thing):
        yield name + signature(thing) if inspect.isfunction(thing) else name
    elif issubclass(thing, BaseException):
        yield f"{name}({', '.join(base.__name__ for base in thing.__bases__)})"
    elif issubclass(thing, pydantic.BaseModel):
        yield f"{name}: {' '.join(thing.model_fields)}"
    else:
        fields = list(vars(thing).get("__dataclass_fields__", ()))
        yield f"{name}: {' '.join(fields)}" if fields else name + signature(thing.__init__)
        for member, value in inspect.getmembers_static(thing):
            function = getattr(value, "fget", getattr(value, "func", value))
            if not member.startswith("_") and member not in fields and is_ours(function):
                yield from describe(f"{name}.{member}", value)


def describe_command(name, command):
    yield " ".join([name, *(option for parameter in command.params for option in parameter.opts)])
    if isinstance(command, click.Group):
        context = click.Context(command)
        for each in command.list_commands(context):
            yield from describe_command(f"{name} {each}", command.get_command(context, each))


def surface():
    lines = []
    for module in (importlib.import_module(f"ptc_ssh{suffix}") for suffix in MODULES):
        for name in module.__all__:
            lines += describe(f"{module.__name__}.{name}", getattr(module, name))
    for name, service in (("fs", FileSystem), ("subprocess", Subprocess), ("subprocess.jobs", DetachedJobs)):
        lines += list(describe(name, service))[1:]
    for name, tool in ptc_ssh.ToolRegistry().tools.items():
        lines.append(f"tools.{name}({', '.join(tool.parameters['properties'])})")
    return [*lines, *describe_command("ptc-ssh", group)]


def test_the_public_surface_is_as_pinned():
    assert surface() == PINNED.read_text().splitlines()


def test_the_help_names_every_option_and_command_without_loading_click():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "ptc_ssh.cli", "-h"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, CliRunner().invoke(group, ["--help"]).stdout)
    assert "ptc_ssh.cli" in done.stderr and "click" not in done.stderr
    context = click.Context(group, **group.context_settings)
    options = [option for parameter in group.get_params(context) for option in parameter.opts]
    assert {*options, *group.list_commands(context)} <= set(done.stdout.replace(",", "").split())


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in surface()))
