"""`berthctl check`, on a service whose pool and databases have been tampered with."""

import json
import shutil
import subprocess
import threading

import pytest

from api import contract
from api.cloud import TENANT
from harness.contents import read, snapshot, write
from harness.export import errno_of
from harness.service import MIB
from harness.threads import in_background

pytestmark = pytest.mark.any_catalog

STRANGER = "vol_" + "1" * 24


@pytest.fixture
def service(start, folder):
    return start(arguments=["--pool", f"other={folder}/other"], observer=contract.check)


def check(service, *options):
    """Returns the exit code, and whether each finding has been repaired."""
    result = subprocess.run(service.berthctl("check", "--json", *options), capture_output=True)
    return result.returncode, {(each["kind"], each["id"]): each["repaired"]
                               for each in json.loads(result.stdout)["findings"]}


@pytest.mark.own_pools
def test_damage_to_the_pools_is_reported_and_no_data_is_deleted_unasked(service, folder):
    gone, short, doubled = (service.volume(name, MIB) for name in ("gone", "short", "doubled"))
    pool = service.blockd.pool
    assert service.operator.expect(200, "POST", "/v1/checks") == {
        "findings": [], "more": False, "skipped_nodes": []}
    gone.file.unlink()
    short.file.write_bytes(b"rest")
    shutil.copy(doubled.file, folder / "other")
    for name in (STRANGER, f"{doubled.id}.part", f"{doubled.id}.mine", "notes"):
        (pool / name).write_text("precious")
    service.sql("UPDATE tenants SET used_volumes = 7")

    lasting = {("missing_data", gone.id): False, ("short_data", short.id): False,
               ("misplaced_data", doubled.id): False, ("orphan", STRANGER): False}
    mendable = [("unfinished_copy", doubled.id),
                ("wrong_usage", service.operator.get(TENANT)["id"])]
    assert check(service) == (4, lasting | dict.fromkeys(mendable, False))
    assert check(service, "--repair") == (4, lasting | dict.fromkeys(mendable, True))
    assert check(service) == (4, lasting)
    assert {path.name for path in pool.iterdir()} == {
        "berth-pool", "notes", STRANGER, short.id, doubled.id, f"{doubled.id}.mine"}
    assert service.operator.get(f"{TENANT}/usage")["volumes"] == 3

    service.operator.refused(409, "in_use", "DELETE", f"/v1/orphans/{doubled.id}")
    service.operator.refused(400, "invalid_request", "DELETE", "/v1/orphans/notes")
    for volume in (gone, short):
        volume.client.delete(volume.route)
    (folder / "other" / doubled.id).unlink()
    assert check(service, "--delete-orphan", STRANGER) == (0, {})
    assert "agree" in subprocess.run(service.berthctl("check"), capture_output=True,
                                     text=True).stderr


def test_an_old_copy_of_the_nodes_database_is_brought_up_to_date(service, folder):
    grown, fenced = service.volume("grown", MIB), service.volume("fenced").export()
    service.blockd.stop()
    shutil.copytree(service.blockd.state_dir, folder / "old")
    service.blockd.start()
    fenced.detach()
    grown.client.expect(200, "PATCH", grown.route, {"size_bytes": 2 * MIB})
    new = service.volume("new", MIB, tenant="late")
    write(new, b"n" * MIB)
    lost = new.export()
    service.blockd.stop()
    shutil.rmtree(service.blockd.state_dir)
    (folder / "old").rename(service.blockd.state_dir)
    service.blockd.start()

    status, findings = check(service, "--repair")
    assert status == 0 and [kind for kind, _ in findings] == [
        "stray_attachment", "stray_session", "lost_attachment", *["lost_record"] * 3]
    assert check(service) == (0, {})
    assert errno_of(fenced.connect) and errno_of(lost.connect)
    assert read(new) == b"n" * MIB and read(grown) == bytes(2 * MIB)


def test_an_orphan_whose_deletion_was_refused_stays(service):
    export = service.volume().export()
    for table in ("attachments", "sessions", "volumes"):
        service.sql(f"DELETE FROM {table}")
    service.operator.refused(409, "in_use", "DELETE", f"/v1/orphans/{export.volume.id}")
    check(service, "--repair")
    assert check(service) == (4, {("orphan", export.volume.id): False})


def test_changes_during_a_check_are_no_differences(service):
    service.tenant("acme")
    stop = threading.Event()

    def churn():
        while not stop.is_set():
            volume = service.volume(size=MIB)
            service.operator.expect(200, "PATCH", volume.route, {"size_bytes": 2 * MIB})
            volume.export().detach()
            service.operator.delete(snapshot(volume))
            service.operator.delete(volume.route)

    service.operator.expect(200, "PATCH", TENANT, {"requests_per_second": 100000})
    work = in_background(churn)
    try:
        for _ in range(100):
            assert service.operator.expect(200, "POST", "/v1/checks", {"repair": True})[
                "findings"] == []
    finally:
        stop.set()
        work.result()


@pytest.mark.own_pools
def test_a_report_is_bounded_and_pages_through_a_large_pool(service):
    volume = service.volume()
    for number in range(4100):
        (service.blockd.pool / f"snp_{number:024x}").touch()
    report = service.operator.expect(200, "POST", "/v1/checks")
    assert report["more"] and len(report["findings"]) == 1000
    assert volume.id not in json.dumps(report)
