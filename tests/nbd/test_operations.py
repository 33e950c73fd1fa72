"""Growth, deleted volumes, suspension and billing, as NBD clients feel them."""

import nbd
import pytest

from api import contract
from api.cloud import TENANT, VOLUMES
from harness.contents import opened, read, snapshot, write
from harness.daemons import wait_until
from harness.export import errno_of
from harness.service import MIB

pytestmark = pytest.mark.any_catalog

DELETED = f"{TENANT}/deleted-volumes"


@pytest.fixture
def service(start):
    return start(observer=contract.check)


@pytest.mark.any_pool
def test_a_volume_grows_under_its_client_and_the_new_space_is_zeros(service):
    volume = service.volume(size=MIB)
    export = volume.export()
    handle = export.connect()
    handle.pwrite(b"a" * MIB, 0)
    assert errno_of(handle.pread, 512, MIB) == "EINVAL"
    for _ in range(2):
        volume.client.expect(200, "PATCH", volume.route, {"size_bytes": 3 * MIB})
    assert handle.pread(3 * MIB, 0) == b"a" * MIB + bytes(2 * MIB)
    assert volume.client.get(export.route)["size_bytes"] == export.connect().get_size() == 3 * MIB
    assert volume.client.get(f"{TENANT}/usage")["capacity_bytes"] == 3 * MIB


@pytest.mark.any_pool
def test_a_deleted_volume_can_be_restored_until_it_is_purged(service):
    volume = service.volume(size=MIB)
    client, restore = volume.client, f"{DELETED}/{volume.id}/restore"
    write(volume, b"a" * MIB)
    service.operator.expect(200, "PATCH", TENANT, {"keep_deleted_seconds": 3600})
    for _ in range(2):
        client.delete(f"{VOLUMES}/{volume.id}")
    assert client.items(VOLUMES) == [] and client.get(f"{TENANT}/usage")["volumes"] == 1
    assert [(each["id"], each["name"]) for each in client.items(DELETED)] == [(volume.id, "disk")]

    successor = service.volume(size=MIB)
    client.refused(409, "name_taken", "POST", restore)
    client.delete(f"{successor.route}?purge=true")
    for _ in range(2):
        client.expect(200, "POST", restore)
    client.refused(409, "in_use", "DELETE", f"{DELETED}/{volume.id}")
    assert read(volume) == b"a" * MIB and service.blockd.files() == {volume.id}

    service.operator.expect(200, "PATCH", TENANT, {"keep_deleted_seconds": 1})
    client.delete(volume.route)
    wait_until(lambda: client.get(f"{TENANT}/usage")["volumes"] == 0, "the purge")
    client.refused(404, "not_found", "POST", restore)
    assert not service.blockd.files()


def test_a_suspended_tenant_keeps_its_io_and_a_deleted_one_loses_everything(service):
    volume, other = service.volume(size=MIB), service.volume(tenant="other")
    client, operator = volume.client, service.operator
    snapshot(volume)
    handle = volume.export().connect()
    assert "Suspend" in operator.refused(409, "in_use", "DELETE", f"{TENANT}?force=true")

    operator.expect(200, "PATCH", TENANT, {"suspended": True})
    client.refused(403, "tenant_suspended", "DELETE", f"{TENANT}/snapshots/snap")
    handle.pwrite(b"a" * 512, 0)
    assert [each["name"] for each in operator.items("/v1/tenants?state=suspended")] == ["acme"]

    assert operator.expect(202, "DELETE", f"{TENANT}?force=true")["state"] == "deleting"
    client.refused(401, "unauthenticated", "GET", TENANT)
    operator.refused(
        409, "operation_in_progress", "POST", VOLUMES, {"name": "x", "size_bytes": MIB})
    wait_until(lambda: operator.request("GET", TENANT).status == 404, "the tenant to go")
    assert errno_of(handle.pread, 512, 0)
    assert service.blockd.files() == {other.id}
    [bill] = [each for each in operator.items("/v1/metering") if each["deleted_at"]]
    assert (bill["tenant"], bill["write_bytes"]) == ("acme", 512)
    assert bill["snapshot_byte_hours"] > 0


def test_counts_of_io_outlast_detaches_restarts_and_crashes(service):
    volume = service.volume()

    def counts():
        bill = volume.client.get(f"{TENANT}/metering")
        return [bill[f"{lane}_{unit}"] for lane in ("read", "write")
                for unit in ("operations", "bytes")]

    with opened(volume) as handle:
        handle.pwrite(bytes(4096), 0)
        handle.pread(512, 0)
    service.restart()
    volume.export().connect().pwrite(bytes(512), 0)
    assert counts() == [1, 512, 2, 4608]
    service.blockd.kill()
    service.blockd.start()
    assert counts() == [1, 512, 2, 4608]


def test_byte_hours_follow_the_sizes_over_time(service):
    volume = service.volume(size=100 * MIB)

    def pass_hours(hours):
        service.sql("UPDATE metering SET accrued_at_us = accrued_at_us - ?", hours * 3600e6)

    pass_hours(1000)
    snapshot(volume)
    volume.client.expect(200, "PATCH", volume.route, {"size_bytes": 300 * MIB})
    pass_hours(2000)
    volume.client.delete(volume.route)
    pass_hours(4000)
    service.restart()
    bill = volume.client.get(f"{TENANT}/metering")
    assert bill["volume_byte_hours"] == pytest.approx(700_000 * MIB, rel=1e-4)
    assert bill["snapshot_byte_hours"] == pytest.approx(600_000 * MIB, rel=1e-4)


@pytest.mark.parametrize("block_bytes", [512, 4096])
@pytest.mark.any_pool
def test_a_volume_and_its_copies_have_the_blocks_that_were_asked_for(service, block_bytes):
    volume = service.volume(block_bytes=block_bytes)
    client, volumes = volume.client, "/v1/tenants/acme/volumes"
    snapshot = client.create(f"{volume.route}/snapshots", name="s")
    clone = service.volume("clone", source={"snapshot": "s"})
    assert snapshot["block_bytes"] == block_bytes
    for each in (volume, clone):
        assert client.get(each.route)["block_bytes"] == block_bytes
        assert each.export().connect().get_block_size(nbd.SIZE_MINIMUM) == block_bytes

    other = 512 + 4096 - block_bytes
    for fields, code in [({"name": "disk", "block_bytes": other}, "name_taken"),
                         ({"source": {"snapshot": "s"}, "block_bytes": other}, "not_supported"),
                         ({"block_bytes": 1024}, "invalid_request"),
                         ({"block_bytes": "512"}, "invalid_request")]:
        body = client.request("POST", volumes, {"name": "x", "size_bytes": 64 << 20} | fields).body
        assert body["code"] == code and "block_bytes" in body["detail"]
