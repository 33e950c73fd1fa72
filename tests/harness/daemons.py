"""Runs the real daemons from $BERTH_BUILD/bin, with their logs in files."""

import contextlib
import os
import pathlib
import signal
import socket
import subprocess
import time

from harness import rest
from harness.catalog import new_catalog

# Generous, because the lab is emulated and CI is shared. A passing test never waits this long.
PATIENCE_SECONDS = 120

_reservations = []


def program(name):
    build = os.environ.get("BERTH_BUILD")
    assert build, "set BERTH_BUILD to the build folder, or use tests/run"
    return pathlib.Path(build).resolve() / "bin" / name


def wait_until(condition, what, seconds=PATIENCE_SECONDS):
    """Returns the first true result of `condition`."""
    asked_at = time.monotonic()
    deadline = asked_at + seconds
    # In the lab, asking without a rest takes the CPU from what is being waited for. Benchmarks
    # take times here, and so need a steady pace.
    longest_rest = 0.25 if "PYTEST_CURRENT_TEST" in os.environ else 0.02
    while not (result := condition()):
        now = time.monotonic()
        assert now < deadline, f"timed out waiting for {what}"
        time.sleep(min(max(0.02, 2 * (now - asked_at)), longest_rest))
        asked_at = time.monotonic()
    return result


def freeze(process):
    """Returns once all its threads have stopped: some run on after the signal has been sent."""
    process.send_signal(signal.SIGSTOP)
    changes = os.WSTOPPED | os.WEXITED | os.WNOWAIT | os.WNOHANG
    wait_until(lambda: os.waitid(os.P_PID, process.pid, changes), "every thread to stop")


def reserve_port():
    """A socket that keeps others off its port, but lets a server with SO_REUSEADDR have it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def free_port():
    """It stays reserved until the tests end: another process could take a port that was let go
    before its server has started, or while it restarts."""
    _reservations.append(reserve_port())
    return _reservations[-1].getsockname()[1]


class Daemon:
    """In a `with` block it runs, and afterwards it must stop cleanly, which sanitizers prevent if
    they have found something. `command` and `environment` may be changed between runs."""

    def __init__(self, name, folder, address, arguments):
        self.name, self.address = name, address
        self.command = [str(word) for word in (program(name), *arguments)]
        self.environment = dict(os.environ)
        self.log_path = pathlib.Path(folder) / f"{name}.log"
        self.process = None

    def log(self):
        """The output of all its runs."""
        return self.log_path.read_text(errors="replace")

    def memory_kib(self, field):
        """A field of its status in /proc, such as VmRSS."""
        status = pathlib.Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0])

    def _listens(self):
        assert self.process.poll() is None, f"{self.name} has exited:\n{self.log()}"
        try:
            rest.connect(self.address).close()
        except (FileNotFoundError, ConnectionRefusedError):
            return False
        return True

    def start(self):
        assert not self.process, f"{self.name} is running"
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                env=self.environment)
        try:
            wait_until(self._listens, f"{self.name} to listen")
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        try:
            status = self.process.wait(PATIENCE_SECONDS)
        finally:
            self.kill()
        assert status == 0, f"{self.name} exited with {status}:\n{self.log()}"

    def await_log(self, text, count=1):
        wait_until(lambda: self.log().count(text) >= count, f"'{text}' in the log")

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    @contextlib.contextmanager
    def frozen(self):
        """Does nothing if it is not running."""
        if not self.process or self.process.poll() is not None:
            yield
            return
        freeze(self.process)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, failure, *_):
        # pytest itself shows output only for a test that has failed.
        if failure or "PYTEST_CURRENT_TEST" in os.environ:
            print(self.log())
        if self.process:
            self.stop()
        # TSan goes on after a report, so a run that was killed has it only in the log.
        assert "WARNING: ThreadSanitizer" not in self.log()


class Blockd(Daemon):
    """`rdma` holds "IP:PORT" strings. The pool is a DiskPool, one in Ceph, or a directory, which is
    FOLDER/pool by default."""

    def __init__(self, folder, rdma=(), pool=None, arguments=(), pool_settings=""):
        folder = pathlib.Path(folder)
        self.state_dir, self.socket = folder / "blockd", folder / "blockd.sock"
        has_place = hasattr(pool, "place")
        self.pool = pathlib.Path(folder / "pool" if has_place or not pool else pool)
        self.disk = pool if str(pool).startswith("disk:") else None
        self.pool.mkdir(parents=True, exist_ok=True)
        listeners = [word for address in rdma for word in ("--rdma", address)]
        super().__init__("berth-blockd", folder, f"unix:{self.socket}", [
            "--state-dir", self.state_dir, "--control", self.socket,
            "--pool", f"default={pool.place if has_place else self.pool}{pool_settings}",
            *listeners, *arguments])

    def files(self):
        """The names of the volumes, snapshots and unfinished copies in its pool."""
        if not self.disk:
            return {path.name for path in self.pool.iterdir()} - {"berth-pool", "lost+found"}
        with self.disk.copy(self) as copy:
            return set(copy.contents())

    def stored(self, volume_id, size, offset=0):
        """Reads the pool, past the server."""
        if not self.disk:
            with (self.pool / volume_id).open("rb") as file:
                return os.pread(file.fileno(), size, offset)
        with self.disk.copy(self) as copy:
            return copy.read(volume_id, size, offset)


class Api(Daemon):
    """It listens on a Unix socket in the folder unless `listen` is given."""

    def __init__(self, folder, node_socket, listen=None, arguments=(), catalog=None):
        folder = pathlib.Path(folder)
        self.state_dir = folder / "api"
        self.token_file = self.state_dir / "admin.token"
        self.catalog = catalog or new_catalog(self.state_dir)
        address = listen or f"unix:{folder}/api.sock"
        super().__init__("berth-api", folder, address, [
            "--state-dir", self.state_dir, *(["--node", node_socket] if node_socket else []),
            "--listen", address, *self.catalog.arguments, *arguments])

    def operator(self, observer=None):
        return rest.Client(self.address, self.token_file.read_text().strip(), observer)
