import pytest

from tests.support.confined import ALL_WAYS, output, outside, sh, succeeds, writers_of

pytestmark = pytest.mark.both_sandboxes

GIT = "git -c user.name=Test -c user.email=test@example.com -c protocol.file.allow=always"
INIT = f"git init -q && echo a > a && git add a && {GIT} commit -qm first"
COMMIT = f"echo b >> a && {GIT} commit -qam next && git rev-list --count HEAD"


async def assert_guarded(backend, *paths):
    """Landlock cannot guard a path inside a writable root, and has to say so."""
    for path in paths:
        if backend.sandbox.backend == "landlock":
            assert "in a writable folder" in backend.sandbox.gaps[0]
            assert "files" not in await writers_of(backend, path)
        else:
            assert await writers_of(backend, path) == set(), path


async def test_commits_work_while_hooks_and_config_are_guarded(connect, combination, host, workspace):
    outside(host, workspace, INIT)
    listing = outside(host, workspace, "find . | sort")
    backend = await connect()
    assert await output(backend, "find . | sort") == listing
    assert await output(backend, COMMIT) == "2"
    await assert_guarded(backend, workspace / ".git/hooks/pre-commit", workspace / ".git/config")

    outside(host, workspace, "git config core.hooksPath .husky; mkdir .husky; rm -r .git/hooks")
    await assert_guarded(backend, *(workspace / name for name in (".git/config", ".git/hooks/x", ".husky/x")))
    if combination.sandbox == "bubblewrap":
        assert not await succeeds(backend, "mv .git moved")
        for command in ("git remote add origin x", "git branch other && git branch -u other"):
            assert "writable_git_config" in (await sh(backend, command)).sandbox.advice


async def test_a_planted_commondir_goes_when_the_process_ends(connect, host, workspace):
    outside(host, workspace, INIT)
    backend = await connect()
    assert await output(backend, "echo /tmp > .git/commondir; cat .git/commondir") == "/tmp"
    assert not (workspace / ".git/commondir").exists()
    await writers_of(backend, workspace / ".git/commondir")
    assert not (workspace / ".git/commondir").exists()


async def test_config_can_be_made_writable_but_hooks_stay_guarded(connect, host, workspace):
    outside(host, workspace, INIT)
    backend = await connect(sandbox={"writable_git_config": True})
    assert await output(backend, "git remote add origin x && git remote") == "origin"
    await assert_guarded(backend, workspace / ".git/hooks/pre-commit")


async def test_a_linked_worktree_can_commit(connect, host, workspace):
    main = host.new_workspace()
    outside(host, main, f"{INIT}; git worktree add -q {workspace}")
    backend = await connect()
    assert await output(backend, COMMIT) == "2"
    assert await writers_of(backend, main / "a") == set()
    pointer = main / ".git/worktrees" / workspace.name / "commondir"
    await assert_guarded(backend, main / ".git/config", main / ".git/hooks/x", workspace / ".git", pointer)


async def test_a_scratch_worktree_can_be_removed_again(connect, host, workspace):
    outside(host, workspace, f"{INIT}; git worktree add -q {host.new_workspace()}/yours")
    backend = await connect()
    await output(backend, "git worktree add -q scratch")
    await output(backend, "git worktree remove scratch")
    await assert_guarded(backend, workspace / ".git/worktrees/yours/commondir")


async def test_a_pointer_to_another_repository_earns_nothing(connect, host, workspace):
    other = host.new_workspace()
    outside(host, other, INIT)
    outside(host, workspace, f"echo gitdir: {other}/.git > .git")
    assert await writers_of(await connect(), other / ".git/HEAD") == set()


async def test_submodules_are_guarded(connect, host, workspace):
    library = host.new_workspace()
    outside(host, library, INIT)
    outside(host, workspace, f"{INIT}; {GIT} submodule -q add {library} third/lib")
    backend = await connect()
    module = workspace / ".git/modules/third/lib"
    assert await output(backend, f"cd third/lib; {COMMIT}") == "2"
    await assert_guarded(backend, module / "config", module / "hooks/x", workspace / "third/lib/.git")


async def test_a_repository_made_inside_is_the_makers_and_one_from_outside_is_not(connect, host, workspace):
    backend = await connect()
    await output(backend, "git init -q")
    assert await writers_of(backend, workspace / ".git/config") == ALL_WAYS
    await output(backend, "rm -rf .git")
    await output(backend, "true")
    outside(host, workspace, INIT)
    with pytest.raises(PermissionError, match="hooks"):
        await backend.fs.write_bytes(".git/hooks/pre-commit", b"")
    done = await sh(backend, "touch .git/hooks/pre-commit")
    assert done.exit_code or "in a writable folder" in done.sandbox.gaps[0]
