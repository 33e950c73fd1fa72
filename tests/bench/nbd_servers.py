"""IOPS over NBD: Berth beside nbdkit and qemu-storage-daemon, in turns, on one file in $TMPDIR."""

import contextlib
import functools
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


LOADS = [
    Load("read 4k q1", "randread", "4k", 1),
    Load("write 4k q1", "randwrite", "4k", 1),
    Load("read 4k q32", "randread", "4k", 32),
    Load("write 4k q32", "randwrite", "4k", 32),
    Load("read 1m q8", "read", "1m", 8),
    Load("write 1m q8", "write", "1m", 8),
]


@contextlib.contextmanager
def berth(folder: pathlib.Path, direct: bool) -> Iterator[str]:
    """Neither peer makes a write durable unless it is asked to, so Berth's pool does not either."""
    settings = f",cache=writeback,io={'direct' if direct else 'buffered'}"
    listener = ["--nbd", f"127.0.0.1:{free_port()}"]
    with Service(folder, folder / "pool", (), listener, settings) as service:
        attachments = "/v1/tenants/acme/volumes/disk/attachments"
        attachment = service.operator.create(attachments, protocol="nbd")
        yield attachment["nbd"]["uri"]
        service.operator.delete(f"{attachments}/{attachment['id']}")


@contextlib.contextmanager
def peer(command: list[str], port: int, pid_file: pathlib.Path) -> Iterator[str]:
    """Both peers write their PID once they listen."""
    pid_file.unlink(missing_ok=True)
    with subprocess.Popen([*command, "--pidfile", pid_file]) as process:
        try:
            wait_until(pid_file.exists, f"{command[0]} to listen")
            yield f"nbd://127.0.0.1:{port}/disk"
        finally:
            process.terminate()


def nbdkit(file: pathlib.Path) -> contextlib.AbstractContextManager[str]:
    port = free_port()
    return peer([NBDKIT, "--foreground", "--log=null", "--ipaddr=127.0.0.1", f"--port={port}",
                 "file", str(file)], port, file.parents[1] / "peer.pid")


def qemu(file: pathlib.Path, direct: bool, aio: str) -> contextlib.AbstractContextManager[str]:
    port = free_port()
    return peer([
        QEMU, "--blockdev", f"driver=file,node-name=disk,filename={file},aio={aio},"
        f"cache.direct={'on' if direct else 'off'}",
        "--nbd-server", f"addr.type=inet,addr.host=127.0.0.1,addr.port={port}",
        "--export", "type=nbd,id=disk,node-name=disk,writable=on",
    ], port, file.parents[1] / "peer.pid")


def create_volume(folder: pathlib.Path) -> pathlib.Path:
    with Service(folder, folder / "pool", ()) as service:
        file = pathlib.Path(service.volume(size=SIZE).file)
    return file


def measure(file: pathlib.Path, direct: bool, uri: str) -> list[float]:
    """Every server starts on a file that is fully written, clean, and cached unless `direct`."""
    kernel.run("dd", "if=/dev/zero", f"of={file}", "bs=1M", f"count={SIZE // MIB}",
               "conv=notrunc,fsync", *(["oflag=direct"] if direct else []))
    return [rounds.fio_iops([
        "fio", "--name=job", "--ioengine=nbd", f"--uri={uri}", f"--rw={load.pattern}",
        f"--bs={load.size}", f"--iodepth={load.depth}", "--time_based", f"--runtime={SECONDS}",
    ]) for load in LOADS]


def compare(folder: pathlib.Path, file: pathlib.Path, direct: bool) -> bool:
    print("With O_DIRECT, which nbdkit lacks" if direct else "Through the page cache")
    peers: dict[str, rounds.Server] = {} if direct else {NBDKIT: functools.partial(nbdkit, file)}
    for aio in "native" if direct else "threads", "io_uring":
        peers[f"{QEMU}, aio={aio}"] = functools.partial(qemu, file, direct, aio)
    ours: dict[str, rounds.Server] = {rounds.BERTH: functools.partial(berth, folder, direct)}
    results = rounds.take_turns(ours | peers, functools.partial(measure, file, direct))
    return rounds.report(results, [load.name for load in LOADS], list(peers), statistics.median)


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="berth-") as name:
        folder = pathlib.Path(name)
        file = create_volume(folder)
        return 0 if all([compare(folder, file, direct) for direct in (False, True)]) else 1


if __name__ == "__main__":
    sys.exit(main())
