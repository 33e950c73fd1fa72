"""A pool that is missing or dead, and the runbooks of docs/recovery.md."""

import fcntl
import os
import shutil
import signal

import pytest

from api import contract
from api.cloud import TENANT, VOLUMES
from api.monitoring import Scrape
from harness.backups import adopt, back_up, restore, restore_catalog
from harness.contents import read, snapshot, write
from harness.daemons import wait_until
from harness.export import errno_of
from harness.runbooks import follow
from harness.service import MIB

pytestmark = pytest.mark.any_catalog

DATA = os.urandom(MIB)
DELETED = f"{TENANT}/deleted-volumes"


@pytest.fixture
def service(start, folder):
    """It has the volume `safe` in the pool default, and `doomed` in the pool fast."""
    service = start(arguments=["--pool", f"fast={folder}/fast"], observer=contract.check)
    service.disk = folder / "fast"
    service.safe = service.volume("safe", MIB)
    service.doomed = service.volume("doomed", MIB, pool="fast")
    for volume in (service.safe, service.doomed):
        write(volume, DATA)
    return service


def take_disk_out(service, how="blank"):
    service.blockd.stop()
    if how == "left out":
        del service.blockd.command[-2:]
    else:
        service.disk.rename(service.disk.with_name("old"))
        service.disk.mkdir()


def put_disk_back(service):
    service.disk.with_name("old").replace(service.disk)
    wait_until(lambda: pools(service)["fast"] == "ok", "the pool to return")


def pools(service):
    return {pool["name"]: pool["health"] for pool in service.operator.items("/v1/pools")}


def assert_lost(service, *routes):
    for route in routes:
        shown = service.operator.get(route)
        assert (shown["state"], shown["health"]) == ("lost", "lost")
    assert Scrape(service.operator).value("berth_lost_volumes") == len(routes)


@pytest.mark.invariant(10)
def test_a_missing_pool_costs_only_its_own_volumes_and_is_picked_up_again(service):
    client, doomed = service.safe.client, service.doomed
    export = doomed.export()
    take_disk_out(service)
    service.blockd.start()

    assert pools(service) == {"default": "ok", "fast": "missing"}
    assert "is its filesystem mounted?" in service.operator.get("/v1/pools/fast")["trouble"]
    assert Scrape(service.operator).value("berth_pool_healthy", pool="fast") == 0
    assert client.get(doomed.route)["health"] == "pool_missing"
    handle = export.connect()
    assert errno_of(handle.pread, 512, 0) == "EIO"
    for request in [("POST", VOLUMES, {"name": "new", "size_bytes": MIB, "pool": "fast"}),
                    ("POST", f"{doomed.route}/attachments", {"protocol": "nbd", "mode": "ro"}),
                    ("POST", f"{doomed.route}/snapshots", {"name": "snap"}),
                    ("PATCH", doomed.route, {"size_bytes": 2 * MIB})]:
        client.refused(503, "pool_missing", *request)
    [finding] = service.operator.expect(200, "POST", "/v1/checks")["findings"]
    assert (finding["kind"], finding["pool"]) == ("pool_down", "fast")

    assert read(service.safe) == DATA
    client.delete(snapshot(service.safe))
    assert not list(service.disk.iterdir())

    put_disk_back(service)
    wait_until(lambda: not errno_of(handle.pread, 512, 0), "the same connection to work")
    assert handle.pread(MIB, 0) == DATA and client.get(doomed.route)["health"] == "ok"


@pytest.mark.invariant(10)
@pytest.mark.parametrize("how", ["blank", "left out"])
def test_replacing_a_disk(service, how):
    client, doomed = service.safe.client, service.doomed
    taken = snapshot(doomed)
    export = doomed.export()
    service.operator.expect(200, "PATCH", TENANT, {"keep_deleted_seconds": 3600})
    client.delete(service.volume("kept", MIB, pool="fast").route)
    going = service.volume("going", MIB, pool="fast")
    service.operator.refused(409, "in_use", "POST", "/v1/pools/fast/abandon", {"force": True})
    take_disk_out(service, how)
    service.blockd.start()
    client.refused(503, "pool_missing", "DELETE", f"{going.route}?purge=true")
    assert "2 volumes and 1 snapshots" in service.operator.refused(
        409, "in_use", "POST", "/v1/pools/fast/abandon")

    assert {"lost_volumes": 2, "lost_snapshots": 1} in follow(service, "Replace a disk")
    assert pools(service) == {"default": "ok"} | ({"fast": "ok"} if how == "blank" else {})
    service.operator.expect(200, "POST", "/v1/pools/fast/abandon", {"force": True})
    assert_lost(service, doomed.route, taken)
    assert client.items(DELETED) == []
    assert client.get(f"{TENANT}/usage")["capacity_bytes"] == MIB
    assert service.sql("SELECT volume_bytes, snapshot_bytes FROM metering") == [(MIB, 0)]
    for request in [("POST", VOLUMES, {"name": "doomed", "size_bytes": MIB, "pool": "fast"}),
                    ("POST", VOLUMES, {"name": "clone", "source": {"snapshot": "snap"}}),
                    ("POST", f"{doomed.route}/attachments", {"protocol": "nbd", "mode": "ro"})]:
        client.refused(409, "volume_lost", *request)
    wait_until(lambda: len(service.sql("SELECT id FROM volumes")) == 3, "the deleted ones to go")
    assert "lose" in [event["action"] for event in client.items(f"{TENANT}/audit?id={doomed.id}")]

    service.restart()
    assert errno_of(export.connect().pread, 512, 0) == "EIO"
    export.detach()
    for route in (doomed.route, taken):
        client.delete(route)
    assert_lost(service)
    fresh = service.volume("doomed", MIB, pool="fast" if how == "blank" else "default")
    assert read(fresh) == bytes(MIB) and read(service.safe) == DATA
    assert service.operator.expect(200, "POST", "/v1/checks")["findings"] == []


def test_a_loss_survives_the_restore_of_an_earlier_catalog(service):
    file = back_up(service)
    take_disk_out(service)
    service.blockd.start()
    service.operator.expect(200, "POST", "/v1/pools/fast/abandon", {"force": True})
    restore_catalog(service, file)
    adopt(service)
    assert_lost(service, service.doomed.route)
    assert service.operator.get(f"{TENANT}/usage")["volumes"] == 1


@pytest.mark.parametrize("loses_records", [False, True])
def test_a_restore_goes_on_without_a_missing_pool_and_keeps_its_volumes(service, loses_records):
    file = back_up(service)
    take_disk_out(service)
    if loses_records:
        shutil.rmtree(service.blockd.state_dir)
        assert restore(service.blockd, file).returncode == 0
    service.blockd.start()
    restore_catalog(service, file)
    assert adopt(service)["removed"] == 0
    service.await_reconciler()
    service.blockd.restart()
    assert service.operator.get(service.doomed.route)["health"] == "pool_missing"
    assert read(service.safe) == DATA
    put_disk_back(service)
    assert read(service.doomed) == DATA


def test_a_volume_that_grew_after_the_backup_is_not_served_without_its_end(service):
    client, doomed, file = service.doomed.client, service.doomed, back_up(service)
    client.expect(200, "PATCH", doomed.route, {"size_bytes": 4 * MIB})
    write(doomed, DATA, 3 * MIB)
    take_disk_out(service)
    shutil.rmtree(service.blockd.state_dir)
    assert restore(service.blockd, file).returncode == 0
    service.blockd.start()
    restore_catalog(service, file)
    adopt(service)
    service.await_reconciler()
    put_disk_back(service)

    attachments = f"{doomed.route}/attachments"
    client.refused(409, "volume_damaged", "POST", attachments, {"protocol": "nbd"})
    [finding] = service.operator.expect(200, "POST", "/v1/checks")["findings"]
    assert (finding["kind"], finding["id"]) == ("long_data", doomed.id)
    client.refused(409, "volume_damaged", "PATCH", doomed.route, {"size_bytes": 2 * MIB})
    client.expect(200, "PATCH", doomed.route, {"size_bytes": 4 * MIB})
    assert read(doomed) == DATA + bytes(2 * MIB) + DATA


@pytest.mark.own_pools
def test_disks_that_are_mounted_in_each_others_place_are_missing(service):
    def swap():
        for old, new in [("pool", "old"), ("fast", "pool"), ("old", "fast")]:
            (service.folder / old).rename(service.folder / new)

    service.blockd.stop()
    swap()
    service.blockd.start()
    assert pools(service) == {"default": "missing", "fast": "missing"}
    service.blockd.stop()
    swap()
    service.blockd.start()
    assert read(service.safe) == read(service.doomed) == DATA


def test_a_pool_that_hangs_while_it_opens_a_volume_is_stalled(service):
    export = service.doomed.export()
    service.blockd.stop()
    with (service.disk / service.doomed.id).open("rb") as file:
        previous = signal.signal(signal.SIGIO, signal.SIG_IGN)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        service.blockd.start()
        assert pools(service) == {"default": "ok", "fast": "stalled"}
        assert service.operator.get(service.doomed.route)["health"] == "stalled"
        service.safe.client.delete(service.safe.route)
    signal.signal(signal.SIGIO, previous)
    wait_until(lambda: service.operator.get(service.doomed.route)["health"] == "ok", "the volume")
    assert export.connect().pread(MIB, 0) == DATA


@pytest.mark.invariant(10)
@pytest.mark.own_pools
def test_rebuilding_a_server(service):
    operator, doomed = service.operator, service.doomed
    taken = snapshot(doomed)
    export = doomed.export()
    [old] = operator.items("/v1/nodes")
    operator.refused(409, "in_use", "DELETE", f"/v1/nodes/{old['id']}?force=true")
    file = back_up(service)
    service.blockd.stop()
    operator.refused(503, "node_unavailable", "DELETE", f"/v1/nodes/{old['id']}?force=true")
    for directory in (service.blockd.state_dir, service.blockd.pool, service.disk):
        shutil.rmtree(directory)
    service.blockd.start()
    restore_catalog(service, file)

    follow(service, "Rebuild a server", OLD_NODE=old["id"])
    assert_lost(service, service.safe.route, doomed.route, taken)
    assert Scrape(operator).value("berth_node_up") == 1
    operator.delete(export.route)
    for route in (service.safe.route, doomed.route, taken):
        operator.delete(route)
    assert service.sql("SELECT id FROM volumes") == []
    service.tenants["acme"] = operator
    assert read(service.volume("safe", MIB)) == bytes(MIB)
