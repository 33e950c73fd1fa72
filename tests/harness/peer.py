"""The lab's second guest: a shell over the first cable, and QEMU's monitor on a virtio port."""

import contextlib
import glob
import os
import select
import socket

from harness.daemons import PATIENCE_SECONDS, wait_until

SHELL = ("198.51.100.1", 7000)
OWN_ADDRESS = "198.51.100.2"


class Peer:
    def __init__(self):
        port, = wait_until(lambda: glob.glob("/dev/vport*"), "the monitor's port")
        self.monitor = os.open(port, os.O_RDWR)
        wait_until(self._has_booted, "the second guest's shell")

    def _has_booted(self):
        with contextlib.suppress(OSError):
            return self.run("echo yes") == "yes\n"

    def start(self, script):
        """Returns a function that waits for the script's end, and gives its output."""
        shell = socket.create_connection(SHELL, 2 * PATIENCE_SECONDS)
        shell.sendall(f"( {script}\n) </dev/null 2>&1; exit\n".encode())

        def finish():
            with shell, shell.makefile() as output:
                return output.read()
        return finish

    def run(self, script):
        return self.start(script)()

    def _order(self, command, status):
        os.write(self.monitor, f"{command}\ninfo status\n".encode())
        heard = b""
        while f"VM status: {status}".encode() not in heard:
            assert select.select([self.monitor], [], [], PATIENCE_SECONDS)[0], heard
            more = os.read(self.monitor, 4096)
            assert more, f"the monitor has gone after {heard}"
            heard += more

    @contextlib.contextmanager
    def frozen(self):
        self._order("stop", "paused")
        try:
            yield
        finally:
            self._order("cont", "running")
