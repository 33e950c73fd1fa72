"""A file that is gone or cut short never looks healthy, and never turns into zeros."""

import os
import shutil

import pytest

from api import contract
from api.cloud import TENANT, VOLUMES
from api.monitoring import Scrape
from harness.backups import adopt, back_up, restore
from harness.contents import await_available, read, snapshot, write
from harness.daemons import wait_until
from harness.export import errno_of
from harness.service import MIB

pytestmark = [pytest.mark.any_catalog, pytest.mark.own_pools]

DATA = os.urandom(4 * MIB)
DAMAGES = {"cut": lambda file: os.truncate(file, MIB), "removed": lambda file: file.unlink()}


@pytest.fixture
def service(start, folder):
    return start(arguments=["--pool", f"other={folder}/other"], observer=contract.check)


@pytest.fixture
def volume(service):
    volume = service.volume(size=len(DATA))
    write(volume, DATA)
    return volume


def await_health(client, route, health):
    wait_until(lambda: client.get(route)["health"] == health, f"the health {health}")


def findings(service):
    return [each["kind"] for each in service.operator.expect(200, "POST", "/v1/checks")["findings"]]


@pytest.mark.invariant(10)
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_volume_is_not_grown_copied_or_served(service, volume, damage):
    client, idle = volume.client, volume.export(mode="ro")
    DAMAGES[damage](volume.file)
    client.refused(409, "volume_damaged", "POST", f"{volume.route}/attachments",
                   {"protocol": "nbd"})
    idle.detach()
    for request in [
        ("PATCH", volume.route, {"size_bytes": 8 * MIB}),
        ("POST", VOLUMES, {"name": "clone", "source": {"volume": "disk"}}),
        ("POST", f"{volume.route}/snapshots", {"name": "snap"}),
        ("POST", f"{volume.route}/attachments", {"protocol": "nbd"}),
        ("POST", f"{volume.route}/move", {"pool": "other"}),
    ]:
        client.refused(409, "volume_damaged", *request)
    shown = await_available(client, volume.route)
    assert (shown["health"], shown["size_bytes"]) == ("damaged", len(DATA))
    assert Scrape(service.operator).value("berth_damaged_volumes") == 1
    assert findings(service) == [{"cut": "short_data", "removed": "missing_data"}[damage]]

    volume.file.write_bytes(DATA)
    await_health(client, volume.route, "ok")
    assert read(volume) == DATA and findings(service) == []


def test_damage_is_found_without_a_request_and_a_rollback_mends_it(service, volume):
    client = volume.client
    good, bad = snapshot(volume, "good"), snapshot(volume, "bad")
    for file in (volume.file, volume.file.with_name(client.get(bad)["id"])):
        os.truncate(file, MIB)
    await_health(client, volume.route, "damaged")
    await_health(client, bad, "damaged")
    assert client.get(good)["health"] == "ok"

    client.refused(409, "volume_damaged", "POST", f"{volume.route}/rollback", {"snapshot": "bad"})
    await_available(client, volume.route)
    client.expect(200, "POST", f"{volume.route}/rollback", {"snapshot": "good"})
    assert await_available(client, volume.route)["health"] == "ok" and read(volume) == DATA


@pytest.mark.parametrize("damage, action", [
    ("cut", lambda handle: handle.pwrite(DATA[-4096:], len(DATA) - 4096)),
    ("cut", lambda handle: handle.block_status(MIB, 2 * MIB, lambda *_: 0)),
    ("cut", lambda handle: handle.pread(4096, 2 * MIB)),
    ("removed", lambda handle: handle.pwrite(DATA[-4096:], len(DATA) - 4096)),
], ids=["write", "map", "read", "write-removed"])
def test_damage_under_a_client_fails_the_volume(service, volume, damage, action):
    export = volume.export()
    handle = export.connect()
    DAMAGES[damage](volume.file)
    assert errno_of(action, handle) == "EIO"
    assert errno_of(handle.pread, 4096, 0) == "EIO"
    assert damage == "removed" or volume.file.stat().st_size == MIB

    service.blockd.kill()
    volume.file.write_bytes(DATA)
    service.blockd.start()
    await_health(volume.client, volume.route, "failed")


def lose_and_restore_node_database(service, file):
    service.blockd.stop()
    shutil.rmtree(service.blockd.state_dir)
    assert restore(service.blockd, file).returncode == 0
    service.blockd.start()
    adopt(service)
    service.await_reconciler()


def test_a_failure_outlasts_the_nodes_database(service, volume):
    file, handle = back_up(service), volume.export().connect()
    os.truncate(volume.file, MIB)
    assert errno_of(handle.pread, 4096, 2 * MIB) == "EIO"
    volume.file.write_bytes(DATA)
    await_health(volume.client, volume.route, "failed")
    lose_and_restore_node_database(service, file)
    assert volume.client.get(volume.route)["health"] == "failed"
    service.operator.delete(f"{volume.route}/failure")
    assert read(volume) == DATA


def test_a_restored_node_takes_a_short_file_for_damaged_not_for_small(service, volume):
    os.truncate(volume.file, MIB)
    lose_and_restore_node_database(service, back_up(service))
    await_health(volume.client, volume.route, "damaged")
    assert volume.client.get(f"{TENANT}/usage")["capacity_bytes"] == len(DATA)
    assert volume.file.stat().st_size == MIB
