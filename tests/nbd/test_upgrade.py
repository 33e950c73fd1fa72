"""What version 1 of the formats has stored opens whole, with its data and its credentials.
release-1/ holds a service of that version and its backup; the README there describes them."""

import contextlib
import datetime
import json
import os
import pathlib
import shutil
import sqlite3
import time

import nbd
import pytest

from api import contract
from api.cloud import TENANT, VOLUMES
from api.fake_node import NVME_LISTENER, Relay
from harness.backups import adopt, restore
from harness.contents import await_available
from harness.daemons import Api, free_port, wait_until
from harness.export import errno_of, extents
from harness.faults import WallClock
from harness.rest import Client
from harness.service import MIB, Service

pytestmark = [pytest.mark.any_catalog, pytest.mark.own_pools]

RELEASE = pathlib.Path(__file__).with_name("release-1")
FACTS = json.loads((RELEASE / "facts.json").read_text())
NODE_ID = FACTS["lists"]["/v1/pools"][0]["node_id"]
BETA = "/v1/tenants/beta"
KIB = 1 << 10


def contents(size, *writes):
    data = bytearray(size)
    for offset, length, byte in writes:
        data[offset:offset + length] = byte * length
    return bytes(data)


# What the clients of that release wrote.
BASE = (64 * KIB, 64 * KIB, b"b"), (2 * MIB - 4 * KIB, 4 * KIB, b"e")
DATA = {
    f"{TENANT}/volumes/disk": b"a" * MIB,
    f"{TENANT}/volumes/kept": contents(MIB, (0, 64 * KIB, b"k")),
    f"{TENANT}/snapshots/snap": b"s" * MIB,
    f"{BETA}/volumes/sparse": contents(2 * MIB, *BASE, (MIB, 4 * KIB, b"m")),
    f"{BETA}/volumes/clone": contents(2 * MIB, *BASE, (96 * KIB, 64 * KIB, b"c")),
    f"{BETA}/volumes/thick": contents(2 * MIB, (4 * KIB, 8 * KIB, b"t"), (MIB, 4 * KIB, b"g")),
    f"{BETA}/volumes/late": contents(MIB, (0, 4 * KIB, b"l")),
    f"{BETA}/snapshots/base": contents(2 * MIB, *BASE),
}


def load_sqlite(path, dump):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript("BEGIN;" + (RELEASE / dump).read_text() + "COMMIT;")
    return path


def write_file(path, mode, text="", size=None, preallocated=False, runs=()):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(int(mode, 8))
    with path.open("r+b") as file:
        if size:
            file.truncate(size)
        if preallocated:
            os.posix_fallocate(file.fileno(), 0, size)
        for offset, length, character in runs:
            os.pwrite(file.fileno(), character.encode() * length, offset)


class RdmaRelay(Relay):
    """Claims the listeners that the release's credentials name, in heartbeats too."""

    def serve(self, method, path, text):
        answer = super().serve(method, path, text)
        return answer | {"rdma": self.rdma, "nvme": [NVME_LISTENER]} if "nvme" in answer else answer


class OldService(Service):
    """Has the release's files. Its daemons' clocks show the time at which those were written, so
    nothing in them expires as the years pass."""

    def __init__(self, folder, claims_rdma=False):
        self.nbd_port, self.first_health = free_port(), "ok"
        super().__init__(folder, folder / "pool", (), ["--nbd", f"127.0.0.1:{self.nbd_port}"],
                         observer=contract.check)
        if claims_rdma:
            self.relay = RdmaRelay(folder, self.blockd)
            self.api = Api(folder, self.relay.socket, catalog=self.api.catalog)

        for name, file in json.loads((RELEASE / "files.json").read_text()).items():
            write_file(folder / name, **file)
        self.api.catalog.load((RELEASE / "catalog.sql").read_text())
        load_sqlite(self.blockd.state_dir / "node.db", "node.sql")
        self.clocks = [WallClock(self.api), WallClock(self.blockd)]
        self.set_clocks(days_later=0)

    def set_clocks(self, days_later):
        written_at = datetime.datetime.fromisoformat(FACTS["metering"]["at"]).timestamp()
        for clock in self.clocks:
            clock.shift(int(written_at - time.time()) + 1 + days_later * 86400)

    def restore(self, *daemons):
        """Each of them loses its database, and gets the release's backup."""
        self.first_health = "catalog_mismatch"
        backup = load_sqlite(self.folder / "backup", "backup.sql")
        for daemon in daemons:
            if daemon is self.api:
                daemon.catalog.erase()
                (daemon.state_dir / "cluster.pem").unlink()
                result = restore(daemon, backup, *daemon.catalog.arguments)
            else:
                shutil.rmtree(daemon.state_dir)
                result = restore(daemon, backup)
            assert result.returncode == 0, result.stderr

    def _await_ready(self):
        """The retired node makes it a cluster, whose API shows a node as it was last seen."""
        def is_seen():
            node = self.operator.get(f"/v1/nodes/{NODE_ID}")
            return (node["health"], node["nbd"][0]["port"]) == (self.first_health, self.nbd_port)

        self.operator = self.api.operator(self.observer)
        wait_until(is_seen, "the node's first heartbeat")

    def client(self, token):
        return self.operator.with_token(FACTS["tokens"][token])

    def connect(self, export, uses_tls=False):
        """With what the release issued."""
        issued, handle = FACTS["exports"][export], nbd.NBD()
        if uses_tls:
            keys = self.folder / "keys.psk"
            keys.write_text("{username}:{key}\n".format(**issued))
            handle.set_tls(nbd.TLS_REQUIRE)
            handle.set_tls_username(issued["username"])
            handle.set_tls_psk_file(str(keys))
        handle.add_meta_context(nbd.CONTEXT_BASE_ALLOCATION)
        handle.set_export_name(issued["name"])
        handle.connect_tcp("127.0.0.1", str(self.nbd_port))
        return handle

    def open(self, route):
        """Through a new attachment. A snapshot is read through a clone."""
        tenant, is_snapshot, name = route.partition("/snapshots/")
        if is_snapshot:
            self.operator.create(f"{tenant}/volumes", name=f"of-{name}", source={"snapshot": name})
            route = f"{tenant}/volumes/of-{name}"
            await_available(self.operator, route)
        body = self.operator.create(f"{route}/attachments", protocol="nbd", mode="ro", name="new")
        handle = nbd.NBD()
        handle.connect_uri(body["nbd"]["uri"])
        return handle


def as_in(old, new):
    """`new`, without the fields that later releases have added to `old`."""
    if isinstance(old, dict) and isinstance(new, dict) and old:
        return {key: as_in(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_in, old, new))
    return new


def check_lists(service):
    for route, expected in FACTS["lists"].items():
        found = [item for item in service.operator.items(route) if item.get("name") != "gone"]
        for item in found:
            item.get("attachments", []).sort(key=lambda attachment: attachment["id"])
        assert as_in(expected, found) == expected, route


def check_data(service, expected):
    [kept] = service.operator.items(f"{TENANT}/deleted-volumes")
    service.operator.expect(200, "POST", f"{TENANT}/deleted-volumes/{kept['id']}/restore")
    for route, data in expected.items():
        handle = service.open(route)
        is_intact = handle.pread(handle.get_size(), 0) == data
        assert is_intact, route


def check_exports(service):
    for uses_tls in (False, True):
        for export, route in [("disk", f"{VOLUMES}/disk"), ("late", f"{BETA}/volumes/late")]:
            handle = service.connect(export, uses_tls)
            assert handle.pread(8 * KIB, 0) == DATA[route][:8 * KIB]
            assert handle.is_read_only() == (export == "late")
        for export in ("detached", "detached_after_backup"):
            assert errno_of(service.connect, export, uses_tls)


def findings(service):
    report = service.operator.expect(200, "POST", "/v1/checks")
    return [(finding["kind"], finding["id"]) for finding in report["findings"]]


def test_the_grants_of_mapped_hosts_grow_by_their_rings(folder):
    """Otherwise a tenant that has filled its quota could not reconnect them."""
    service = OldService(folder)
    with contextlib.closing(sqlite3.connect(service.blockd.state_dir / "node.db")) as db, db:
        db.executemany(
            "UPDATE sessions SET queue_depth = ?, max_io_bytes = 131072, queue_pairs = ?,"
            " memory_regions = ?, pinned_bytes = ? WHERE id = ?",
            [(128, 130, 4, 2 * 16912 * KIB, "ses_75e69b9bb106e6e4e34c0853"),
             (16, 2, 4, 2612 * KIB, "ses_e0a6f1f1ccd36697817769cf")])
    with service:
        of_rnbd, of_nvme = (service.operator.get(f"{tenant}/usage")["granted"]["pinned_bytes"]
                            for tenant in (TENANT, BETA))
    assert of_rnbd == 2 * (16912 + (65 + 6) * 48) * KIB
    assert of_nvme == (2612 + 2 * 6 * 48) * KIB


def test_version_1_is_upgraded_whole(folder):
    service = OldService(folder)
    # Its first start has a clock that is a year ahead.
    service.set_clocks(days_later=365)
    with service:
        operator = service.operator
        assert service.connect("disk").pread(MIB, 0) == b"a" * MIB
        disk = operator.get(f"{VOLUMES}/disk")
        assert (disk["health"], disk["labels"], disk["qos_policy"], disk["block_bytes"]) == (
            "ok", {"app": "shop"}, "slow", 512)
        assert findings(service) == []
        check_lists(service)

        # That version called them available, and billed them.
        for route in (f"{VOLUMES}/gone", f"{TENANT}/snapshots/gone"):
            assert operator.get(route)["state"] == "lost"
            wait_until(lambda: operator.get(route)["last_failure"], "housekeeping")
        assert operator.get(f"{TENANT}/usage")["capacity_bytes"] == 3 * MIB

        readings = [operator.get(f"{TENANT}/metering") for _ in range(2)]
        assert readings[0]["write_bytes"] == FACTS["metering"]["write_bytes"]
        assert 0 < readings[0]["volume_byte_hours"] < readings[1]["volume_byte_hours"] < MIB
        assert len(operator.items("/v1/audit")) > FACTS["events"]
        assert len(operator.items(f"{TENANT}/tokens")) == 2
        [kept] = operator.items(f"{TENANT}/deleted-volumes")
        assert service.sql("SELECT purge_run_us FROM volumes WHERE id = ?", kept["id"]) == [
            (7 * 86400 * 10**6,)]
        operator.expect(200, "POST", f"{TENANT}/deleted-volumes/{kept['id']}/restore")


def test_every_volume_and_snapshot_has_its_data(folder):
    with OldService(folder) as service:
        check_data(service, DATA)
        assert extents(service.connect("late"), MIB) == [(4 * KIB, False), (MIB - 4 * KIB, True)]


def test_tokens_keep_their_rights(folder):
    service = OldService(folder)
    operator_token = service.api.token_file.read_text()
    with service:
        assert service.api.token_file.read_text() == operator_token
        service.operator.create("/v1/tenants", name="new")

        admin, reader, host = map(service.client, ("admin", "reader", "host"))
        admin.create(VOLUMES, name="new", size_bytes=MIB)
        admin.refused(403, "forbidden", "POST", "/v1/tenants", {"name": "other"})
        assert reader.get(f"{VOLUMES}/new")["size_bytes"] == MIB
        reader.refused(403, "forbidden", "DELETE", f"{VOLUMES}/new")
        for client in (admin, reader):
            client.refused(404, "not_found", "GET", f"{BETA}/volumes/sparse")

        assert sorted(each["protocol"] for each in host.items("/v1/hosts/h1/attachments")) == [
            "nvme-rdma", "rnbd"]
        host.refused(404, "not_found", "GET", "/v1/hosts/h2/attachments")
        host.refused(403, "forbidden", "GET", f"{BETA}/volumes")
        for token in ("revoked", "revoked_after_backup"):
            service.client(token).refused(401, "unauthenticated", "GET", TENANT)

        # The reader's token was issued for 3,650 days.
        service.set_clocks(days_later=3651)
        reader.expect(401, "GET", TENANT)
        admin.get(TENANT)


def test_exports_open_with_their_names_and_keys_unless_they_were_detached(folder):
    with OldService(folder) as service:
        check_exports(service)
        service.connect("disk", uses_tls=True).pwrite(b"w" * 512, 0)
        assert service.connect("disk").pread(1024, 0) == b"w" * 512 + b"a" * 512


@pytest.mark.parametrize("is_adopted", [False, True], ids=["upgraded", "adopted"])
def test_rnbd_and_nvme_credentials_are_those_that_the_release_issued(folder, is_adopted):
    service = OldService(folder, claims_rdma=True)
    if is_adopted:
        service.restore(service.api)
    with service.relay, service:
        assert adopt(service)["adopted"] == is_adopted
        for issued in FACTS["credentials"].values():
            assert as_in(issued["shown"], service.operator.get(issued["route"])) == issued["shown"]
        for issued in (FACTS["credentials"]["rnbd"], FACTS["credentials"]["nvme"]):
            rotated = service.client("host").expect(
                200, "POST", f"{BETA}/sessions/{issued['session_id']}/credentials", {"replaces": 2})
            assert as_in(issued["next"], rotated) == issued["next"]


def test_the_backup_restores_the_catalog_which_adopts_the_later_changes(folder):
    service = OldService(folder)
    cluster_key = (service.api.state_dir / "cluster.pem").read_text()
    service.restore(service.api)
    assert (service.api.state_dir / "cluster.pem").read_text() == cluster_key
    with service:
        service.operator.refused(503, "catalog_mismatch", "GET", "/readyz")
        assert adopt(service) == {"adopted": True, "added": 2, "removed": 2, "resent": 0,
                                  "revoked_tokens": 0, "pending_nodes": 0}
        check_lists(service)
        assert findings(service) == []
        assert service.operator.get(f"{VOLUMES}/gone")["state"] == "lost"
        assert service.client("admin").get(f"{TENANT}/usage")["capacity_bytes"] == 3 * MIB
        service.client("revoked").refused(401, "unauthenticated", "GET", TENANT)
        check_exports(service)
        check_data(service, DATA)


@pytest.mark.parametrize("catalog_is_lost", [False, True])
def test_the_backup_restores_the_node(folder, catalog_is_lost):
    service = OldService(folder)
    service.restore(service.blockd, *[service.api] * catalog_is_lost)
    [late] = [each for each in FACTS["lists"][f"{BETA}/volumes"] if each["name"] == "late"]
    with service:
        operator = service.operator
        if catalog_is_lost:
            # The backup has the volume `purged`, and lacks `late`.
            operator.refused(409, "data_missing", "POST", "/v1/adoptions")
        assert adopt(service, drop_missing=catalog_is_lost)["adopted"]
        service.await_reconciler()
        assert findings(service) == [("orphan", late["id"])] * catalog_is_lost
        assert operator.get(f"{TENANT}/metering")["write_bytes"] == FACTS["metering"]["write_bytes"]

        # All attachments have ended, but the node has the key from which their secrets came.
        assert operator.items(f"{TENANT}/sessions") == operator.items(f"{BETA}/sessions") == []
        assert errno_of(service.connect, "disk")
        issued = FACTS["exports"]["disk"]
        derived = Client(service.blockd.address).get(f"/v1/attachments/{issued['username']}/export")
        assert (derived["name"], derived["tls_key"]) == (issued["name"], issued["key"])
        check_data(service, {route: data for route, data in DATA.items()
                             if not (catalog_is_lost and route.endswith("/late"))})
