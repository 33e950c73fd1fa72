"""What version 1 of the formats has stored opens whole. release-1/ holds a service of that version:
a volume with a snapshot and an attachment, a deleted one, and a retired node with two more."""

import contextlib
import datetime
import json
import pathlib
import sqlite3
import time

import nbd
import pytest

from api import contract
from api.cloud import TENANT, VOLUMES
from harness.daemons import free_port, wait_until
from harness.faults import WallClock
from harness.service import MIB, Service

pytestmark = pytest.mark.any_catalog

RELEASE = pathlib.Path(__file__).with_name("release-1")
FACTS = json.loads((RELEASE / "facts.json").read_text())


def lay_out(service):
    service.api.state_dir.mkdir()
    service.api.catalog.load((RELEASE / "catalog.sql").read_text())
    service.sql("UPDATE catalog SET pin = NULL")  # or it would need the cluster's key
    service.blockd.state_dir.mkdir()
    with contextlib.closing(sqlite3.connect(service.blockd.state_dir / "node.db")) as db:
        db.executescript((RELEASE / "node.sql").read_text())
    (service.blockd.pool / "berth-pool").write_text("Berth pool, format 1\n")
    for name in FACTS["files"]:
        (service.blockd.pool / name).write_bytes(b"a" * MIB)


def test_version_1_is_upgraded_whole(folder):
    address = f"127.0.0.1:{free_port()}"
    service = Service(folder, folder / "pool", (), ["--nbd", address], observer=contract.check)
    lay_out(service)
    # Its first start has a clock that is a year ahead.
    written_at = datetime.datetime.fromisoformat(FACTS["metering"]["at"]).timestamp()
    WallClock(service.api).shift(int(written_at - time.time()) + 365 * 86400)
    with service:
        operator, handle = service.operator, nbd.NBD()
        handle.connect_uri(f"nbd://{address}/{FACTS['export_name']}")
        assert handle.pread(MIB, 0) == b"a" * MIB
        disk = operator.get(f"{VOLUMES}/disk")
        assert (disk["health"], disk["labels"], disk["qos_policy"], disk["block_bytes"]) == (
            "ok", {"app": "shop"}, "slow", 512)
        assert operator.expect(200, "POST", "/v1/checks")["findings"] == []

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
