"""One tenant's snapshots, copies, deletes and block status leave room for the others."""

import contextlib
import os
import signal
import time

import nbd
import pytest

from api.cloud import VOLUMES
from harness import faults, kernel
from harness.contents import await_available, clone, opened, read, write
from harness.daemons import wait_until
from harness.export import extents
from harness.load import VerifiedLoad
from harness.raw_nbd import WRITE, request, transmitting
from harness.service import MIB
from harness.threads import in_background

pytestmark = pytest.mark.invariant(9)
PIB = 1 << 50


def fragmented(service, name="disk", size=32 * MIB):
    """A full volume on XFS in which no two blocks follow each other on the disk."""
    volume = service.volume(name, size)
    with volume.file.open("r+b") as file:
        os.pwrite(file.fileno(), b"f" * 4096, 0)
        for offset in range(4096, size, 4096):
            os.copy_file_range(file.fileno(), file.fileno(), 4096, 0, offset)
        os.fsync(file.fileno())
    assert kernel.run("xfs_bmap", volume.file).count("\n") > size // 4096
    return volume


def trace_of(service):
    return service.blockd.log_path.with_suffix(".trace").read_text()


@contextlib.contextmanager
def held(service, thread, call):
    """Holds the thread at its next call. Yields a function that lets it make so many more."""
    with contextlib.ExitStack() as stack:
        def hold_after(count):
            effect = f"delay_enter=3600s:when={count + 1}"
            stack.enter_context(faults.injected(service.blockd, call, effect, thread))

        def allow(count):
            service.blockd.process.send_signal(signal.SIGSTOP)
            stack.close()
            hold_after(count)
            service.blockd.process.send_signal(signal.SIGCONT)

        hold_after(0)
        yield allow


def test_writes_that_wait_for_a_snapshot_take_a_bounded_number_of_threads(start, make_pool):
    """A frozen filesystem holds writes as a long reflink does, for as long as the test likes.
    The volume is thick, since a write that waits for space takes no thread."""
    service = start(arguments=["--workers", 1, "--pool", f"other={make_pool('ext4')}"])
    volume = service.volume(size=64 * MIB, thick=True)
    clients = [transmitting(export) for export in (volume.export(), volume.export(mode="migration"))
               for _ in range(16)]
    neighbour = service.volume(tenant="neighbour", pool="other").export()
    kernel.run("fsfreeze", "-f", service.blockd.pool)
    try:
        for number, client in enumerate(clients):
            client.send(b"".join(request(WRITE, (number * 128 + each) * 8192, 512) + b"x" * 512
                                 for each in range(128)))
        wait_until(lambda: len(faults.threads_of(service.blockd)) > 750, "the writes")
        with VerifiedLoad(neighbour) as load:
            load.await_progress()
        assert len(faults.threads_of(service.blockd)) < 1100
    finally:
        kernel.run("fsfreeze", "-u", service.blockd.pool)
    for client in clients:
        assert {client.reply() for _ in range(128)} == {(0, 0)}


def test_block_status_and_copies_never_search_a_fragmented_volume_to_its_end(start, make_pool):
    service = start(arguments=["--pool", f"other={make_pool('ext4')}"])
    volume = fragmented(service)
    with faults.injected(service.blockd, "lseek", "delay_exit=1us"):
        with opened(volume, "ro") as handle:
            [(first, is_hole)] = extents(handle, 32 * MIB)
        copy = clone(volume, "copy", pool="other")
    assert MIB <= first <= 16 * MIB and not is_hole
    assert "SEEK_DATA" in trace_of(service) and "SEEK_HOLE" not in trace_of(service)
    assert read(copy) == b"f" * 32 * MIB


def test_block_status_does_not_search_through_many_zeroed_fragments(service):
    with opened(service.volume()) as handle:
        for offset in range(0, 8 * MIB, 8192):
            handle.zero(4096, offset, nbd.CMD_FLAG_NO_HOLE)
        with faults.injected(service.blockd, "lseek", "delay_exit=1us"):
            assert extents(handle, MIB) == [(MIB, False)]
        assert "SEEK_DATA" not in trace_of(service)
        assert extents(handle, MIB, 16 * MIB) == [(MIB, True)]


def test_tenants_take_turns_at_block_status(service):
    theirs = [service.volume(f"disk{number}").export().connect() for number in range(12)]
    ours = service.volume(tenant="neighbour").export().connect()
    with held(service, "berth-mapper", "lseek") as allow:
        for handle in *theirs, ours:
            cookie = handle.aio_block_status(MIB, 0, lambda *_: 0)
            handle.pread(512, 0)
        allow(2)
        wait_until(lambda: ours.poll(100) is not None and ours.aio_command_completed(cookie),
                   "the neighbour's answer")
        for handle in theirs:
            handle.pread(512, 0)
        assert sum(handle.aio_in_flight() for handle in theirs) >= 10


@pytest.mark.parametrize("source, target", [("xfs", "sparse"), ("sparse", "xfs")])
@pytest.mark.parametrize("how", ["clone", "move"])
def test_a_copy_costs_by_its_data_and_not_by_its_size(start, make_pool, source, target, how):
    service = start(source, ["--pool", f"other={make_pool(target)}"])
    volume, places = service.volume(size=PIB), (0, PIB // 3 // 4096 * 4096, PIB - 4096)
    for place in places:
        write(volume, b"x" * 4096, place)
    with faults.injected(service.blockd, "io_uring_enter", "delay_exit=1us"):
        if how == "clone":
            volume = clone(volume, "copy", pool="other")
        else:
            service.operator.request("POST", f"{volume.route}/move", {"pool": "other"})
            wait_until(lambda: volume.client.get(volume.route)["pool"] == "other", "the move")
            await_available(volume.client, volume.route)
    assert trace_of(service).count("io_uring_enter") < 2000
    with opened(volume, "ro") as handle:
        assert [handle.pread(4096, place) for place in places] == [b"x" * 4096] * 3


def test_tenants_take_turns_at_copying_however_many_copies_each_has(start):
    service = start("ext4")
    theirs, ours = (service.volume(size=8 * MIB, tenant=name) for name in ("acme", "neighbour"))
    for volume in theirs, ours:
        write(volume, b"x" * 8 * MIB)
    with held(service, "berth-copier", "pwrite64") as allow:
        made = [in_background(lambda name=name: theirs.client.create(
            VOLUMES, name=name, source={"volume": "disk"})) for name in "abcd"]
        wait_until(lambda: len(list(service.blockd.pool.glob("*.part"))) == 4, "their copies")
        copy = ours.client.create("/v1/tenants/neighbour/volumes", name="copy",
                                  source={"volume": "disk"})
        assert all(each.result() for each in made)
        allow(17)
        await_available(ours.client, f"/v1/tenants/neighbour/volumes/{copy['id']}")
        assert [each["state"] for each in theirs.client.items(VOLUMES)].count("creating") == 4


def test_a_copy_keeps_to_the_pools_capacity(start):
    service = start("ext4")
    volume = service.volume(size=8 * MIB)
    write(volume, b"x" * 8 * MIB)
    service.operator.expect(200, "PATCH", "/v1/pools/default",
                            {"capacity": {"bytes_per_second": 16 * MIB}})
    began = time.monotonic()
    clone(volume, "copy")
    assert time.monotonic() - began > 0.8


def test_a_fragmented_volume_is_freed_in_steps_unless_someone_still_reads_it(service):
    def free():
        return service.operator.get("/v1/pools/default")["free_bytes"]

    alone, backed_up = fragmented(service, size=4 * MIB), fragmented(service, "other", 4 * MIB)
    write(alone, b"x" * MIB, 3 * MIB)
    before = free()
    with (backed_up.file.open("rb") as backup,
          faults.injected(service.blockd, "fallocate", "delay_exit=1us", "berth-copier")):
        for volume in backed_up, alone:
            volume.client.delete(volume.route)
        wait_until(lambda: not any("(deleted)" in target
                                   for target in service.descriptors().values()), "the last step")
        assert backup.read() == b"f" * 4 * MIB
    assert trace_of(service).count("PUNCH_HOLE") == 6
    wait_until(lambda: free() >= before + MIB, "the space")
    assert not service.blockd.files()
