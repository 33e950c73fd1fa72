"""The lab's second guest: a shell over the first cable, and QEMU's monitor on a serial port."""

import contextlib
import os
import select
import socket
import tty

from harness.daemons import PATIENCE_SECONDS

SHELL = ("198.51.100.1", 7000)
OWN_ADDRESS = "198.51.100.2"


class Peer:
    def __init__(self):
        self.monitor = os.open("/dev/ttyS1", os.O_RDWR | os.O_NOCTTY)
        tty.setraw(self.monitor)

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
        # The port has echoed the monitor's greeting back to it, before it was made raw.
        os.write(self.monitor, f"\n{command}\ninfo status\n".encode())
        heard = b""
        while f"VM status: {status}".encode() not in heard:
            assert select.select([self.monitor], [], [], PATIENCE_SECONDS)[0], heard
            heard += os.read(self.monitor, 4096)

    @contextlib.contextmanager
    def frozen(self):
        self._order("stop", "paused")
        try:
            yield
        finally:
            self._order("cont", "running")
