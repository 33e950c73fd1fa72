"""IOPS over NBD: Berth beside nbdkit and qemu-storage-daemon, in turns, on one file in $TMPDIR."""

import contextlib
import functools
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from bench import rounds
from harness import kernel
from harness.daemons import free_port, wait_until
from harness.service import MIB, Service

SIZE = 256 * MIB
SECONDS = 2
NBDKIT, QEMU = "nbdkit", "qemu-storage-daemon"


class Load(NamedTuple):
    name: str
    pattern: str
    size: str
    depth: int


class Target(NamedTuple):
    uri: str
    pid: int


LOADS = [
    Load("read 4k q1", "randread", "4k", 1),
    Load("write 4k q1", "randwrite", "4k", 1),
    Load("read 4k q32", "randread", "4k", 32),
    Load("write 4k q32", "randwrite", "4k", 32),
    Load("read 1m q8", "read", "1m", 8),
    Load("write 1m q8", "write", "1m", 8),
]
# Those for which the IOs per second of the server's CPU time follow.
PER_CPU = [load for load in LOADS if load.depth == 32]
COLUMNS = [load.name for load in LOADS] + [f"{load.name}/CPU" for load in PER_CPU]


@contextlib.contextmanager
def berth(folder: pathlib.Path, direct: bool) -> Iterator[Target]:
    """Neither peer makes a write durable unless it is asked to, so Berth's pool does not either."""
    settings = f",cache=writeback,io={'direct' if direct else 'buffered'}"
    listener = ["--nbd", f"127.0.0.1:{free_port()}"]
    with Service(folder, folder / "pool", (), listener, settings) as service:
        attachments = "/v1/tenants/acme/volumes/disk/attachments"
        attachment = service.operator.create(attachments, protocol="nbd")
        yield Target(attachment["nbd"]["uri"], service.blockd.process.pid)
        service.operator.delete(f"{attachments}/{attachment['id']}")


@contextlib.contextmanager
def peer(command: list[str], port: int, pid_file: pathlib.Path,
         pid_option: str = "--pidfile") -> Iterator[Target]:
    """The peers write their PID once they listen."""
    pid_file.unlink(missing_ok=True)
    with subprocess.Popen([*command, pid_option, pid_file]) as process:
        try:
            wait_until(pid_file.exists, f"{command[0]} to listen")
            yield Target(f"nbd://127.0.0.1:{port}/disk", process.pid)
        finally:
            process.terminate()


def nbdkit(file: pathlib.Path) -> contextlib.AbstractContextManager[Target]:
    port = free_port()
    return peer([NBDKIT, "--foreground", "--log=null", "--ipaddr=127.0.0.1", f"--port={port}",
                 "file", str(file)], port, file.parents[1] / "peer.pid")


def qemu(file: pathlib.Path, direct: bool, aio: str) -> contextlib.AbstractContextManager[Target]:
    port = free_port()
    return peer([
        QEMU, "--blockdev", f"driver=file,node-name=disk,filename={file},aio={aio},"
        f"cache.direct={'on' if direct else 'off'}",
        "--nbd-server", f"addr.type=inet,addr.host=127.0.0.1,addr.port={port}",
        "--export", "type=nbd,id=disk,node-name=disk,writable=on",
    ], port, file.parents[1] / "peer.pid")


def create_volume(folder: pathlib.Path) -> pathlib.Path:
    with Service(folder, folder / "pool", ()) as service:
        file = pathlib.Path(service.volume(size=SIZE, qos=rounds.GENEROUS_QOS).file)
    return file


def cpu_seconds(pid: int) -> float:
    fields = pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run_load(target: Target, load: Load) -> tuple[float, float]:
    """Returns the IOs per second, and per second of the server's CPU time."""
    before = cpu_seconds(target.pid)
    iops = rounds.fio_iops([
        *rounds.fio_over_nbd(target.uri), f"--rw={load.pattern}", f"--bs={load.size}",
        f"--iodepth={load.depth}", "--time_based", f"--runtime={SECONDS}"])
    return iops, iops * SECONDS / (cpu_seconds(target.pid) - before)


def measure(file: pathlib.Path, direct: bool, target: Target) -> list[float]:
    """Every server starts on a file that is fully written, clean, and cached unless `direct`."""
    kernel.run("dd", "if=/dev/zero", f"of={file}", "bs=1M", f"count={SIZE // MIB}",
               "conv=notrunc,fsync", *(["oflag=direct"] if direct else []))
    rates = {load: run_load(target, load) for load in LOADS}
    return [rates[load][0] for load in LOADS] + [rates[load][1] for load in PER_CPU]


def compare(folder: pathlib.Path, file: pathlib.Path, direct: bool) -> bool:
    print("With O_DIRECT, which nbdkit lacks" if direct else "Through the page cache")
    peers: dict[str, rounds.Server] = {} if direct else {NBDKIT: functools.partial(nbdkit, file)}
    for aio in "native" if direct else "threads", "io_uring":
        peers[f"{QEMU}, aio={aio}"] = functools.partial(qemu, file, direct, aio)
    ours: dict[str, rounds.Server] = {rounds.BERTH: functools.partial(berth, folder, direct)}
    results = rounds.take_turns(ours | peers, functools.partial(measure, file, direct))
    goal = rounds.Goal("Berth / the best peer", rounds.BERTH, list(peers),
                       [0.95] * len(LOADS) + [1.5] * len(PER_CPU))
    return rounds.report(results, COLUMNS, [goal], statistics.median)


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="berth-") as name:
        folder = pathlib.Path(name)
        file = create_volume(folder)
        return 0 if all([compare(folder, file, direct) for direct in (False, True)]) else 1


if __name__ == "__main__":
    sys.exit(main())
