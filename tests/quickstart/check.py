"""The README's first command, as a newcomer runs it. It boots guests, so it runs apart."""

import os
import pathlib
import pty
import select
import subprocess

QUICKSTART = pathlib.Path(__file__).parents[2] / "deploy/quickstart"
GREETING = "\nHello from a Berth volume"
PATIENCE_SECONDS = 900  # it may have to install and build everything


def test_it_writes_and_reads_a_file_in_the_lab():
    result = subprocess.run([QUICKSTART, "--lab"], stdout=subprocess.PIPE, text=True,
                            timeout=PATIENCE_SECONDS)
    assert result.returncode == 0, result.stdout
    for text in ("runs in the lab", "$ berthctl volume map data\n/dev/rnbd0\n", GREETING, "snp_"):
        assert text in result.stdout


def read_until(terminal, text):
    seen = b""
    while text.encode() not in seen:
        assert select.select([terminal], [], [], PATIENCE_SECONDS)[0], seen
        seen += os.read(terminal, 4096)
    return seen.decode()


def test_it_can_leave_a_shell_on_the_mounted_volume():
    terminal, child_end = pty.openpty()
    with subprocess.Popen([QUICKSTART, "--lab", "--shell"], stdin=child_end, stdout=child_end,
                          stderr=child_end, start_new_session=True) as process:
        os.close(child_end)
        try:
            read_until(terminal, "berth:")
            os.write(terminal, b"findmnt -no SOURCE .; berthctl volume list; exit\n")
            session = read_until(terminal, "volume unmap")
            assert "/dev/rnbd0" in session and "1 GiB" in session
            assert process.wait(PATIENCE_SECONDS) == 0
        finally:
            if process.poll() is None:
                os.killpg(process.pid, 15)
            os.close(terminal)
