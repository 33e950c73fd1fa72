"""The storage host's side of fabrics.py: Berth and the kernel's servers, on one RAM disk.

For each server's name that it reads, it prints how to connect, and serves until the next line.
That is JSON: a line for RNBD's map_device, or the arguments of `nvme connect` for each path.
Usage: fabric_servers.py ADDRESS...    (only the servers with two paths use the second)
"""

import contextlib
import functools
import json
import os
import pathlib
import sys
from collections.abc import Iterator, Sequence

from bench import rounds, storage
from harness import contents, faults, kernel, nvme
from harness.daemons import program
from harness.disk_pools import DiskPool
from harness.service import MIB, NVME_TCP, TCP_DIGESTS, TCP_TLS, OverTcp, Service

SIZE = 64 * MIB
HOST_ID = "00000000-0000-4000-8000-000000000001"
HOST_NQN = f"nqn.2014-08.org.nvmexpress:uuid:{HOST_ID}"
FUSED, UNFUSED = "Berth, fused reads", "Berth"
PER_IO, PER_IO_FUSED = "Berth, keys=per-io", "Berth, keys=per-io, fused reads"
SHIPPED, KEEPING = "kernel RNBD as shipped", "kernel RNBD, always_invalidate=N"
NVME, CEILING = "kernel NVMe-oF target", "Berth, fused reads, no storage"
OVER_NVME, NVME_NAME = "Berth, NVMe", "berth-bench"
OWN_RECEIVES = "Berth, fused reads, no shared receives"
TCP, KERNEL_TCP = "Berth, TCP", "nvmet-tcp"
DIGESTS, KERNEL_DIGESTS = "Berth, TCP, digests", "nvmet-tcp, digests"
TLS, KERNEL_TLS = "Berth, TCP, TLS", "nvmet-tcp, TLS"
TWO_PATHS, KERNEL_TWO_PATHS = "Berth, TCP, two paths", "nvmet-tcp, two paths"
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
    TCP: "O_DIRECT with a sync for each write, queue depth 128",
    DIGESTS: "the same, with header and data digests",
    TLS: "the same, in TLS 1.3",
    TWO_PATHS: "the same, with two paths in round-robin",
    KERNEL_TCP: "no syncs, queue depth 128",
    KERNEL_DIGESTS: "the same, with header and data digests",
    KERNEL_TLS: "the same, in TLS 1.3",
    KERNEL_TWO_PATHS: "the same, with two paths in round-robin",
}
# The arguments of `nvme connect`, for each path.
Paths = list[list[str]]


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
def berth_over_nvme(folder: pathlib.Path, pool: DiskPool, protocol: str, listeners: list[str],
                    options: Sequence[str] = ()) -> Iterator[Paths]:
    with Service(folder, pool, (), listeners) as service:
        attachments = "/v1/tenants/acme/volumes/disk/attachments"
        attachment = service.operator.create(attachments, host="h1", protocol=protocol)
        yield [[*path["connect_args"], *options] for path in attachment["nvme"]["paths"]]
        service.operator.delete(attachments)


@contextlib.contextmanager
def kernel_rnbd(address: str, node: str, new_keys: bool) -> Iterator[str]:
    with kernel.rnbd_server(new_keys):
        yield f"sessname=peer path=ip:{address} device_path={node}"


def configure(stack: contextlib.ExitStack, name: str, **settings: str) -> pathlib.Path:
    """Makes an object of the kernel's target, which lasts as long as the stack."""
    folder = pathlib.Path("/sys/kernel/config/nvmet", name)
    folder.mkdir()
    stack.callback(folder.rmdir)
    for setting, value in settings.items():
        (folder / setting).write_text(value)
    return folder


@contextlib.contextmanager
def kernel_nvme(transport: str, addresses: Sequence[str], node: str, options: Sequence[str] = (),
                **port_settings: str) -> Iterator[Paths]:
    kernel.run("modprobe", f"nvmet-{transport}")
    if not os.path.ismount("/sys/kernel/config"):
        kernel.run("mount", "-t", "configfs", "none", "/sys/kernel/config")
    with contextlib.ExitStack() as stack:
        subsystem = configure(stack, f"subsystems/{NVME_NAME}", attr_allow_any_host="1")
        configure(stack, f"subsystems/{NVME_NAME}/namespaces/1", device_path=node, enable="1")
        for number, address in enumerate(addresses, 4420):
            port = configure(stack, f"ports/{number}", addr_trtype=transport, addr_adrfam="ipv4",
                             addr_traddr=address, addr_trsvcid="4420", **port_settings)
            (port / "subsystems" / NVME_NAME).symlink_to(subsystem)
            stack.callback((port / "subsystems" / NVME_NAME).unlink)
        yield [[f"--transport={transport}", f"--traddr={address}", "--trsvcid=4420",
                f"--nqn={NVME_NAME}", *options] for address in addresses]


def berth_over_tcp(folder: pathlib.Path, pool: DiskPool, way: OverTcp,
                   addresses: Sequence[str]) -> contextlib.AbstractContextManager[Paths]:
    return berth_over_nvme(folder, pool, way, list(map(way.listener, addresses)), way.options)


def kernel_over_tcp(node: str, way: OverTcp,
                    addresses: Sequence[str]) -> contextlib.AbstractContextManager[Paths]:
    """The host has the options that Berth's API gives it. With TLS, the target finds the key that
    the host has put into the keyring, so both must be on one machine."""
    options = ["--disable-sqflow", f"--hostnqn={HOST_NQN}", f"--hostid={HOST_ID}", *way.options]
    if not way.tls:
        return kernel_nvme("tcp", addresses, node, options)
    key = kernel.run(f"{nvme.tls_tools()}/nvme", "gen-tls-key").strip()
    return kernel_nvme("tcp", addresses, node, [*options, "--tls", f"--tls-key={key}"],
                       addr_tsas="tls1.3")


def create_volume(folder: pathlib.Path, pool: DiskPool) -> None:
    """It is fully written, so that Berth does not pay for allocation."""
    with Service(folder, pool, (), ["--nbd", f"unix:{folder}/nbd.sock"]) as service:
        contents.write(service.volume(size=SIZE, qos=rounds.GENEROUS_QOS), bytes(SIZE))
        service.operator.expect(200, "PATCH", "/v1/tenants/acme",
                                {"qos": rounds.GENEROUS_QOS, "quota": rounds.GENEROUS_QUOTA})


def serve(folder: pathlib.Path, pool: DiskPool, node: str, addresses: Sequence[str]) -> None:
    address = addresses[0]
    on_pool = functools.partial(berth, folder, pool)
    servers: dict[str, rounds.Server] = {
        FUSED: functools.partial(on_pool, address, True),
        UNFUSED: functools.partial(on_pool, address, False),
        OWN_RECEIVES: functools.partial(on_pool, address, True, library="no_shared_receives"),
        PER_IO: functools.partial(on_pool, f"{address},keys=per-io", False),
        PER_IO_FUSED: functools.partial(on_pool, f"{address},keys=per-io", True),
        CEILING: functools.partial(on_pool, address, True, "../tests/blockd-without-store"),
        OVER_NVME: functools.partial(berth_over_nvme, folder, pool, "nvme-rdma",
                                     ["--nvme-rdma", address]),
        SHIPPED: functools.partial(kernel_rnbd, address, node, True),
        KEEPING: functools.partial(kernel_rnbd, address, node, False),
        NVME: functools.partial(kernel_nvme, "rdma", [address], node),
    }
    for ours, theirs, way, paths in (
            (TCP, KERNEL_TCP, NVME_TCP, 1), (DIGESTS, KERNEL_DIGESTS, TCP_DIGESTS, 1),
            (TLS, KERNEL_TLS, TCP_TLS, 1), (TWO_PATHS, KERNEL_TWO_PATHS, NVME_TCP, 2)):
        servers[ours] = functools.partial(berth_over_tcp, folder, pool, way, addresses[:paths])
        servers[theirs] = functools.partial(kernel_over_tcp, node, way, addresses[:paths])
    # A daemon that fails prints its log.
    answers, sys.stdout = sys.stdout, sys.stderr
    while name := sys.stdin.readline().strip():
        with servers[name]() as way_in:
            print(json.dumps(way_in), file=answers, flush=True)
            sys.stdin.readline()


def main(*addresses: str) -> None:
    """The kernel's servers get a partition of their own, as they would overwrite the pool."""
    with storage.new_folder() as folder, storage.ram_disk(2 * SIZE, SIZE) as (ours, theirs):
        pool = storage.disk_pool(ours)
        create_volume(folder, pool)
        serve(folder, pool, theirs, addresses)


if __name__ == "__main__":
    main(*sys.argv[1:])
