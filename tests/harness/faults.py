"""Fails or holds up a running daemon's system calls, or kills it at one of them."""

import contextlib
import ctypes
import mmap
import pathlib
import subprocess

from harness.daemons import PATIENCE_SECONDS, program, wait_until

_exchange, _SEQ_CST = ctypes.CDLL("libatomic.so.1")["__atomic_exchange_4"], 5


def threads_of(daemon, name=""):
    """Those whose names start so."""
    tasks = pathlib.Path(f"/proc/{daemon.process.pid}/task").iterdir()
    found = []
    for task in tasks:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (task / "comm").read_text().startswith(name):
                found.append(task)
    return found


@contextlib.contextmanager
def injected(daemon, call, effect, thread=None):
    """`effect` is strace's, such as "error=EIO:when=2"; calls are counted for each thread. Yields a
    function that tells whether an error has been injected."""
    log = daemon.log_path.with_suffix(".trace")
    log.write_text("")
    ids = [task.name for task in threads_of(daemon, thread)] if thread else [daemon.process.pid]
    target = [f"-p{each}" for each in ids] + ([] if thread else ["-f"])
    tracer = subprocess.Popen(
        ["strace", "-o", log, *target, "-e", f"trace={call}", "-e", f"inject={call}:{effect}"],
        stderr=subprocess.PIPE, text=True)
    try:
        assert ids and all("attached" in tracer.stderr.readline() for _ in ids)
        yield lambda: "(INJECTED)" in log.read_text()
    finally:
        tracer.terminate()
        tracer.communicate(timeout=PATIENCE_SECONDS)
        if daemon.process:
            wait_until(lambda: "TracerPid:\t0\n" in pathlib.Path(
                f"/proc/{daemon.process.pid}/status").read_text(), "strace to let go")


def copies_held(daemon, slices):
    """Holds each pool's copier once it has written so many slices."""
    return injected(daemon, "pwrite64", f"delay_enter=3600s:when={slices + 1}", "berth-copier")


def preloading(library, **variables):
    """The environment that loads one of the tests' libraries into a program."""
    return {"LD_PRELOAD": str(program(f"../tests/lib{library}.so")),
            "ASAN_OPTIONS": "verify_asan_link_order=0", **variables}


def preload(daemon, library, **variables):
    daemon.environment |= preloading(library, **variables)


class Countdown:
    """A number that a preloaded library counts down. Make it before the daemon starts."""

    def __init__(self, daemon, start):
        self.counter = daemon.log_path.with_suffix(".counter")
        self.counter.write_bytes(ctypes.c_int(start))

    def swap(self, steps):
        """Returns how many were left. It is atomic, as any thread may take a step meanwhile."""
        with self.counter.open("r+b") as file, mmap.mmap(file.fileno(), 4) as shared:
            return _exchange(ctypes.byref(ctypes.c_int.from_buffer(shared)), steps, _SEQ_CST)


class Crasher(Countdown):
    """Has a daemon kill itself after so many steps."""

    def __init__(self, daemon, **variables):
        super().__init__(daemon, 0)
        preload(daemon, "crash", CRASH_COUNTER=str(self.counter), **variables)


class Exhauster(Countdown):
    """Has a daemon's database run out of space after so many writes, of which a page takes two."""

    NEVER = -1

    def __init__(self, daemon):
        super().__init__(daemon, self.NEVER)
        preload(daemon, "no_space", WRITES_LEFT=str(self.counter))


class WallClock:
    """Lets a test set a daemon's wall clock wrong. Make it before the daemon starts."""

    def __init__(self, daemon):
        self.file = daemon.log_path.with_suffix(".clock")
        self.file.write_bytes(bytes(8))
        preload(daemon, "clock", CLOCK_SHIFT=str(self.file))

    def shift(self, seconds):
        with self.file.open("r+b") as file:
            file.write(ctypes.c_int64(seconds))
