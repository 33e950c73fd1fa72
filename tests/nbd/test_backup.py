"""Backing up, restoring and adopting, with clients that go on working or stay fenced."""

import contextlib
import shutil
import sqlite3
import subprocess

import pytest

from api import contract
from api.cloud import SESSIONS, TENANT, VOLUMES
from harness.contents import clone, read, snapshot, write
from harness.daemons import program, wait_until
from harness.export import errno_of
from harness.service import MIB


@pytest.fixture
def service(start):
    return start(observer=contract.check)


def back_up(service):
    file = service.folder / "backup"
    file.write_bytes(service.operator.expect(200, "POST", "/v1/backups"))
    return file


def restore(daemon, file):
    return subprocess.run(
        [program(daemon.name), "--state-dir", daemon.state_dir, "--restore", file],
        capture_output=True, text=True)


def restore_catalog(service, file):
    service.api.stop()
    assert restore(service.api, file).returncode == 0
    service.api.start()


def adopt(service, keep_tokens=True):
    return service.operator.expect(200, "POST", "/v1/adoptions", {"keep_tokens": keep_tokens})


def everything(service):
    operator = service.operator
    state = {route: operator.items(f"/v1/{route}") for route in ("tenants", "qos-policies")}
    for tenant in state["tenants"]:
        route = f"/v1/tenants/{tenant['name']}"
        for part in ("volumes", "snapshots", "deleted-volumes", "sessions"):
            state[route, part] = operator.items(f"{route}/{part}")
        usage = operator.get(f"{route}/usage")
        state[route] = [usage[key] for key in ("capacity_bytes", "volumes", "snapshots")]
    [pool] = operator.items("/v1/pools")
    return state, pool | {"free_bytes": None}


def test_a_new_volume_and_a_fence_both_survive_a_restore(service):
    fenced = service.volume("old").export()
    stale = fenced.connect()
    stale.pwrite(b"a" * 512, 0)
    file = back_up(service)
    new = service.volume("new").export()
    live = new.connect()
    live.pwrite(b"b" * 512, 0)
    fenced.detach()

    restore_catalog(service, file)
    for request in [("GET", "/readyz"), ("DELETE", fenced.volume.route), ("GET", fenced.route)]:
        assert "adopt" in service.operator.refused(503, "catalog_mismatch", *request)
    assert adopt(service) == {
        "adopted": True, "added": 2, "removed": 1, "resent": 0, "revoked_tokens": 0}
    assert not adopt(service)["adopted"]

    assert live.pread(512, 0) == b"b" * 512
    assert new.volume.client.get(new.route)["nbd"] == new.details
    assert errno_of(stale.pwrite, b"x" * 512, 0) and errno_of(fenced.connect)
    assert new.volume.client.get(fenced.volume.route)["attachments"] == []
    assert fenced.volume.export().connect().pread(512, 0) == b"a" * 512
    new.detach()
    assert errno_of(live.pread, 512, 0)


def test_all_that_the_node_knows_is_adopted_and_the_same_backup_works_twice(service):
    operator = service.operator
    gone, grown, reused, revived = (service.volume(name, MIB) for name in "abcd")
    operator.expect(200, "PATCH", TENANT, {"keep_deleted_seconds": 3600})
    operator.delete(revived.route)
    file = back_up(service)

    operator.delete(f"{gone.route}?purge=true")
    operator.expect(200, "POST", f"{TENANT}/deleted-volumes/{revived.id}/restore")
    operator.expect(200, "PATCH", "/v1/pools/default",
                    {"capacity": {"iops": 1000}, "overcommit_ratio": 3})
    operator.create("/v1/qos-policies", name="gold", qos={"iops": {"reservation": 250}})
    operator.expect(200, "PATCH", grown.route, {
        "size_bytes": 2 * MIB, "name": "a", "labels": {"k": "é\"'"}, "qos_policy": "gold"})
    operator.delete(reused.route)
    snapshot(service.volume("c", MIB, thick=True))
    clone(reused, "copy", source={"snapshot": "snap"})
    service.volume("disk", tenant="late").export(host="h2")
    operator.expect(200, "PATCH", "/v1/tenants/late", {"suspended": True, "quota": {"volumes": 3}})
    expected = everything(service)

    for _ in range(2):
        restore_catalog(service, file)
        adopt(service)
        assert everything(service) == expected
    assert [host["name"] for host in operator.items("/v1/tenants/late/hosts")] == ["h2"]
    write(revived, b"w" * 512)


def test_tokens_are_revoked_unless_they_are_kept(service):
    client = service.tenant("acme")
    restore_catalog(service, back_up(service))
    assert service.operator.expect(200, "POST", "/v1/adoptions")["revoked_tokens"] == 1
    client.refused(401, "unauthenticated", "GET", TENANT)


def test_a_restored_catalog_purges_nothing_before_it_has_adopted(service):
    volume = service.volume()
    service.operator.expect(200, "PATCH", TENANT, {"keep_deleted_seconds": 3600})
    volume.client.delete(volume.route)
    file = back_up(service)
    volume.client.expect(200, "POST", f"{TENANT}/deleted-volumes/{volume.id}/restore")
    with contextlib.closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE volumes SET purge_at = 1")
        db.execute("UPDATE audit SET position = '0' WHERE number = 1 AND tenant_id = ''")

    restore_catalog(service, file)
    with contextlib.closing(service.catalog()) as db:
        wait_until(lambda: not db.execute("SELECT 1 FROM audit WHERE position = '0'").fetchall(),
                   "the housekeeping")
    assert len(volume.client.items(f"{TENANT}/deleted-volumes")) == 1
    adopt(service)
    assert volume.client.get(volume.route)["state"] == "available" and volume.file.exists()


@pytest.mark.parametrize("catalog_is_lost", [False, True])
def test_a_node_that_has_lost_its_database_gets_its_keys_and_volumes_back(service, catalog_is_lost):
    volume = service.volume(size=MIB)
    write(volume, b"a" * MIB)
    snapshot(volume)
    copy = clone(volume, "copy", source={"snapshot": "snap"})
    write(copy, b"b" * MIB)
    export = volume.export()
    file, nodes = back_up(service), service.operator.items("/v1/nodes")
    volume.client.expect(200, "PATCH", copy.route, {"size_bytes": 2 * MIB})

    service.blockd.stop()
    assert "newer than any backup" in restore(service.blockd, file).stderr
    with contextlib.closing(sqlite3.connect(service.blockd.state_dir / "node.db")) as db:
        keys = db.execute("SELECT * FROM keys").fetchall()
    shutil.rmtree(service.blockd.state_dir)
    assert restore(service.blockd, file).returncode == 0
    with contextlib.closing(sqlite3.connect(service.blockd.state_dir / "node.db")) as db:
        assert db.execute("SELECT * FROM keys").fetchall() == keys
    service.blockd.start()
    if catalog_is_lost:
        restore_catalog(service, file)
        assert keys[0][1].hex().encode() not in (service.api.state_dir / "catalog.db").read_bytes()
    service.operator.refused(503, "catalog_mismatch", "GET", "/readyz")

    assert adopt(service)["resent"] == 4
    assert service.operator.items("/v1/nodes") == nodes and volume.client.items(SESSIONS) == []
    assert errno_of(export.connect)
    assert read(copy) == b"b" * MIB + bytes(MIB)
    assert read(clone(volume, "again", source={"snapshot": "snap"})) == b"a" * MIB
    assert volume.client.get(f"{TENANT}/metering")["write_bytes"] == 2 * MIB


def test_what_is_no_whole_backup_is_refused_and_nothing_is_lost(service, folder):
    service.volume()
    file = back_up(service)
    assert "another berth-api" in restore(service.api, file).stderr
    service.api.stop()
    (folder / "cut").write_bytes(file.read_bytes()[:-8192])
    (folder / "text").write_text("hello\n" * 100)
    for name, change in [("format", "UPDATE backup SET format = 2"),
                         ("version", "PRAGMA user_version = 99")]:
        with contextlib.closing(sqlite3.connect(shutil.copy(file, folder / name))) as db, db:
            db.execute(change)

    for name, cause in {"cut": "malformed", "text": "not a database", "format": "newer Berth",
                        "version": "newer Berth", "missing": "No such file",
                        "api/catalog.db": "backup create"}.items():
        result = restore(service.api, folder / name)
        assert result.returncode == 1 and cause in result.stderr
    service.api.start()
    service.operator.get("/readyz")
    assert len(service.operator.items(VOLUMES)) == 1
