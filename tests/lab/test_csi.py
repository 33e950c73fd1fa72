"""Volumes through berth-csi, from their creation to their end. Every call is made twice."""

import errno
import os
import signal

import pytest

from harness import csi, kernel, nvme
from harness.agent import stacks
from harness.cluster import mounts_under
from harness.service import MIB
from lab.cases import OVER_ALL

pytestmark = pytest.mark.host

DATA = b"d" * 4096


def write_durably(path, data):
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


@pytest.mark.parametrize("fs_type, size", [("ext4", 32 * MIB), ("xfs", 304 * MIB)])
def test_a_filesystems_whole_life(cluster, fs_type, size):
    service, controller, use = cluster.service, cluster.controller, csi.filesystem(fs_type)
    h1, h2 = cluster.node("h1"), cluster.node("h2")
    assert h1.NodeGetInfo().node_id == "h1"
    volume = cluster.claim("data", use, size)
    write_durably(volume.use_on(h1) / "file", DATA)
    assert kernel.run("findmnt", "-no", "FSTYPE", volume.target) == f"{fs_type}\n"
    [device] = kernel.devices()
    session_name = device.attribute("rnbd/session")

    snapshot = controller.CreateSnapshot(source_volume_id=volume.handle, name="monday").snapshot
    write_durably(volume.target / "file", b"later")
    restored = cluster.claim("restored", use, size + 64 * MIB,
                             volume_content_source={"snapshot": {"id": snapshot.snapshot_id}})
    twin = cluster.claim("twin", use, size, volume_content_source={"volume": {"id": volume.handle}})
    assert (restored.use_on(h1) / "file").read_bytes() == DATA
    assert (twin.use_on(h1) / "file").read_bytes() == b"later"

    space, inodes = volume.do("Stats").usage
    assert 0 < space.used < space.available < space.total < size and inodes.used > 1
    assert restored.do("Stats").usage[0].total > space.total + 48 * MIB
    volume.refuses("OUT_OF_RANGE", "Expand", capacity_range={"required_bytes": size + 64 * MIB})
    volume.grow(size + 64 * MIB)
    assert volume.do("Expand").capacity_bytes == size + 64 * MIB
    assert volume.do("Stats").usage[0].total > space.total + 48 * MIB and not volume.trouble()

    (volume.target / "unflushed").write_bytes(DATA)
    volume.leave()
    assert not volume.target.exists()
    assert (volume.use_on(h2) / "unflushed").read_bytes() == DATA
    for claim in (volume, restored, twin):
        claim.leave()
        controller.DeleteVolume(volume_id=claim.handle)
    controller.DeleteSnapshot(snapshot_id=snapshot.snapshot_id)
    assert not (mounts_under(cluster.root) or stacks() or kernel.devices())
    assert service.operator.get("/v1/tenants/acme/usage")["capacity_bytes"] == 0
    for plugin in (controller, h1, h2):
        assert "berth_" not in plugin.log() and session_name[-20:] not in plugin.log()


@OVER_ALL
def test_a_block_volumes_whole_life_for_another_tenant(cluster, protocol):
    secret = {"tenant": "beta", "token": cluster.service.tenant("beta").token}
    volume = cluster.claim("raw", csi.block("SINGLE_NODE_MULTI_WRITER"), MIB, secrets=secret,
                           parameters={"protocol": protocol})
    volume.use_on(cluster.node())
    second = cluster.root / "second"
    volume.do("Publish", target_path=str(second), readonly=True)
    os.close(os.open(volume.target, os.O_RDWR | os.O_EXCL))
    assert kernel.errno_of(volume.device(second).write, DATA) in (errno.EPERM, errno.EACCES)

    volume.grow(2 * MIB)
    volume.do("Expand")
    volume.device().write(DATA, MIB)
    assert volume.device(second).read(4096, MIB) == DATA
    assert [usage.total for usage in volume.do("Stats").usage] == [2 * MIB]

    volume.do("Unpublish", target_path=str(second))
    with volume.target.open("rb"):
        assert "in use" in volume.refuses("FAILED_PRECONDITION", "Unpublish")
    volume.leave()
    assert cluster.service.blockd.stored(volume.id, 2 * MIB) == (
        bytes(MIB) + DATA + bytes(MIB - 4096))
    assert not (mounts_under(cluster.root) or stacks() or nvme.controllers() or second.exists())


def test_a_mounted_load_sees_no_error_whichever_program_is_killed(cluster):
    node, service = cluster.node(), cluster.service
    volume = cluster.claim("data", csi.filesystem(), 32 * MIB)
    (volume.use_on(node) / "file").write_bytes(bytes(4 * MIB))
    with kernel.verified_load(volume.stack(), volume.target / "file") as await_progress:
        node.stop(signal.SIGTERM)
        await_progress()
        for victims in ([service.blockd], [node, service.api, service.blockd]):
            if not node.process:
                node.start()
            for victim in victims:
                victim.kill()
            for victim in victims:
                victim.start()
            await_progress()
    volume.do("Stage", "Publish")
    assert mounts_under(cluster.root) == [str(volume.staging), str(volume.target)]
    service.api.stop()
    volume.do("Unpublish", "Unstage")
    assert not kernel.devices()
