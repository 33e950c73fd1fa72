"""A node with a pool in Ceph."""

import contextlib
import json
import sqlite3
import subprocess

import pytest

from api.cloud import VOLUMES
from harness.contents import await_available, clone, opened, read, snapshot, write
from harness.daemons import Blockd, program, wait_until
from harness.load import VerifiedLoad
from harness.service import MIB
from harness.threads import in_background


def test_no_program_needs_ceph_to_start():
    for name in ("berth-blockd", "berth-api", "berthctl", "berth-agent"):
        needed = subprocess.check_output(["ldd", program(name)], text=True)
        assert "librbd" not in needed and "librados" not in needed


@pytest.mark.parametrize("change, status, words", [
    (lambda place: place.replace("rbd:", "rbd:no"), 1, "cannot open Ceph's pool nopool"),
    (lambda place: place.replace("=berth", "=nobody"), 1, "connect to Ceph as client.nobody"),
    (lambda place: place + ".gone", 1, "ceph.conf.gone: No such file"),
    (lambda place: place + ",cache=writeback", 2, "comes ,user=NAME or ,conf=FILE, not 'cache'")])
def test_a_wrong_setting_ends_the_start(folder, ceph_pool, change, status, words):
    ceph_pool.place = change(ceph_pool.place)
    result = subprocess.run(Blockd(folder, pool=ceph_pool).command, capture_output=True, text=True)
    assert result.returncode == status and words in result.stderr, result.stderr


def test_the_pool_reports_its_space_and_refuses_what_ceph_lacks(service):
    operator = service.operator
    wait_until(lambda: 6 << 30 < operator.get("/v1/pools/default")["free_bytes"] <= 8 << 30,
               "space")
    volume = service.volume()
    for fields in ({"thick": True}, {"source": {"volume": volume.name}, "pool": "local"}):
        operator.refused(400, "not_supported", "POST", VOLUMES,
                         {"name": "x", "size_bytes": 64 * MIB, **fields})


def test_an_attached_image_is_locked_for_good_and_only_then(service, ceph_pool, folder):
    volume = service.volume(size=MIB)
    intruder = ["rbd", "-c", ceph_pool.ceph.conf, "--pool", ceph_pool.name, "bench", volume.id,
                "--io-type=write", "--io-total=4K"]
    with VerifiedLoad(export := volume.export()):
        assert len(ceph_pool.lockers(volume)) == 1
        assert "Read-only" in subprocess.run(intruder, capture_output=True, text=True).stderr
    export.detach()
    assert ceph_pool.lockers(volume) == []


def test_a_killed_node_blocklists_its_old_self_and_a_stopped_one_need_not(service, ceph_pool):
    export = (volume := service.volume()).export()
    for end, is_blocklisted in [(service.blockd.stop, False), (service.blockd.kill, True)]:
        address = ceph_pool.await_locker(volume)
        end()
        service.blockd.start()
        export.connect().pwrite(bytes(4096), 0)
        assert (address in ceph_pool.ceph.blocklisted()) == is_blocklisted


def test_a_node_that_is_blocklisted_but_still_the_owner_goes_on(service, ceph_pool):
    busy, idle = service.volume("busy"), service.volume("idle").export()
    with VerifiedLoad(busy.export()):
        address = ceph_pool.await_locker(busy)
        ceph_pool.ceph.run("ceph", "osd", "blocklist", "add", address)
        service.await_log("has connected anew")
    idle.connect().pwrite(bytes(4096), 0)
    snapshot(busy)


def test_while_ceph_is_down_its_io_waits_and_other_pools_serve(service, ceph_pool):
    export, operator = service.volume().export(), service.operator
    with ceph_pool.ceph.stalled():
        service.blockd.kill()
        service.blockd.start()
        writing = in_background(export.connect().pwrite, b"w" * 4096, 0)
        assert operator.get("/v1/pools/default")["health"] == "failed"
        assert read(service.volume("near", MIB, pool="local")) == bytes(MIB)
        operator.refused(503, "node_unavailable", "POST", VOLUMES, {"name": "x", "size_bytes": MIB})
        assert not writing.done()
    writing.result()
    service.await_reconciler()
    assert ceph_pool.images() == {export.volume.id}


@pytest.mark.long_tail
def test_a_long_line_of_clones_is_flattened_and_leaves_nothing_behind(service, ceph_pool):
    line = [service.volume(size=8 * MIB)]
    for i in range(10):
        write(line[-1], bytes([i + 1]) * 4096, i * 4096)
        line.append(clone(line[-1], f"clone{i}"))
    has_parent = ["parent" in json.loads(ceph_pool.rbd("info", volume.id, "--format=json"))
                  for volume in line]
    assert has_parent == [False, *[True] * 8, False, True]
    with opened(line[4]):
        for volume in line[:4] + line[5:-1]:
            volume.client.delete(volume.route)
    assert read(line[-1])[:40960:4096] == bytes(range(1, 11))
    for volume in (line[-1], line[4]):
        volume.client.delete(volume.route)
    ceph_pool.await_objects(0)


@pytest.mark.long_tail
def test_one_tenant_cannot_take_all_flattenings(start_service, ceph_pool, folder):
    pool = ceph_pool.with_settings(folder / "client")
    service, source, target = start_service(pool), pool.ceph.new_pool(), pool.ceph.new_pool()
    pool.configure(rbd_default_data_pool=source.name)
    ends = [service.volume(size=MIB, tenant=tenant) for tenant in ("acme", "neighbour")]
    for volume in ends:
        write(volume, b"x" * 4096)
    pool.configure(rbd_default_data_pool=target.name)
    for number in range(8):
        ends = [clone(volume, f"clone{number}") for volume in ends]

    def flatten(volume, name):
        return volume.client.request("POST", f"/v1/tenants/{volume.tenant}/volumes",
                                     {"name": name, "source": {"volume": volume.name}}).status

    with source.stalled():
        assert [flatten(ends[0], name) for name in "abcde"] == [201] * 4 + [503]
        assert flatten(ends[1], "a") == 201
    await_available(ends[0].client, "/v1/tenants/acme/volumes/d")
    assert read(clone(ends[0], "e"))[:4096] == b"x" * 4096


def test_a_volume_moves_into_ceph_and_out_again(service, ceph_pool, folder):
    volume = service.volume(size=2048 * MIB, pool="local")
    write(volume, b"d" * MIB, 1500 * MIB)
    for pool in ("default", "local"):
        volume.client.expect(202, "POST", f"{volume.route}/move", {"pool": pool})
        assert await_available(volume.client, volume.route)["pool"] == pool
        service.await_reconciler()
        with opened(volume) as handle:
            assert handle.pread(2 * MIB, 1499 * MIB) == bytes(MIB) + b"d" * MIB
        ceph_pool.await_objects(5 if pool == "default" else 0)
        assert (folder / "local" / volume.id).exists() == (pool == "local")


def test_a_newer_record_of_ownership_is_refused(service, ceph_pool):
    volume = service.volume()
    ceph_pool.ceph.run("rados", "--pool", ceph_pool.name, "setxattr", f"berth_owner.{volume.id}",
                       "owner", "2 future")
    volume.client.refused(503, "node_failed", "DELETE", volume.route)
    assert "needs a newer Berth" in service.blockd.log() and ceph_pool.images() == {volume.id}


def test_a_clone_keeps_the_image_that_an_earlier_try_has_made(service, ceph_pool):
    write(source := service.volume(size=MIB), b"then" * 1024)
    twin = clone(source, "twin")
    write(source, b"now!" * 1024)
    service.blockd.stop()
    with contextlib.closing(sqlite3.connect(service.blockd.state_dir / "node.db")) as db, db:
        db.execute("DELETE FROM volumes WHERE id = ?", [twin.id])
    service.blockd.start()
    service.sql(f"UPDATE volumes SET fill_from = source_id WHERE id = '{twin.id}'")
    twin.client.expect(200, "PATCH", twin.route, {"labels": {"sent": "again"}})
    assert read(twin)[:4] == b"then"
