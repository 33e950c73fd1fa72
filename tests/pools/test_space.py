"""Full pools, thick volumes and the overcommit ratio."""

import nbd
import pytest

from api.cloud import TENANT, VOLUMES
from harness import faults
from harness.contents import opened, snapshot
from harness.daemons import wait_until
from harness.export import errno_of
from harness.service import MIB

BLOCK = b"x" * MIB


def fill(handle):
    """Returns the offset of the first large write that found no room, after small ones have taken
    the rest."""
    offset = 0
    while not (error := errno_of(handle.pwrite, BLOCK, offset)):
        offset += MIB
    assert error == "ENOSPC"
    small = offset + MIB
    while not errno_of(handle.pwrite, BLOCK[:4096], small):
        small += 4096
    return offset


@pytest.mark.parametrize("filesystem", ["xfs", "ext4", "file", "loop512"])
def test_a_full_pool_fails_only_writes_that_need_space_and_recovers(start, filesystem):
    service = start(filesystem)
    thick, spare = service.volume("thick", 128 * MIB, thick=True), service.volume("spare")
    thin = service.volume("thin", 1024 * MIB)
    client = thin.client
    with opened(spare) as handle:
        for offset in range(0, 64 * MIB, MIB):
            handle.pwrite(BLOCK, offset)

    with opened(thin) as handle, opened(thick) as safe:
        end = fill(handle)
        assert service.operator.get("/v1/pools/default")["full"]
        assert {each["name"]: each["health"] for each in client.items(VOLUMES)} == {
            "thick": "ok", "thin": "pool_full", "spare": "pool_full"}
        assert "full" in client.refused(
            507, "no_space", "POST", VOLUMES, {"name": "more", "size_bytes": MIB})
        assert handle.pread(MIB, 0) == BLOCK
        handle.pwrite(BLOCK, 0)

        safe.trim(128 * MIB, 0)
        assert errno_of(handle.pwrite, BLOCK * 2, 1000 * MIB) == "ENOSPC"
        for offset in range(0, 128 * MIB, 8 * MIB):
            safe.pwrite(BLOCK * 8, offset, nbd.CMD_FLAG_FUA)

        handle.trim(4 * MIB, MIB)
        assert handle.pread(MIB, MIB) == bytes(MIB)
        wait_until(lambda: not errno_of(handle.pwrite, BLOCK, end), "the discarded space")
        client.delete(spare.route)
        wait_until(lambda: client.get(thin.route)["health"] == "ok", "the deleted space")
        handle.pwrite(BLOCK * 16, 1000 * MIB)


@pytest.mark.parametrize("filesystem", ["xfs", "loop4096"])
def test_a_thick_volume_keeps_its_space_through_zeroing_growth_and_snapshots(start, filesystem):
    service = start(filesystem)
    volume = service.volume(size=32 * MIB, thick=True)

    def free():
        return service.operator.get("/v1/pools/default")["free_bytes"]

    with opened(volume) as handle:
        handle.pwrite(BLOCK * 16, 0)
        handle.zero(8 * MIB, 0)
        assert handle.pread(8 * MIB, 0) == bytes(8 * MIB) and volume.allocated() >= 32 * MIB
        volume.client.expect(200, "PATCH", volume.route, {"size_bytes": 64 * MIB})
        assert volume.allocated() >= 64 * MIB
        before = free()
        snapshot(volume)
        assert before - free() >= 8 * MIB

    for method, route, body in [("PATCH", volume.route, {}),
                                ("POST", VOLUMES, {"name": "huge", "thick": True})]:
        volume.client.refused(507, "no_space", method, route, body | {"size_bytes": 400 * MIB})
    assert volume.client.get(f"{TENANT}/usage")["capacity_bytes"] == 128 * MIB


@pytest.mark.parametrize("thick", [False, True])
def test_a_copy_that_does_not_fit_never_fills_the_pool(start, thick):
    service = start("ext4")
    volume = service.volume(size=200 * MIB, thick=thick)
    with opened(volume) as handle:
        for offset in range(0, 200 * MIB, 8 * MIB):
            handle.pwrite(BLOCK * 8, offset)
    with faults.injected(service.blockd, "pwrite64", "delay_exit=1us", "berth-copier"):
        volume.client.request("POST", f"{volume.route}/snapshots", {"name": "snap"})
        wait_until(lambda: not volume.client.items(f"{TENANT}/snapshots"), "the undo")
    assert volume.client.items(f"{TENANT}/audit")[-1]["code"] == "no_space"
    trace = service.blockd.log_path.with_suffix(".trace").read_text()
    wait_until(lambda: len(list(service.blockd.pool.glob("snp_*"))) == 0, "the clean-up")
    free = service.operator.get("/v1/pools/default")["free_bytes"]
    assert "ENOSPC" not in trace and ("pwrite64" in trace) == thick
    assert trace.count("pwrite64") * MIB <= free - 31 * MIB


@pytest.mark.parametrize("filesystem", ["xfs", "file"])
def test_the_overcommit_ratio_bounds_thin_volumes_and_snapshots(start, filesystem):
    service = start(filesystem)
    pool = service.operator.expect(200, "PATCH", "/v1/pools/default", {"overcommit_ratio": 2.5})
    client = service.volume("thick", 100 * MIB, thick=True).client
    room = int((pool["total_bytes"] - 100 * MIB) * 2.5) // 4096 * 4096
    [shown] = client.items(f"{TENANT}/capacity")
    assert room * 0.87 < shown["thin_bytes"] <= room and shown["reflinks"]

    client.refused(507, "no_space", "POST", VOLUMES,
                   {"name": "probe", "size_bytes": shown["thin_bytes"] + 4096})
    service.operator.create(VOLUMES, name="probe", size_bytes=room - 3 * MIB)
    volume = service.volume("thin", 2 * MIB)
    for route, body in [(VOLUMES, {"size_bytes": 2 * MIB}), (f"{volume.route}/snapshots", {}),
                        (VOLUMES, {"size_bytes": MIB, "thick": True})]:
        client.refused(507, "no_space", "POST", route, {"name": "more"} | body)
    service.volume("last", MIB)
    pool = service.operator.expect(200, "PATCH", "/v1/pools/default", {"overcommit_ratio": None})
    assert (pool["thin_bytes"], pool["thick_bytes"]) == (room, 100 * MIB)
    snapshot(volume)
