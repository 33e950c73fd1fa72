"""systemd's side of its protocols, for daemons that run without it."""

import contextlib
import ctypes
import os
import pathlib
import socket

from harness.daemons import wait_until

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000
WATCHDOG_SECONDS = 6


class Supervisor:
    def __init__(self, folder, daemon):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.socket.bind(str(folder / f"{daemon.name}.notify"))
        daemon.environment |= {"NOTIFY_SOCKET": self.socket.getsockname(),
                               "WATCHDOG_USEC": str(WATCHDOG_SECONDS * 1_000_000)}
        self.lines = []

    def count(self, line):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.lines += self.socket.recv(4096).decode().splitlines()
        return self.lines.count(line)

    def await_line(self, line, count=1):
        wait_until(lambda: self.count(line) >= count, line)

    def await_feeding(self, count=1):
        self.await_line("WATCHDOG=1", self.count("WATCHDOG=1") + count)


@contextlib.contextmanager
def stuck_thread(pid, name):
    """Stops one thread of that name, and leaves the others running."""
    def trace(request):
        assert libc.ptrace(request, thread, None, None) == 0, os.strerror(ctypes.get_errno())

    libc = ctypes.CDLL(None, use_errno=True)
    thread = min(int(task.name) for task in pathlib.Path(f"/proc/{pid}/task").iterdir()
                 if (task / "comm").read_text().strip() == name)
    trace(PTRACE_SEIZE)
    trace(PTRACE_INTERRUPT)
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        trace(PTRACE_DETACH)
