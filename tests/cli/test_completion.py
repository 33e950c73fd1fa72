"""The completion, typed into an interactive bash."""

import os
import pty
import re
import select
import subprocess

import pytest

from harness.daemons import PATIENCE_SECONDS, program

# Ctrl-T prints the line as it stands, and clears it.
SETUP = """
source "$SCRIPT"
show() { printf '<<%s>>\\n' "$READLINE_LINE"; READLINE_LINE=; }
bind -x '"\\C-t": show'
PS1=ready
"""


@pytest.fixture(scope="module")
def type_in(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bash")
    (folder / "rc").write_text(SETUP)
    (folder / "some.token").touch()
    (folder / "somewhere").mkdir()
    script = program("berthctl").parents[1] / "share/bash-completion/completions/berthctl"
    ours, theirs = pty.openpty()
    bash = subprocess.Popen(
        ["bash", "--rcfile", "rc", "-i"], stdin=theirs, stdout=theirs, stderr=theirs, cwd=folder,
        start_new_session=True, env={"PATH": os.environ["PATH"], "HOME": folder, "TERM": "dumb",
                                     "INPUTRC": os.devnull, "SCRIPT": script})

    def read_until(pattern):
        shown = ""
        while not (found := re.search(pattern, shown, re.DOTALL)):
            assert select.select([ours], [], [], PATIENCE_SECONDS)[0], shown
            shown += os.read(ours, 65536).decode()
        assert "bash:" not in shown or pattern == "ready"
        return found

    def complete(keys):
        os.write(ours, f"berthctl {keys}\x14".encode())
        return read_until("<<berthctl (.*)>>.*ready")[1]

    try:
        read_until("ready")
        yield complete
    finally:
        bash.kill()
        bash.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize("keys, line", [
    ("sn\t", "snapshot "),
    ("volume ro\t", "volume rollback "),
    ("--json --api http://[::1]:1 --tenant volume tenant su\t",
     "--json --api http://[::1]:1 --tenant volume tenant suspend "),
    ("volume create db --from-s\t", "volume create db --from-snapshot "),
    ("volume list --from-s\t", "volume list --from-s"),
    ("volume delete list --pu\t", "volume delete list --purge "),
    ("tenant def\t--vol\t", "tenant defaults --volumes "),
    ("top --int\t", "top --interval "),
    ("volume --js\t", "volume --json "),
    ("volume map db --mode m\t", "volume map db --mode migration "),
    ("volume map db --mode=m\t", "volume map db --mode=migration "),
    ("volume map db --mode=ro --ded\t", "volume map db --mode=ro --dedicated "),
    ("volume create db --size \t", "volume create db --size "),
    ("volume show \t", "volume show "),
    ("--token-file some.\t", "--token-file some.token "),
    ("pool check some.\t", "pool check some.token "),
    ("pool extract some.token vol_1 --sa\t", "pool extract some.token vol_1 --salvage "),
    ("dev --dir some\t", "dev --dir somewhere/"),
    ("volume set @ * ] --label '$(a) b' --ren\t", "volume set @ * ] --label '$(a) b' --rename "),
])
def test_tab_completes(type_in, keys, line):
    assert type_in(keys) == line
