"""With nothing set, whatever one tenant does over NBD leaves room for the others."""

import concurrent.futures
import contextlib

import nbd
import pytest

from harness import faults
from harness.daemons import wait_until
from harness.export import errno_of
from harness.kernel import run
from harness.load import VerifiedLoad
from harness.raw_nbd import READ, request, transmitting
from harness.service import MIB

pytestmark = pytest.mark.invariant(9)


@pytest.fixture
def service(start):
    return start("unix", ["--workers", 2])


def resident_mib(service):
    return service.blockd.memory_kib("VmRSS") // 1024


@pytest.mark.any_pool
@pytest.mark.parametrize("size, depth", [("4k", 128), ("4m", 4)])
def test_a_flood_waits_for_its_window_once_it_has_a_neighbour_and_verifies(service, size, depth):
    volumes = [service.volume(f"disk{number}", tenant="flood") for number in range(8)]
    jobs = [word for volume in volumes
            for word in (f"--name={volume.id}", f"--uri={volume.export().uri}")]
    neighbour = service.volume(tenant="neighbour")
    with VerifiedLoad(neighbour.export()):
        run("fio", "--ioengine=nbd", "--rw=randwrite", f"--bs={size}", f"--iodepth={depth}",
            f"--size={'4m' if size == '4k' else '16m'}", "--verify=crc32c", "--verify_fatal=1",
            "--verify_state_save=0", *jobs)
    theirs = service.operator.get("/v1/tenants/flood/usage")["io"]["write"]["total"]
    assert theirs["operations"] == 8 * (1024 if size == "4k" else 4)
    assert theirs["throttled_operations"] > 0
    assert neighbour.io()["write"]["total"]["throttled_operations"] == 0


def test_a_tenant_at_depth_8_holds_its_own_beside_eight_volumes_at_depth_128(start):
    """An equal share is half, and serving in order of arrival would give it a 129th. The way to the
    disk is made slow, so that it limits the rates, and not the CPU time that the clients get."""
    service = start("unix", ["--workers", 1])

    def job(tenant, name, depth):
        uri = service.volume(name, 8 * MIB, tenant).export().uri
        return [f"--name={name}", f"--uri={uri}", f"--iodepth={depth}"]

    def written(tenant):
        io = service.operator.get(f"/v1/tenants/{tenant}/usage")["io"]
        return io["write"]["total"]["operations"]

    flood = [word for number in range(8) for word in job("flood", f"disk{number}", 128)]
    ours = job("neighbour", "disk", 8)
    with faults.injected(service.blockd, "io_uring_enter", "delay_enter=1ms", "berth-worker"):
        run("fio", "--ioengine=nbd", "--rw=randwrite", "--exitall", "--thread", "--loops=1000",
            *flood, *ours, "--loops=1")
    assert written("neighbour") > written("flood") / 10


def test_a_lone_tenant_never_waits(service):
    volume = service.volume()
    run("fio", "--ioengine=nbd", "--rw=randwrite", "--bsrange=4k-4m", "--iodepth=128",
        "--name=job", f"--uri={volume.export().uri}")
    assert volume.io()["write"]["total"]["throttled_operations"] == 0


def test_large_reads_on_many_connections_take_bounded_memory_and_give_it_back(service):
    exports = [service.volume(f"disk{number}", 32 * MIB).export() for number in range(4)]
    exports[0].connect().pwrite(b"x" * 512, 32 * MIB - 512)
    before = resident_mib(service)
    clients = [transmitting(export).send(request(READ, 0, 32 * MIB))
               for export in exports for _ in range(12)]
    # None of them reads its answer yet, so each keeps what it has been given.
    wait_until(lambda: resident_mib(service) > before + 200, "the first reads")
    assert service.volume(tenant="neighbour").export().connect().pread(32 * MIB, 0) == bytes(
        32 * MIB)
    with concurrent.futures.ThreadPoolExecutor(len(clients)) as threads:
        ends = list(threads.map(last_byte_of_answer, clients))
    assert ends == [b"x"] * 12 + [b"\0"] * 36
    assert service.blockd.memory_kib("VmHWM") // 1024 < before + 48 * 2 + 9 * 32 + 32
    wait_until(lambda: resident_mib(service) < before + 48, "the memory")


def last_byte_of_answer(client):
    assert client.reply() == (0, 0)
    for _ in range(31):
        client.receive(MIB)
    return client.receive(MIB)[-1:]


def test_connections_that_stay_busy_take_turns_at_large_buffers(service):
    export = service.volume(size=8 * MIB).export()
    handles, done = [export.connect() for _ in range(10)], set()
    # The oldest lease is that of a client which does not read its answer.
    slow = transmitting(export).send(request(READ, 0, 8 * MIB))
    slow.reply()

    def read_until_all_have(handle):
        while len(done) < len(handles):
            handle.pread(3 * MIB, 0)
            done.add(handle)

    with concurrent.futures.ThreadPoolExecutor(len(handles)) as threads:
        reads = threads.map(read_until_all_have, handles)
        try:
            wait_until(lambda: len(done) == len(handles), "a turn for each")
        finally:
            done.update(handles)
        list(reads)
    assert slow.receive(8 * MIB) == bytes(8 * MIB)


def test_idle_tenants_that_take_all_they_can_lock_out_nobody(start):
    service = start("unix", ["--nbd-connections", 64])
    held = []
    for tenant in range(8):
        export, count = service.volume(tenant=f"t{tenant}").export(), len(held)
        with contextlib.suppress(nbd.Error):
            while True:
                held.append(export.connect())
        assert len(held) > count
    assert 48 < len(held) < 64
    assert not errno_of(service.volume(tenant="late").export().connect)
