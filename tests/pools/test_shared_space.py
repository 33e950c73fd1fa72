"""No tenant takes the last of a pool's space, or more of it than it is charged for."""

import contextlib
import threading

import nbd
import pytest

from api.cloud import TENANT, VOLUMES
from api.monitoring import Scrape
from harness import faults
from harness.contents import await_available, clone, opened, read, snapshot, write
from harness.daemons import wait_until
from harness.export import errno_of
from harness.service import MIB
from harness.threads import in_background

pytestmark = pytest.mark.invariant(9)
KIB, GIB = 1 << 10, 1 << 30
BLOCK = b"x" * MIB
EACH_TYPE = ["xfs", "ext4", "file"]
WITH_REFLINKS = ["xfs", "file"]


def pool_of(service, name="default"):
    return service.operator.get(f"/v1/pools/{name}")


def free(service, name="default"):
    return pool_of(service, name)["free_bytes"]


def fill(handle, offset=0):
    """Returns the offset of the first write that is refused."""
    while not (error := errno_of(handle.pwrite, BLOCK, offset)):
        offset += MIB
    assert error == "ENOSPC"
    return offset


def flood(handle, offsets):
    """Writes a block at each offset, all at once. Returns how many were refused."""
    buffer, errors = nbd.Buffer.from_bytearray(bytearray(b"x" * 4096)), []
    for offset in offsets:
        handle.aio_pwrite(buffer, offset, completion=lambda error: errors.append(error.value) or 1)
    while handle.aio_in_flight():
        handle.poll(-1)
    return len([error for error in errors if error])


@pytest.mark.parametrize("filesystem", EACH_TYPE)
def test_the_tenant_that_holds_most_is_refused_first(start, filesystem):
    service = start(filesystem)
    greedy, modest = service.volume(size=GIB), service.volume(size=GIB, tenant="neighbour")
    whole = free(service)

    with opened(greedy) as handle, opened(modest) as neighbour:
        end = fill(handle)
        assert whole * 0.7 < end and 32 * MIB + end / 9 < free(service) < 40 * MIB + end / 7
        assert greedy.client.get(greedy.route)["health"] == "pool_full"
        assert modest.client.get(modest.route)["health"] == "ok"
        assert (pool_of(service)["refused_tenants"], pool_of(service)["full"]) == (1, False)
        assert Scrape(service.operator).value("berth_pool_refused_tenants", pool="default") == 1

        handle.pwrite(b"y" * MIB, 5 * MIB)
        assert handle.pread(2 * MIB, 4 * MIB) == BLOCK + b"y" * MIB
        assert errno_of(handle.zero, 64 * MIB, end, nbd.CMD_FLAG_NO_HOLE) == "ENOSPC"
        greedy.client.refused(507, "no_space", "POST", VOLUMES,
                              {"name": "thick", "size_bytes": 8 * MIB, "thick": True})
        write(service.volume("new", tenant="neighbour"), BLOCK * 8)
        assert fill(neighbour) > 24 * MIB

        handle.trim(128 * MIB, 0)
        handle.pwrite(BLOCK, end)
        wait_until(lambda: not pool_of(service)["refused_tenants"], "the end of the refusals")
        assert greedy.client.get(greedy.route)["health"] == "ok"


@pytest.mark.parametrize("filesystem", WITH_REFLINKS)
def test_deep_queues_of_scattered_writes_do_not_get_past_the_floor(start, filesystem):
    service = start(filesystem)
    modest = service.volume(tenant="neighbour")
    with contextlib.ExitStack() as stack:
        handles = [stack.enter_context(opened(service.volume(f"v{number}", 4 * GIB)))
                   for number in range(4)]
        floods = [in_background(flood, handle, range(0, 4 * GIB, 2 * MIB)) for handle in handles]
        assert sum(each.result() for each in floods) > 1000
    assert free(service) > 56 * MIB
    write(modest, BLOCK * 32)


@pytest.mark.parametrize("filesystem", WITH_REFLINKS)
def test_snapshots_count_for_what_they_really_hold(start, filesystem):
    """The careful tenant's snapshots add up to more than the pool, and share all their data. The
    greedy tenant's volume stays small, since it leaves its data to snapshots."""
    service = start(filesystem)
    careful = service.volume(size=GIB, tenant="careful")
    write(careful, BLOCK * 24)
    for night in range(20):
        snapshot(careful, f"night{night}")
    greedy = service.volume(size=32 * MIB)
    with opened(greedy) as handle:
        for number in range(20):
            if any(errno_of(handle.pwrite, BLOCK, offset) for offset in range(0, 32 * MIB, MIB)):
                break
            snapshot(greedy, f"hoard{number}")
        assert 4 < number < 12 and free(service) > 56 * MIB
    write(careful, BLOCK * 32, 512 * MIB)


@pytest.mark.long_tail
@pytest.mark.parametrize("filesystem", WITH_REFLINKS)
def test_small_discards_of_shared_data_do_not_take_the_last_space(start, filesystem):
    service = start(filesystem)
    modest, greedy = service.volume(tenant="neighbour"), service.volume(size=GIB)
    with opened(greedy) as handle:
        end = fill(handle)
    copies = [clone(greedy, f"clone{number}") for number in range(4)]
    for copy in copies:
        with opened(copy) as handle:
            errors = {errno_of(handle.trim, 512, offset) for offset in range(0, end, 64 * KIB)}
            assert errors <= {None, "ENOSPC"}
    assert "ENOSPC" in errors and free(service) > 24 * MIB
    write(modest, BLOCK * 16)
    for copy in copies:
        copy.client.delete(copy.route)
    with opened(greedy) as handle:
        handle.trim(GIB, 0)


def test_zeroing_does_not_take_whole_extents_past_the_floor(service):
    modest = service.volume(tenant="neighbour")
    with opened(service.volume("seeds", GIB)) as seeds, opened(service.volume(size=GIB)) as handle:
        for offset in range(0, 100 * MIB, MIB):
            seeds.pwrite(BLOCK[:4096], offset)
            seeds.trim(MIB - 4096, offset + 4096)
        fill(handle)
        for offset in range(0, 100 * MIB, MIB):
            errno_of(seeds.zero, 4096, offset, nbd.CMD_FLAG_NO_HOLE)
    write(modest, BLOCK * 32)


@pytest.mark.long_tail
def test_discards_of_whole_leaves_do_not_take_the_last_space(start):
    service = start("file")
    modest, seeds = service.volume(tenant="neighbour"), service.volume("seeds", 2048 * GIB)
    places = range(0, 2048 * GIB, 4 * GIB)
    with opened(seeds) as handle:
        assert not flood(handle, [place + more for place in places for more in (0, 16 * MIB)])
    copies = [clone(seeds, f"clone{number}") for number in range(24)]
    with opened(service.volume(size=GIB)) as handle:
        fill(handle)
    for copy in copies:
        with opened(copy) as handle:
            errors = {errno_of(handle.trim, 16 * MIB, place) for place in places}
    assert errors == {"ENOSPC"}
    write(modest, BLOCK * 16)


@pytest.mark.long_tail
def test_snapshots_of_many_extents_do_not_take_the_last_space(service):
    modest, seeds = service.volume(tenant="neighbour"), service.volume("seeds", 128 * MIB)
    write(seeds, BLOCK * 128)
    with opened(seeds) as handle:
        for offset in range(0, 128 * MIB, 8192):
            handle.trim(4096, offset)
    with opened(service.volume(size=GIB)) as handle:
        fill(handle)
    # So that few snapshots are needed to reach half of the floor.
    (service.blockd.pool / "filler").write_bytes(bytes(free(service) - 50 * MIB))
    route = f"{seeds.route}/snapshots"
    statuses = [seeds.client.request("POST", route, {"name": f"s{number}"}).status
                for number in range(16)]
    assert (statuses[0], statuses[-1]) == (201, 507) and not pool_of(service)["full"]
    write(modest, BLOCK * 16)


def test_a_tenant_that_holds_more_than_its_sizes_leaves_what_others_have_yet_to_write(service):
    """XFS keeps the extents that it has set aside for writes to shared blocks."""
    modest = service.volume(size=4 * MIB, tenant="neighbour")
    volume = service.volume(size=100 * MIB)
    write(volume, BLOCK * 100)
    route = snapshot(volume)
    with opened(volume) as handle:
        assert not flood(handle, range(0, 100 * MIB, MIB))
        volume.client.delete(route)
        with opened(service.volume("rest", 200 * MIB)) as rest:
            fill(rest)
        write(modest, BLOCK * 3)


def test_a_long_reservation_holds_up_no_other_tenants_writes(service):
    client = service.tenant("acme")
    with opened(service.volume(size=GIB, tenant="neighbour")) as neighbour:
        with faults.injected(service.blockd, "ftruncate", "delay_enter=3600s"):
            create = in_background(client.request, "POST", VOLUMES,
                                   {"name": "thick", "size_bytes": 200 * MIB, "thick": True})
            wait_until(lambda: free(service) < 128 * MIB, "the allocation")
            neighbour.pwrite(BLOCK * 8, 0)
    assert create.result().status == 201


@pytest.mark.invariant(10)
def test_a_guard_that_hangs_in_its_pool_holds_up_no_attach(service):
    volume = service.volume()
    with faults.injected(service.blockd, "fstatfs", "delay_enter=3600s", "berth-guard"):
        trace = service.blockd.log_path.with_suffix(".trace")
        wait_until(lambda: "fstatfs" in trace.read_text(), "the guard's next look")
        volume.export().detach()


@pytest.mark.parametrize("filesystem", EACH_TYPE)
def test_no_write_is_refused_while_the_pool_has_room_for_all(start, filesystem):
    service = start(filesystem)
    write(service.volume(size=8 * MIB, tenant="neighbour"), BLOCK * 8)
    size = free(service) // MIB - 8
    write(service.volume(size=size * MIB), BLOCK * size)
    assert not pool_of(service)["refused_tenants"]


@pytest.mark.parametrize("filesystem", WITH_REFLINKS)
def test_thick_volumes_leave_room_for_other_tenants(start, filesystem):
    service = start(filesystem)
    modest, client = service.volume(tenant="neighbour"), service.tenant("acme")
    creates = [in_background(client.request, "POST", VOLUMES,
                             {"name": f"v{number}", "size_bytes": 16 * MIB, "thick": True})
               for number in range(28)]
    assert {each.result().status for each in creates} == {201, 507}
    first = client.items(VOLUMES)[0]
    client.refused(507, "no_space", "PATCH", f"{VOLUMES}/{first['name']}", {"size_bytes": 40 * MIB})
    assert 56 * MIB < free(service) < 96 * MIB
    write(modest, BLOCK * 32)


@pytest.mark.parametrize("filesystem", WITH_REFLINKS)
def test_tiny_volumes_take_little_more_than_their_quota(start, filesystem):
    service = start(filesystem)
    client, before = service.tenant("acme"), free(service)
    service.operator.expect(200, "PATCH", TENANT, {"quota": {"capacity_bytes": 4 * MIB}})
    fitting = 16 if filesystem == "file" else 390
    for number in range(fitting):
        write(service.volume(f"v{number}", 4 * KIB), b"x" * 4 * KIB)
    if filesystem == "file":
        assert "one volume or snapshot for each" in client.refused(
            409, "quota_exceeded", "POST", VOLUMES, {"name": "more", "size_bytes": 4 * KIB})
    assert before - free(service) < 4 * MIB


def test_a_tiny_clone_takes_little_when_it_is_written(service):
    volume = service.volume(size=4 * KIB)
    write(volume, b"x" * 4 * KIB)
    before = free(service)
    for number in range(32):
        write(clone(volume, f"clone{number}"), b"y" * 4 * KIB)
    assert before - free(service) < 32 * 16 * KIB


@pytest.mark.parametrize("filesystem", WITH_REFLINKS)
def test_a_move_that_cannot_fit_takes_nothing_of_the_pool(start, folder, filesystem):
    service = start(filesystem, ["--pool", f"large={folder}/large"])
    large = service.volume(size=GIB, pool="large")
    write(large, BLOCK * 480)
    with opened(service.volume(tenant="neighbour")) as neighbour:
        large.client.request("POST", f"{large.route}/move", {"pool": "default"})
        least = free(service)
        while large.client.get(large.route)["state"] == "moving":
            least = min(least, free(service))
        assert least > 300 * MIB
        neighbour.pwrite(BLOCK * 32, 0)
    assert large.client.get(large.route)["last_failure"] == "move_failed"
    assert large.client.items(f"{TENANT}/audit")[-1]["code"] == "no_space"

    with opened(large) as handle:
        handle.trim(400 * MIB, 80 * MIB)
    large.client.request("POST", f"{large.route}/move", {"pool": "default"})
    assert await_available(large.client, large.route)["pool"] == "default"


@pytest.mark.parametrize("kind", ["move", "clone"])
def test_copies_that_fit_only_one_by_one_leave_room_for_other_tenants(start, folder, kind):
    service = start("xfs", ["--pool", f"large={folder}/large"])
    modest, client = service.volume(tenant="neighbour"), service.tenant("acme")
    sources = [service.volume(f"v{number}", GIB, pool="large") for number in range(4)]
    for source in sources:
        write(source, BLOCK * 160)

    def copy(source):
        if kind == "move":
            return client.request("POST", f"{source.route}/move", {"pool": "default"})
        return client.request("POST", VOLUMES, {
            "name": f"of-{source.name}", "pool": "default", "source": {"volume": source.name}})

    requests, least = [in_background(copy, source) for source in sources], free(service)
    while not all(each.done() for each in requests) or {
            each["state"] for each in client.items(VOLUMES)} != {"available"}:
        least = min(least, free(service))
    assert least > 48 * MIB and len(client.items(f"{VOLUMES}?pool=default")) <= 1
    write(modest, BLOCK * 32)


def test_a_thick_volume_is_written_in_a_full_pool_while_it_is_copied(start, folder):
    service = start("xfs", ["--pool", f"large={folder}/large"])
    thick, thin = service.volume("thick", 96 * MIB, thick=True), service.volume("thin", GIB)
    write(thick, BLOCK * 96)
    with opened(thick) as safe, opened(thin) as handle:
        with faults.injected(service.blockd, "pread64", "delay_enter=3600s", "berth-copier"):
            copy = service.volume("copy", 96 * MIB, pool="large", source={"volume": "thick"})
            end = fill(handle)
            for offset in range(0, 96 * MIB, 8 * MIB):
                safe.pwrite(b"y" * 8 * MIB, offset, nbd.CMD_FLAG_FUA)
        await_available(copy.client, copy.route)
        wait_until(lambda: not errno_of(handle.pwrite, BLOCK * 32, end), "the reserved space")
    assert read(copy) == BLOCK * 96


def test_writes_to_a_thick_volume_that_is_copied_use_up_its_reserve(service):
    modest = service.volume(tenant="neighbour")
    thick = service.volume("thick", 100 * MIB, thick=True)
    write(thick, BLOCK * 100)
    with faults.injected(service.blockd, "pread64", "delay_enter=3600s", "berth-copier"):
        thick.client.create(f"{thick.route}/snapshots", name="snap")
        write(thick, b"y" * 100 * MIB)
        write(modest, BLOCK * 32)
        assert free(service) > 64 * MIB


def test_a_thick_volume_keeps_the_space_that_it_zeroes_in_a_full_pool(service):
    thick, thin = service.volume("thick", 128 * MIB, thick=True), service.volume("thin", GIB)
    with opened(thick) as safe, opened(thin) as handle:
        end, stop = fill(handle), threading.Event()

        def snatch():
            while not stop.is_set():
                fill(handle, end)

        snatcher = in_background(snatch)
        try:
            for _ in range(100):
                safe.zero(128 * MIB, 0)
        finally:
            stop.set()
            snatcher.result()
        for offset in range(0, 128 * MIB, 8 * MIB):
            safe.pwrite(BLOCK * 8, offset, nbd.CMD_FLAG_FUA)
        safe.zero(20 * MIB + 512, 3 * MIB)
        assert safe.pread(24 * MIB, 0) == BLOCK * 3 + bytes(20 * MIB + 512) + BLOCK[512:]


def test_a_tenant_without_a_quota_leaves_some_of_the_overcommit_ratio(service):
    service.operator.expect(200, "PATCH", "/v1/pools/default", {"overcommit_ratio": 10})
    service.volume(size=MIB, tenant="neighbour")
    client, sizes = service.tenant("acme"), [1 << power for power in range(32, 19, -1)]
    for number, size in enumerate(sizes * 2):
        client.request("POST", VOLUMES, {"name": f"v{number}", "size_bytes": size})
    pool = pool_of(service)
    assert 0.85 < pool["thin_bytes"] / (10 * pool["total_bytes"]) < 0.89
    service.volume("more", 128 * MIB, tenant="neighbour")

    service.operator.expect(200, "PATCH", TENANT, {"quota": {"capacity_bytes": 100 * GIB}})
    service.volume("granted", 128 * MIB)
