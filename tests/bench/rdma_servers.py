"""The storage host's side of rdma.py: Berth and the kernel's servers, on one RAM disk.

For each server's name that it reads, it prints how to connect, and serves until the next line.
Usage: rdma_servers.py ADDRESS
"""

import contextlib
import functools
import os
import pathlib
import sys
from collections.abc import Iterator

from bench import rounds, storage
from harness import contents, faults, kernel
from harness.daemons import program
from harness.disk_pools import DiskPool
from harness.service import MIB, Service

SIZE = 64 * MIB
FUSED, UNFUSED = "Berth, fused reads", "Berth"
PER_IO, PER_IO_FUSED = "Berth, keys=per-io", "Berth, keys=per-io, fused reads"
SHIPPED, KEEPING = "kernel RNBD as shipped", "kernel RNBD, always_invalidate=N"
NVME, CEILING = "kernel NVMe-oF target", "Berth, fused reads, no storage"
OVER_NVME, NVME_NAME = "Berth, NVMe", "berth-bench"
OWN_RECEIVES = "Berth, fused reads, no shared receives"
SETTINGS = {
    FUSED: "lasting keys, O_DIRECT with a sync for each write, queue depth 128",
    UNFUSED: "the same",
    OWN_RECEIVES: "the same, with a receive queue for each connection",
    PER_IO: "a new key per IO, O_DIRECT with a sync for each write, queue depth 128",
    PER_IO_FUSED: "the same",
    CEILING: "lasting keys, a no-op in place of each disk operation, queue depth 128",
    OVER_NVME: "no keys given to the client, O_DIRECT with a sync for each write, queue depth 128",
    SHIPPED: "a new key per IO, no syncs, queue depth 512",
    KEEPING: "lasting keys, no syncs, queue depth 512",
    NVME: "no keys given to the client, no syncs, queue depth 128",
}


@contextlib.contextmanager
def berth(folder: pathlib.Path, pool: DiskPool, listener: str, fused_reads: bool,
          blockd: str = "berth-blockd", library: str = "") -> Iterator[str]:
    service = Service(folder, pool, [listener])
    service.blockd.command[0] = str(program(blockd))
    if library:
        faults.preload(service.blockd, library)
    with service:
        attachments = "/v1/tenants/acme/volumes/disk/attachments"
        attachment = service.operator.create(attachments, host="h1", fused_reads=fused_reads)
        yield attachment["rnbd"]["map_device"]
        service.operator.delete(attachments)


@contextlib.contextmanager
def berth_over_nvme(folder: pathlib.Path, pool: DiskPool, address: str) -> Iterator[str]:
    with Service(folder, pool, (), ["--nvme-rdma", address]) as service:
        attachments = "/v1/tenants/acme/volumes/disk/attachments"
        attachment = service.operator.create(attachments, host="h1", protocol="nvme-rdma")
        yield " ".join(attachment["nvme"]["connect_args"])
        service.operator.delete(attachments)


@contextlib.contextmanager
def kernel_rnbd(address: str, node: str, new_keys: bool) -> Iterator[str]:
    with kernel.rnbd_server(new_keys):
        yield f"sessname=peer path=ip:{address} device_path={node}"


@contextlib.contextmanager
def kernel_nvme(address: str, node: str) -> Iterator[str]:
    kernel.run("modprobe", "nvmet-rdma")
    if not os.path.ismount("/sys/kernel/config"):
        kernel.run("mount", "-t", "configfs", "none", "/sys/kernel/config")
    subsystem = pathlib.Path("/sys/kernel/config/nvmet/subsystems", NVME_NAME)
    port = pathlib.Path("/sys/kernel/config/nvmet/ports/4420")
    with contextlib.ExitStack() as stack:
        for folder, settings in {
            subsystem: {"attr_allow_any_host": "1"},
            subsystem / "namespaces/1": {"device_path": node, "enable": "1"},
            port: {"addr_trtype": "rdma", "addr_adrfam": "ipv4", "addr_traddr": address,
                   "addr_trsvcid": "4420"},
        }.items():
            folder.mkdir()
            stack.callback(folder.rmdir)
            for name, value in settings.items():
                (folder / name).write_text(value)
        (port / "subsystems" / NVME_NAME).symlink_to(subsystem)
        stack.callback((port / "subsystems" / NVME_NAME).unlink)
        yield f"--transport=rdma --traddr={address} --trsvcid=4420 --nqn={NVME_NAME}"


def create_volume(folder: pathlib.Path, pool: DiskPool) -> None:
    """It is fully written, so that Berth does not pay for allocation."""
    with Service(folder, pool, (), ["--nbd", f"unix:{folder}/nbd.sock"]) as service:
        contents.write(service.volume(size=SIZE, qos=rounds.GENEROUS_QOS), bytes(SIZE))
        service.operator.expect(200, "PATCH", "/v1/tenants/acme",
                                {"qos": rounds.GENEROUS_QOS, "quota": rounds.GENEROUS_QUOTA})


def serve(folder: pathlib.Path, pool: DiskPool, node: str, address: str) -> None:
    on_pool = functools.partial(berth, folder, pool)
    servers: dict[str, rounds.Server] = {
        FUSED: functools.partial(on_pool, address, True),
        UNFUSED: functools.partial(on_pool, address, False),
        OWN_RECEIVES: functools.partial(on_pool, address, True, library="no_shared_receives"),
        PER_IO: functools.partial(on_pool, f"{address},keys=per-io", False),
        PER_IO_FUSED: functools.partial(on_pool, f"{address},keys=per-io", True),
        CEILING: functools.partial(on_pool, address, True, "../tests/blockd-without-store"),
        OVER_NVME: functools.partial(berth_over_nvme, folder, pool, address),
        SHIPPED: functools.partial(kernel_rnbd, address, node, True),
        KEEPING: functools.partial(kernel_rnbd, address, node, False),
        NVME: functools.partial(kernel_nvme, address, node),
    }
    # A daemon that fails prints its log.
    answers, sys.stdout = sys.stdout, sys.stderr
    while name := sys.stdin.readline().strip():
        with servers[name]() as way_in:
            print(way_in, file=answers, flush=True)
            sys.stdin.readline()


def main(address: str) -> None:
    """The kernel's servers get a partition of their own, as they would overwrite the pool."""
    with storage.new_folder() as folder, storage.ram_disk(2 * SIZE, SIZE) as (ours, theirs):
        pool = storage.disk_pool(ours)
        create_volume(folder, pool)
        serve(folder, pool, theirs, address)


if __name__ == "__main__":
    main(*sys.argv[1:])
