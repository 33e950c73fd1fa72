"""The servers of thin.py. Each takes over a device, and serves a new thin volume from it."""

import contextlib
import itertools
import os
import pathlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from bench import nbd_servers, rounds, storage
from harness import contents, kernel
from harness.daemons import free_port
from harness.service import ADDRESSES, MIB, Service
from lab.device_mapper import dm_device

IN_LAB = bool(os.environ.get("IN_LAB"))
SIZE = 128 * MIB
THIN_BLOCK_SECTORS = 128


class Target(NamedTuple):
    fio: list[str]  # a command whose writes are durable when they are answered
    snapshot: Callable[[], Any]


@contextlib.contextmanager
def mapped(line: str) -> Iterator[list[str]]:
    device = kernel.map_device(line)
    try:
        yield kernel.fio_command(device.node, "--sync=dsync")
    finally:
        device.unmap()


@contextlib.contextmanager
def berth(folder: pathlib.Path, pool: Any) -> Iterator[Target]:
    listeners = (ADDRESSES[:1], []) if IN_LAB else ((), ["--nbd", f"127.0.0.1:{free_port()}"])
    with Service(folder, pool, *listeners) as service:
        volume, numbers = service.volume(size=SIZE, qos=rounds.GENEROUS_QOS), itertools.count()
        with (mapped(volume.attach().line) if IN_LAB
              else contextlib.nullcontext(rounds.fio_over_nbd(volume.export().uri))) as fio:
            yield Target(fio, lambda: contents.snapshot(volume, f"s{next(numbers)}"))


@contextlib.contextmanager
def berth_on_disk(node: str) -> Iterator[Target]:
    with storage.new_folder() as folder, berth(folder, storage.disk_pool(node)) as target:
        yield target


@contextlib.contextmanager
def berth_on_xfs(node: str) -> Iterator[Target]:
    with (storage.new_folder() as folder, storage.xfs(node, folder / "pool") as pool,
          berth(folder, pool) as target):
        yield target


@contextlib.contextmanager
def dm_thin(node: str, metadata: str, new_keys: bool) -> Iterator[Target]:
    """It zeroes new blocks, as it does by default and as tenants need."""
    sectors, numbers = kernel.run("blockdev", "--getsz", node).strip(), itertools.count(1)

    def snapshot() -> None:
        with kernel.stalled("thin"):
            kernel.run("dmsetup", "message", "pool", 0, f"create_snap {next(numbers)} 0")

    kernel.run("modprobe", "dm-thin-pool")
    storage.write_zeros(metadata, MIB)
    with dm_device(
            "pool", f"0 {sectors} thin-pool {metadata} {node} {THIN_BLOCK_SECTORS} 0") as pool:
        kernel.run("dmsetup", "message", "pool", 0, "create_thin 0")
        with (dm_device("thin", f"0 {SIZE // 512} thin {pool} 0") as thin,
              kernel.rnbd_server(new_keys),
              mapped(f"sessname=peer path=ip:{ADDRESSES[0]} device_path={thin}") as fio):
            yield Target(fio, snapshot)


@contextlib.contextmanager
def qcow2(node: str, options: str) -> Iterator[Target]:
    """The images are on XFS. A snapshot starts the server again, on a new overlay."""
    port, images = free_port(), list[pathlib.Path]()

    def add_layer() -> None:
        server.close()
        backing = ["-F", "qcow2", "-b", images[-1]] if images else []
        images.append(pool / f"layer{len(images)}")
        kernel.run("qemu-img", "create", "-f", "qcow2", "-o", options, *backing, images[-1], SIZE)
        server.enter_context(nbd_servers.peer([
            "qemu-nbd", "--persistent", "--bind=127.0.0.1", f"--port={port}", "--export-name=disk",
            "--format=qcow2", "--cache=directsync", "--aio=native", str(images[-1]),
        ], port, folder / "peer.pid", "--pid-file"))

    with (storage.new_folder() as folder, storage.xfs(node, folder / "pool") as pool,
          contextlib.ExitStack() as server):
        add_layer()
        yield Target(rounds.fio_over_nbd(f"nbd://127.0.0.1:{port}/disk"), add_layer)
