"""Disk pools in files, beside each other and beside a directory."""

import os
import random
import shutil
import subprocess

import pytest

from api import contract
from api.cloud import TENANT, VOLUMES
from api.monitoring import Scrape
from harness import faults
from harness.backups import adopt, back_up, restore
from harness.contents import await_available, clone, counting, opened, read, snapshot, write
from harness.daemons import Blockd, wait_until
from harness.disk_format import damage_leaves, set_version
from harness.disk_pools import new_disk_pool
from harness.export import errno_of
from harness.runbooks import follow
from harness.service import MIB, Service

pytestmark = pytest.mark.own_pools

DATA = random.Random(1).randbytes(4 * MIB)
FAR = 32 * MIB
FROM_SNAPSHOT = {"snapshot": "snap"}
DIRECTIONS = [("files", "default"), ("default", "files"), ("default", "fast")]


@pytest.fixture
def service(folder):
    """It has the disk pools `default` and `fast`, and the directory `files`."""
    with (new_disk_pool(folder / "default.image") as default,
          new_disk_pool(folder / "fast.image", "file", 128 * MIB) as fast,
          Service(folder, default, (), [
              "--nbd", f"unix:{folder}/nbd.sock", "--pool", f"files={folder}/files",
              "--pool", f"fast={fast}"], observer=contract.check) as service):
        service.fast = fast
        yield service


def filled_volume(service, name="disk", size=len(DATA), **fields):
    volume = service.volume(name, size, **fields)
    write(volume, DATA)
    return volume


def findings(service):
    return {(each["kind"], each["id"])
            for each in service.operator.expect(200, "POST", "/v1/checks")["findings"]}


def await_pool(service, health):
    return wait_until(
        lambda: (pool := service.operator.get("/v1/pools/fast"))["health"] == health and pool,
        f"the pool to be {health}")


def move(service, route, pool):
    service.operator.expect(202, "POST", f"{route}/move", {"pool": pool})
    assert await_available(service.operator, route)["pool"] == pool
    service.await_reconciler()


def refusal_to_start(folder, pool):
    node = Blockd(folder / "second", pool=pool)
    result = subprocess.run(node.command, capture_output=True, text=True)
    assert result.returncode == 1
    return result.stderr


def test_the_api_and_the_metrics_describe_a_disk_pool(service):
    pool = service.operator.get("/v1/pools/fast")
    assert (pool["type"], pool["reflinks"], pool["health"]) == ("disk", True, "ok")
    assert 112 * MIB < pool["free_bytes"] <= pool["total_bytes"] < 128 * MIB
    volume = filled_volume(service, pool="fast")
    free = Scrape(service.operator).value("berth_pool_free_bytes", pool="fast")
    assert len(DATA) <= pool["free_bytes"] - free < len(DATA) + MIB
    volume.client.delete(volume.route)
    wait_until(lambda: service.operator.get("/v1/pools/fast")["free_bytes"] >= free + len(DATA),
               "the space")


def test_a_pool_is_never_formatted_by_the_node(folder):
    with new_disk_pool(folder / "pool") as pool:
        pool.path.write_bytes(b"")
        os.truncate(pool.path, 64 * MIB)
        assert "berthctl pool format" in refusal_to_start(folder, pool)
        assert pool.path.read_bytes() == bytes(64 * MIB)
        pool.path.unlink()
        assert "berthctl pool format" in refusal_to_start(folder, pool)
        assert not pool.path.exists()


@pytest.mark.parametrize("source, target", DIRECTIONS)
@pytest.mark.parametrize("thick", [False, pytest.param(True, marks=pytest.mark.long_tail)])
def test_a_clone_and_a_rollback_reach_across_pools(service, source, target, thick):
    volume = service.volume(size=16 * MIB, pool=source, thick=thick)
    write(volume, DATA, MIB + 512)
    original = (bytes(MIB + 512) + DATA).ljust(16 * MIB, b"\0")
    snapshot(volume)
    twin = clone(volume, "twin", pool=target)
    larger = clone(volume, "larger", 20 * MIB, source=FROM_SNAPSHOT, pool=target, thick=thick)
    write(volume, b"n" * 8 * MIB)
    move(service, volume.route, target)
    assert read(volume) == b"n" * 8 * MIB + bytes(8 * MIB)

    volume.client.expect(200, "POST", f"{volume.route}/rollback", FROM_SNAPSHOT)
    assert await_available(volume.client, volume.route)["last_failure"] is None
    service.restart()
    assert (read(volume), read(twin), read(larger)) == (
        original, original, original + bytes(4 * MIB))
    assert findings(service) == set()


def test_a_clone_of_a_volume_in_use_is_one_instant_of_it(service):
    volume = service.volume(size=16 * MIB)
    with counting(volume) as advance:
        for round_, pool in enumerate(["default", "fast", "files"] * 2):
            acknowledged = advance()
            data = read(clone(volume, f"copy{round_}", pool=pool))
            numbers = sorted(int.from_bytes(data[place * MIB:][:8], "big") for place in range(16))
            assert numbers == list(range(numbers[0], numbers[0] + 16))
            assert numbers[-1] >= acknowledged


def test_a_copy_to_another_pool_keeps_its_instant_through_a_crash(service):
    volume = filled_volume(service)
    with faults.copies_held(service.blockd, 2):
        copy = service.volume("copy", None, source={"volume": "disk"}, pool="files")
        write(volume, bytes(len(DATA)))
        service.blockd.process.kill()
    service.blockd.kill()
    service.blockd.start()
    await_available(copy.client, copy.route)
    assert read(copy) == DATA and service.blockd.files() == {volume.id}


@pytest.mark.long_tail
def test_a_huge_sparse_volume_is_copied_through_a_restart(service):
    size = 256 << 40
    volume = service.volume(size=size)
    write(volume, DATA, size - len(DATA))
    copy = service.volume("copy", None, source={"volume": "disk"}, pool="fast")
    service.blockd.restart()
    await_available(copy.client, copy.route)
    with opened(copy) as handle:
        assert handle.pread(len(DATA), size - len(DATA)) == DATA


@pytest.mark.long_tail
def test_a_copy_that_does_not_fit_is_undone(service):
    for thick in (False, True):
        volume = service.volume(f"large{thick:d}", 100 * MIB, thick=thick)
        write(volume, DATA * 25)
        volume.client.request(
            "POST", VOLUMES, {"name": "copy", "source": {"volume": volume.name}, "pool": "fast"})
        wait_until(lambda: "copy" not in [each["name"] for each in volume.client.items(VOLUMES)],
                   "the undo")
        assert volume.client.items(f"{TENANT}/audit")[-1]["code"] == "no_space"
        wait_until(lambda: service.operator.get("/v1/pools/fast")["free_bytes"] > 112 * MIB,
                   "the space")
    assert findings(service) == set()


def test_thick_copies_within_a_pool_do_not_count_as_copies(service):
    volume = filled_volume(service, thick=True)
    for number in range(16):
        service.volume(f"busy{number}", MIB)
    service.sql("UPDATE volumes SET percent = 0 WHERE name LIKE 'busy%'")
    client, twin = volume.client, {"name": "twin", "source": FROM_SNAPSHOT, "thick": True}
    assert client.create(f"{volume.route}/snapshots", name="snap")["state"] == "available"
    assert client.request("POST", VOLUMES, twin | {"pool": "fast"}).body["code"] == "limit_reached"
    assert client.create(VOLUMES, **twin)["state"] == "available"
    assert client.expect(200, "POST", f"{volume.route}/rollback", FROM_SNAPSHOT)[
        "state"] == "available"


@pytest.mark.invariant(10)
def test_replacing_a_disk_pool(service):
    doomed, safe = filled_volume(service, "doomed", pool="fast"), filled_volume(service, "safe")
    service.blockd.stop()
    service.fast.path.write_bytes(b"")
    os.truncate(service.fast.path, 128 * MIB)
    service.blockd.start()
    assert "is the right disk there?" in await_pool(service, "missing")["trouble"]
    service.blockd.stop()

    def after(words):
        if "format" in words:
            service.blockd.start()
            assert "none of the pool's volumes" in await_pool(service, "missing")["trouble"]

    assert {"lost_volumes": 1, "lost_snapshots": 0} in follow(
        service, "Replace a disk pool", after, DEVICE=service.fast.path)
    await_pool(service, "ok")
    assert doomed.client.get(doomed.route)["state"] == "lost" and read(safe) == DATA
    fresh = service.volume("fresh", MIB, pool="fast")
    service.restart()
    assert read(fresh) == bytes(MIB)


@pytest.mark.long_tail
def test_disk_pools_in_each_others_place_are_missing(service):
    def swap():
        service.blockd.stop()
        for old, new in [("default", "old"), ("fast", "default"), ("old", "fast")]:
            (service.folder / f"{old}.image").rename(service.folder / f"{new}.image")
        service.blockd.start()

    volumes = [filled_volume(service, pool, pool=pool) for pool in ("default", "fast")]
    swap()
    assert [each.client.get(each.route)["health"] for each in volumes] == ["pool_missing"] * 2
    swap()
    assert [read(each) for each in volumes] == [DATA] * 2


@pytest.mark.invariant(10)
@pytest.mark.parametrize("damage", ["cut", "removed"])
def test_a_file_that_is_cut_short_or_removed_fails_its_pool(service, damage):
    doomed, safe = filled_volume(service, "doomed", pool="fast"), filled_volume(service, "safe")
    handle = doomed.export().connect()
    if damage == "cut":
        os.truncate(service.fast.path, 4 * MIB)
    else:
        service.fast.path.unlink()
    await_pool(service, "failed")
    assert errno_of(handle.pwrite, DATA[:4096], 0) == errno_of(handle.pread, 4096, MIB) == "EIO"
    assert read(safe) == DATA
    service.blockd.restart()
    await_pool(service, "missing")
    assert read(safe) == DATA


@pytest.mark.invariant(10)
def test_extending_a_file_does_not_hide_that_it_was_cut_short(service):
    filled_volume(service, pool="fast")
    size = service.fast.path.stat().st_size
    service.blockd.stop()
    os.truncate(service.fast.path, 4 * MIB)
    os.truncate(service.fast.path, 2 * size)
    service.blockd.start()
    assert "extended again" in await_pool(service, "missing")["trouble"]


@pytest.mark.invariant(10)
def test_a_write_does_not_hide_that_the_file_was_cut_short(service):
    volume = filled_volume(service, pool="fast")
    handle = volume.export().connect()
    os.truncate(service.fast.path, 4 * MIB)
    errno_of(handle.pwrite, DATA[-4096:], len(DATA) - 4096)
    assert errno_of(handle.pread, MIB, 0) == "EIO"


def test_check_finds_what_the_catalog_does_not_know(service):
    orphan, kept = filled_volume(service, "orphan"), filled_volume(service, "kept")
    service.sql("DELETE FROM volumes WHERE id = ?", orphan.id)
    assert ("orphan", orphan.id) in findings(service)
    service.operator.delete(f"/v1/orphans/{orphan.id}")
    assert service.blockd.files() == {kept.id}


def test_a_newer_format_is_refused_and_left_as_it_is(service):
    volume = filled_volume(service, pool="fast")
    service.blockd.stop()
    set_version(service.fast, 2)
    before = service.fast.path.read_bytes()
    service.blockd.start()
    assert "newer" in await_pool(service, "missing")["trouble"]
    service.blockd.stop()
    assert service.fast.path.read_bytes() == before
    set_version(service.fast, 1)
    service.blockd.start()
    assert read(volume) == DATA


def volume_with_far_data(service):
    """No other volume has data at FAR."""
    volume = filled_volume(service, size=FAR + len(DATA), pool="fast")
    write(volume, DATA, FAR)
    return volume


def test_a_page_is_mended_from_its_other_copy(service):
    volume = volume_with_far_data(service)
    for count in (1, 2):
        service.blockd.stop()
        damage_leaves(service.fast, FAR, copies=[0])
        service.blockd.start()
        assert read(volume)[FAR:] == DATA
        service.await_log("pool fast: ", count)
    service.blockd.stop()
    service.fast.check()


@pytest.mark.invariant(10)
def test_damaged_metadata_fails_only_its_volume_and_never_reads_as_zeros(service):
    volume, safe = volume_with_far_data(service), filled_volume(service, "safe", pool="fast")
    client, export = volume.client, volume.export()
    service.blockd.stop()
    damage_leaves(service.fast, FAR)
    for _ in range(2):
        service.blockd.start()
        wait_until(lambda: client.get(volume.route)["health"] == "damaged", "the damage to show")
        assert errno_of(export.connect().pread, 4096, FAR) == "EIO"
        assert read(safe) == DATA and client.get(safe.route)["health"] == "ok"
        service.blockd.stop()
    service.blockd.start()
    export.detach()
    for request in [
        ("PATCH", volume.route, {"size_bytes": 2 * FAR}),
        ("POST", VOLUMES, {"name": "clone", "source": {"volume": "disk"}}),
        ("POST", VOLUMES, {"name": "far", "source": {"volume": "disk"}, "pool": "files"}),
        ("POST", f"{volume.route}/snapshots", {"name": "snap"}),
        ("POST", f"{volume.route}/attachments", {"protocol": "nbd"}),
        ("POST", f"{volume.route}/move", {"pool": "default"}),
    ]:
        client.refused(409, "volume_damaged", *request)
    await_available(client, volume.route)
    service.await_reconciler()
    assert Scrape(service.operator).value("berth_damaged_volumes") == 1
    assert findings(service) == {("damaged_data", volume.id)}
    client.delete(volume.route)
    assert findings(service) == set() and read(safe) == DATA


@pytest.mark.invariant(10)
def test_a_restored_node_keeps_a_damaged_volume_and_a_rollback_mends_it(service):
    volume = filled_volume(service, size=FAR + len(DATA), pool="fast")
    snapshot(volume)
    write(volume, DATA, FAR)
    client, backup = volume.client, back_up(service)
    service.blockd.stop()
    damage_leaves(service.fast, FAR)
    shutil.rmtree(service.blockd.state_dir)
    assert restore(service.blockd, backup).returncode == 0
    service.blockd.start()
    adopt(service)
    wait_until(lambda: client.get(volume.route)["health"] == "damaged", "the damage to show")
    client.expect(200, "POST", f"{volume.route}/rollback", FROM_SNAPSHOT)
    assert await_available(client, volume.route)["health"] == "ok"
    assert read(volume) == DATA + bytes(FAR)


def test_a_pool_whose_only_volume_is_damaged_is_still_the_right_pool(service):
    volume = volume_with_far_data(service)
    service.blockd.stop()
    damage_leaves(service.fast, FAR)
    service.blockd.start()
    await_pool(service, "ok")
    volume.client.delete(volume.route)
