"""Finding a command's processes while they come and go."""

import secrets
import subprocess

from remote_bootstrap.processes import tree


def test_a_child_is_found_when_its_parent_forks_and_goes_during_the_look(monkeypatch):
    tag, listing, children = 10**12 + secrets.randbelow(10**12), tree.everyone, []
    script = "echo ready; read go; exec 3<&0; cat <&3 >/dev/null & echo $!"
    argv = ["prlimit", f"--locks={tag}:", "sh", "-c", script]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as parent:
        parent.stdout.readline()

        def overtaken_listing():
            pids = listing()
            if not children:
                parent.stdin.write(b"go\n")
                children.append(int(parent.stdout.readline()))
                parent.wait()
            return pids

        monkeypatch.setattr(tree, "everyone", overtaken_listing)
        found = tree.tagged(range(tag, tag + 1))
        assert found == children != []
