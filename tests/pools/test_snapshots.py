"""Snapshots, clones and rollbacks, with and without reflinks."""

import itertools
import random
import subprocess

import nbd
import pytest

from api.cloud import SESSIONS, TENANT, VOLUMES
from harness import faults
from harness.backups import adopt, back_up, restore_catalog
from harness.contents import await_available, clone, counting, opened, read, snapshot, write
from harness.daemons import wait_until
from harness.service import MIB

DATA = random.Random(1).randbytes(8 * MIB)
FROM_SNAPSHOT = {"snapshot": "snap"}


def files_in(pool):
    return {path.name for path in pool.iterdir()} - {"berth-pool", "lost+found"}


@pytest.mark.parametrize("filesystem, thick", [
    ("xfs", False), ("xfs", True), ("ext4", False), ("loop512", False), ("file", True)])
def test_each_copy_keeps_its_own_data_whatever_becomes_of_the_others(start, filesystem, thick):
    service = start(filesystem)
    volume = service.volume(size=16 * MIB, thick=thick)
    write(volume, DATA, 4 * MIB)
    original = bytes(4 * MIB) + DATA + bytes(4 * MIB)
    route = snapshot(volume)
    write(volume, b"n" * MIB, 5 * MIB)
    changed = read(volume)
    twin, larger = clone(volume, "twin"), clone(volume, "larger", 24 * MIB, source=FROM_SNAPSHOT)
    assert larger.allocated() < 10 * MIB

    volume.client.expect(200, "PATCH", volume.route, {"size_bytes": 20 * MIB})
    write(volume, b"g" * MIB, 19 * MIB)
    volume.client.expect(200, "POST", f"{volume.route}/rollback", FROM_SNAPSHOT)
    assert await_available(volume.client, volume.route)["last_failure"] is None
    assert read(volume) == original + bytes(4 * MIB)
    assert (volume.allocated() >= 20 * MIB) == thick

    volume.client.delete(volume.route)
    orphan = clone(volume, "orphan", source=FROM_SNAPSHOT)
    volume.client.delete(route)
    service.restart()
    assert (read(twin), read(larger), read(orphan)) == (
        changed, original + bytes(8 * MIB), original)
    assert service.blockd.files() == {twin.id, larger.id, orphan.id}


def test_a_reflink_takes_no_space_and_files_have_extent_hints(service):
    volume = service.volume(size=64 * MIB)
    write(volume, DATA * 8)

    def free():
        return service.operator.get("/v1/pools/default")["free_bytes"]

    before = free()
    assert volume.client.create(f"{volume.route}/snapshots", name="snap")["state"] == "available"
    copy = clone(volume, "copy", source=FROM_SNAPSHOT)
    assert before - free() < MIB
    for file in (volume.file, copy.file):
        assert f"[{MIB}]" in subprocess.check_output(["xfs_io", "-rc", "extsize", file], text=True)


def test_a_clone_in_another_pool_is_a_copy(start, make_pool):
    other = make_pool("ext4")
    service = start(arguments=["--pool", f"other={other}"])
    volume = service.volume(size=8 * MIB)
    with opened(volume) as handle:
        handle.pwrite(DATA, 0)
        copy = clone(volume, "copy", pool="other")
    assert read(copy) == DATA
    assert (service.blockd.files(), files_in(other)) == ({volume.id}, {copy.id})


def test_without_reflinks_a_volume_with_a_writer_is_refused(start):
    volume = start("ext4").volume()
    with opened(volume):
        for route, body in [(f"{volume.route}/snapshots", {}),
                            (VOLUMES, {"source": {"volume": "disk"}})]:
            assert "XFS" in volume.client.refused(
                409, "in_use", "POST", route, {"name": "x"} | body)
    with opened(volume, "ro"):
        snapshot(volume)


def test_a_copy_shows_its_progress_guards_its_source_and_outlasts_a_crash(start):
    service = start("ext4")
    volume = service.volume(size=8 * MIB)
    client, route = volume.client, f"{TENANT}/snapshots/snap"
    write(volume, DATA)
    with faults.copies_held(service.blockd, 4):
        made = client.create(f"{volume.route}/snapshots", name="snap")
        assert made["state"] == "creating"
        wait_until(lambda: client.get(route)["progress_percent"] == 50, "half of the copy")
        assert client.expect(200, "POST", f"{volume.route}/snapshots", {"name": "snap"})[
            "id"] == made["id"]
        for request in [("DELETE", volume.route),
                        ("POST", f"{volume.route}/attachments", {"protocol": "nbd"}),
                        ("POST", VOLUMES, {"name": "early", "source": FROM_SNAPSHOT})]:
            client.refused(409, "operation_in_progress", *request)
        assert client.items(SESSIONS) == [] and read(volume) == DATA
        service.blockd.process.kill()
    service.blockd.kill()
    service.blockd.start()
    assert await_available(client, route)["progress_percent"] is None
    assert read(clone(volume, "copy", source=FROM_SNAPSHOT)) == DATA


def test_a_copy_of_a_volume_in_use_keeps_its_instant_through_a_crash(service):
    volume = service.volume(size=8 * MIB, thick=True)
    write(volume, DATA)
    with faults.copies_held(service.blockd, 2):
        volume.client.create(f"{volume.route}/snapshots", name="snap")
        write(volume, bytes(8 * MIB))
        service.blockd.process.kill()
    service.blockd.kill()
    service.blockd.start()
    await_available(volume.client, f"{TENANT}/snapshots/snap")
    assert read(clone(volume, "copy", source=FROM_SNAPSHOT)) == DATA


def test_copies_are_bounded_and_can_be_cancelled(start):
    service = start("ext4")
    volume = service.volume(size=8 * MIB)
    write(volume, DATA)

    def request(number):
        return volume.client.request("POST", f"{volume.route}/snapshots", {"name": f"s{number}"})

    snapshot(volume)
    with faults.copies_held(service.blockd, 0):
        assert request(0).status == 201
        service.sql("WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 15)"
                    " INSERT INTO volumes (id, kind, tenant_id, node_id, pool, size_bytes, thick,"
                    " state, created_at, qos, labels, percent) SELECT i, kind, tenant_id, node_id,"
                    " pool, 0, 0, state, 0, qos, labels, 0 FROM n, volumes WHERE name = 's0'")
        assert request(1).body["code"] == "limit_reached"
        volume.client.delete(f"{TENANT}/snapshots/s0")
        assert len(service.blockd.files()) == 2


def test_a_copy_that_fails_later_is_undone(start):
    service = start("ext4")
    volume = service.volume(size=8 * MIB)
    client = volume.client
    write(volume, DATA)
    snapshot(volume)
    write(volume, b"n" * MIB)
    before = service.blockd.files(), read(volume)
    with faults.injected(service.blockd, "pwrite64", "error=ENOSPC:delay_enter=1500ms",
                         "berth-copier"):
        made = client.create(VOLUMES, name="copy", source=FROM_SNAPSHOT)
        client.expect(200, "POST", f"{volume.route}/rollback", FROM_SNAPSHOT)
        assert await_available(client, volume.route)["last_failure"] == "no_space"
        wait_until(lambda: client.request("GET", f"{VOLUMES}/copy").status == 404, "the undo")
    assert (service.blockd.files(), read(volume)) == before
    assert client.get(f"{TENANT}/usage")["capacity_bytes"] == 16 * MIB
    last = client.items(f"{TENANT}/audit?id={made['id']}")[-1]
    assert (last["role"], last["action"], last["code"]) == ("server", "undo", "no_space")


@pytest.mark.parametrize("filesystem", ["xfs", "ext4"])
@pytest.mark.parametrize("call", ["fsync", "renameat", "fdatasync"])
def test_a_rollback_that_is_said_to_have_failed_has_changed_nothing(start, filesystem, call):
    service = start(filesystem)
    volume = service.volume(size=MIB)
    client, outcomes = volume.client, set()
    write(volume, b"o" * MIB)
    snapshot(volume)
    for step in itertools.count(1):
        write(volume, b"n" * MIB)
        with faults.injected(service.blockd, call, f"error=EIO:when={step}") as was_injected:
            response = client.request("POST", f"{volume.route}/rollback", FROM_SNAPSHOT)
            if not was_injected():
                break
        has_failed = await_available(client, volume.route)["last_failure"] is not None
        assert read(volume) == (b"n" if has_failed else b"o") * MIB
        assert not (has_failed and response.status == 200)
        assert len(service.blockd.files()) == 2
        outcomes.add(has_failed)
    assert outcomes == {False, True}


@pytest.mark.parametrize("ending", ["repeat", "adoption"])
def test_a_rollback_that_has_been_decided_outlasts_a_crash(service, ending):
    volume = service.volume(size=MIB)
    write(volume, b"o" * MIB)
    snapshot(volume)
    write(volume, b"n" * MIB)
    backup = back_up(service)
    with faults.injected(service.blockd, "renameat", "signal=KILL:error=EIO:when=2"):
        volume.client.expect(503, "POST", f"{volume.route}/rollback", FROM_SNAPSHOT)
        service.blockd.kill()
    assert volume.stored(1) == b"n"
    if ending == "adoption":
        restore_catalog(service, backup)
    service.blockd.start()
    if ending == "adoption":
        adopt(service)
    assert await_available(volume.client, volume.route)["last_failure"] is None
    assert read(volume) == b"o" * MIB


def test_a_copy_goes_on_while_the_node_refuses_a_change_of_its_source(service):
    volume = service.volume(size=8 * MIB, thick=True)
    client = volume.client
    write(volume, DATA)
    with faults.copies_held(service.blockd, 2):
        client.create(f"{volume.route}/snapshots", name="snap")
        service.sql("UPDATE volumes SET thick = FALSE WHERE id = ?", volume.id)
        client.expect(503, "PATCH", volume.route, {"labels": {"a": "b"}})
        service.api.await_log("409 conflict", 4)  # two more rounds
        service.sql("UPDATE volumes SET thick = TRUE WHERE id = ?", volume.id)
    await_available(client, f"{TENANT}/snapshots/snap")


def numbers_in(volume):
    return sorted(int.from_bytes(volume.stored(8, place * MIB), "big") for place in range(16))


def test_a_snapshot_of_a_volume_in_use_is_one_instant_of_it(service):
    volume = service.volume(size=16 * MIB)
    with counting(volume) as advance:
        for round_ in range(8):
            acknowledged = advance()
            numbers = numbers_in(clone(volume, f"copy{round_}"))
            assert numbers == list(range(numbers[0], numbers[0] + 16))
            assert numbers[-1] >= acknowledged


@pytest.mark.parametrize("call", ["openat", "ioctl", "ftruncate", "fsync", "renameat", "fdatasync"])
def test_a_failure_at_each_step_of_a_snapshot_leaves_io_running(service, call):
    volume = service.volume(size=16 * MIB)
    client, failures = volume.client, 0
    with counting(volume) as advance:
        for step in itertools.count(1):
            with faults.injected(service.blockd, call, f"error=EIO:when={step}") as was_injected:
                response = client.request("POST", f"{volume.route}/snapshots", {"name": "snap"})
                advance()
                if not was_injected():
                    break
            failures += response.status != 201
            client.delete(f"{TENANT}/snapshots/snap")
            wait_until(lambda: service.blockd.files() == {volume.id}, "the undo")
            assert client.get(f"{TENANT}/usage")["snapshots"] == 0
    assert failures and response.status == 201
    assert client.get(volume.route)["health"] == "ok"


def test_two_writers_change_whole_and_partial_shared_blocks_at_once(service):
    """Both write the same, which differs from round to round."""
    volume, dice = service.volume(size=4 * MIB), random.Random(1)
    steady = volume.export(mode="migration", name="steady").connect()
    steady.pwrite(b"x" * 4 * MIB, 0)
    snapshot(volume)

    def begin(handle, data):
        cuts = sorted({0, len(data), *(dice.randrange(0, len(data), dice.choice([512, 4096]))
                                       for _ in range(32))})
        flags = dice.choice([0, nbd.CMD_FLAG_FUA])
        return [(handle, handle.aio_pwrite(data[start:end], start, flags=flags))
                for start, end in zip(cuts, cuts[1:])]

    for _ in range(60):
        data = memoryview(bytearray(dice.randbytes(4 * MIB)))
        export = volume.export(mode="migration", name="visitor")
        handles = [steady, export.connect()]
        writes = [each for handle in handles for each in begin(handle, data)]
        while busy := [handle for handle in handles if handle.aio_in_flight()]:
            for handle in busy:
                handle.poll(0)
        assert all(handle.aio_command_completed(cookie) for handle, cookie in writes)
        export.detach()
        steady.flush()
        assert steady.pread(4 * MIB, 0) == data
