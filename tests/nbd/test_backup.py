"""Backing up, restoring and adopting, with clients that go on working or stay fenced."""

import contextlib
import itertools
import os
import shutil
import signal
import sqlite3
import subprocess

import pytest

from api import contract
from api.cloud import SESSIONS, TENANT, VOLUMES
from harness import faults
from harness.backups import adopt, back_up, restore, restore_catalog
from harness.catalog import SqliteCatalog
from harness.contents import clone, read, snapshot, write
from harness.daemons import program, wait_until
from harness.export import errno_of
from harness.service import MIB

pytestmark = pytest.mark.any_catalog


@pytest.fixture
def service(start):
    return start(observer=contract.check)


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
        "adopted": True, "added": 2, "removed": 1, "resent": 0, "revoked_tokens": 0,
        "pending_nodes": 0}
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
    operator, monitor = (
        client.with_token(service.operator.create("/v1/tokens", role=role)["token"])
        for role in ("operator", "monitor"))
    restore_catalog(service, back_up(service))
    client.refused(503, "catalog_mismatch", "GET", TENANT)
    operator.refused(503, "catalog_mismatch", "POST", "/v1/adoptions", {"keep_tokens": True})
    assert b"berth_catalog_mismatch 1" in monitor.get("/metrics")
    assert service.operator.expect(200, "POST", "/v1/adoptions")["revoked_tokens"] == 3
    client.refused(401, "unauthenticated", "GET", TENANT)


def test_a_restored_catalog_purges_nothing_before_it_has_adopted(service):
    volume = service.volume()
    service.operator.expect(200, "PATCH", TENANT, {"keep_deleted_seconds": 3600})
    volume.client.delete(volume.route)
    file = back_up(service)
    volume.client.expect(200, "POST", f"{TENANT}/deleted-volumes/{volume.id}/restore")
    with contextlib.closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE volumes SET purge_at = 1, purge_run_us = 0")
        db.execute(f"UPDATE audit SET position = '0', run_us = {-1 << 60} WHERE rowid = 1")

    restore_catalog(service, file)
    wait_until(lambda: not service.sql("SELECT 1 FROM audit WHERE position = '0'"), "housekeeping")
    assert len(service.operator.items(f"{TENANT}/deleted-volumes")) == 1
    adopt(service)
    assert volume.client.get(volume.route)["state"] == "available"
    assert service.blockd.files() == {volume.id}


@pytest.mark.parametrize("catalog_is_lost", [False, True])
@pytest.mark.any_pool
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
        assert keys[0][1].hex().encode() not in service.api.catalog.stored_bytes()
    service.operator.refused(503, "catalog_mismatch", "GET", "/readyz")

    assert adopt(service)["resent"] == 4
    assert service.operator.items("/v1/nodes") == nodes and volume.client.items(SESSIONS) == []
    assert errno_of(export.connect)
    assert read(copy) == b"b" * MIB + bytes(MIB)
    assert read(clone(volume, "again", source={"snapshot": "snap"})) == b"a" * MIB
    assert volume.client.get(f"{TENANT}/metering")["write_bytes"] == 2 * MIB


def lose_node_database(service, file):
    if service.blockd.process:
        service.blockd.stop()
    shutil.rmtree(service.blockd.state_dir)
    assert restore(service.blockd, file).returncode == 0


def test_a_node_without_its_database_does_not_start_beside_volumes(service):
    service.volume()
    service.blockd.stop()
    state_dir = service.blockd.state_dir
    kept = state_dir.rename(service.folder / "kept")
    for _ in range(2):
        result = subprocess.run(service.blockd.command, capture_output=True, text=True)
        assert result.returncode == 1 and "--restore" in result.stderr
    shutil.rmtree(state_dir)
    kept.rename(state_dir)
    service.blockd.start()


@pytest.mark.own_pools
def test_volumes_that_a_restored_node_lacks_are_forgotten_only_on_request(service):
    volume, lost = service.volume(size=MIB), service.volume("lost")
    write(volume, b"a" * MIB)
    lose_node_database(service, back_up(service))
    lost.file.write_bytes(b"")
    elsewhere = volume.file.rename(service.folder / "elsewhere")
    service.blockd.start()
    for count in (2, 1):
        assert f"'default' lacks the data of {count} " in service.operator.refused(
            409, "data_missing", "POST", "/v1/adoptions")
        assert len(service.operator.items(VOLUMES)) == 2
        shutil.copy(elsewhere, volume.file)
    assert adopt(service, drop_missing=True)["removed"] == 1
    assert read(volume) == b"a" * MIB


@pytest.mark.own_pools
def test_a_volume_is_never_made_afresh_where_its_file_is_missing(service):
    volume = service.volume(size=MIB)
    volume.file.unlink()
    volume.client.refused(409, "volume_damaged", "PATCH", volume.route, {"size_bytes": 2 * MIB})
    assert not volume.file.exists()


@pytest.mark.own_pools
def test_settings_come_back_from_a_node_that_stood_in(service):
    service.volume()
    service.operator.create("/v1/qos-policies", name="slow", qos={"iops": {"limit": 100}})
    file = back_up(service)
    service.blockd.stop()
    shutil.rmtree(service.blockd.state_dir)
    pool = service.blockd.pool.rename(service.folder / "unmounted")
    service.blockd.start()
    service.volume("interim")
    lose_node_database(service, file)
    shutil.rmtree(service.blockd.pool)
    pool.rename(service.blockd.pool)
    service.blockd.start()
    assert adopt(service)["resent"] == 3


def test_a_pool_that_has_been_retired_since_does_not_stop_an_adoption(start, folder):
    service = start(arguments=["--pool", f"old={folder}/old"])
    volume = service.volume(pool="old")
    file = back_up(service)
    volume.client.delete(volume.route)
    place = service.blockd.command.index(f"old={folder}/old")
    del service.blockd.command[place - 1:place + 1]
    service.blockd.restart()
    restore_catalog(service, file)
    assert adopt(service)["removed"] == 1


def die_before_the_answer(service, *rollback):
    with faults.injected(service.blockd, "ftruncate", "signal=KILL:error=EIO"):
        service.operator.refused(503, "node_unavailable", *rollback)
        service.blockd.kill()


def die_during_the_copy(service, *rollback):
    with faults.copies_held(service.blockd, 0):
        assert service.operator.expect(200, *rollback)["state"] == "rolling_back"
        service.blockd.process.kill()
    service.blockd.kill()


@pytest.mark.parametrize("die", [die_before_the_answer, die_during_the_copy])
@pytest.mark.own_pools
def test_a_rollback_that_an_adoption_drops_shows_as_failed(service, die):
    # A thick volume is copied on any filesystem.
    volume = service.volume(size=MIB, thick=True)
    write(volume, b"d" * 4096)
    snapshot(volume)
    file = back_up(service)
    die(service, "POST", f"{volume.route}/rollback", {"snapshot": "snap"})
    lose_node_database(service, file)
    service.blockd.start()
    adopt(service)
    assert volume.client.get(volume.route)["last_failure"] == "node_failed"


@pytest.mark.own_pools
def test_a_tenant_that_is_being_deleted_stays_so(service):
    service.volume()
    service.operator.expect(200, "PATCH", TENANT, {"suspended": True})
    file = back_up(service)
    with faults.injected(service.blockd, "unlinkat", "error=EIO") as was_injected:
        service.operator.expect(202, "DELETE", f"{TENANT}?force=true")
        wait_until(was_injected, "the deletion of its volume")
        restore_catalog(service, file)
    adopt(service)
    wait_until(lambda: not service.operator.items("/v1/tenants"), "the tenant to go")


def test_the_old_catalog_is_kept_whole_wherever_a_restore_is_cut_off(start, folder):
    service = start(catalog=SqliteCatalog(folder / "api"))
    file = back_up(service)
    service.volume()
    service.api.kill()
    for call in ("link", "rename", "unlink"):
        for step in itertools.count(1):
            state = shutil.copytree(service.api.state_dir, folder / f"{call}{step}")
            result = subprocess.run(
                ["strace", "-o", "/dev/null", "-e", f"inject=/^{call}:signal=KILL:when={step}",
                 program("berth-api"), "--state-dir", state, "--restore", file],
                capture_output=True, env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"})
            whole = [path for path in state.glob("catalog.db.old*") if "-" not in path.name]
            with contextlib.closing(sqlite3.connect((whole or [state / "catalog.db"])[0])) as db:
                assert db.execute("SELECT name FROM volumes").fetchall() == [("disk",)]
            if result.returncode != -signal.SIGKILL:
                break
        assert step > 1 and result.returncode == 0
    service.api.start()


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
                        "blockd/node.db": "backup create"}.items():
        result = restore(service.api, folder / name)
        assert result.returncode == 1 and cause in result.stderr
    service.api.start()
    service.operator.get("/readyz")
    assert len(service.operator.items(VOLUMES)) == 1
