"""The node is killed at each step of each call that changes something, and the repeat converges."""

import itertools
import os

import pytest

from harness import csi, kernel
from harness.agent import RUN_STATE, stacks
from harness.cluster import forget_mounts, loop_devices, mounts_under
from harness.daemons import wait_until
from harness.faults import Crasher
from harness.service import MIB
from lab.cases import ON_FILES

pytestmark = [pytest.mark.host, pytest.mark.one_kernel]

DATA = b"d" * 4096


@pytest.fixture
def survive(cluster, request):
    """Returns whether the call has that many steps. Its requests count only if asked for."""
    def kill_and_repeat(volume, method, step):
        return node.survives(crasher, step, volume.name_of(method), **volume.fields(method))[0]

    node = kill_and_repeat.node = cluster.make_node("h1", "--poll", "1h")
    crasher = Crasher(node, **getattr(request, "param", {"CRASH_OFFLINE": "1"}))
    cluster.enter_context(node)
    return kill_and_repeat


def assert_nothing_is_left(cluster):
    assert not (mounts_under(cluster.root) or stacks() or kernel.devices())
    assert not list(RUN_STATE.glob("csi/h1/vol_" + "?" * 24))


@ON_FILES
def test_staging_and_unstaging_a_filesystem(cluster, survive):
    for step in itertools.count(1):
        volume = cluster.claim(f"v{step}", csi.filesystem()).attach(survive.node)
        was_killed = survive(volume, "Stage", step)
        assert mounts_under(cluster.root) == [str(volume.staging)]
        (volume.staging / "file").write_bytes(DATA)
        assert survive(volume, "Unstage", step) or step > 4
        assert_nothing_is_left(cluster)
        assert DATA in volume.file.read_bytes()
        if not was_killed:
            break
    assert step > 12


def test_staging_and_unstaging_a_journal_that_is_replayed_aside(cluster, survive):
    source = cluster.claim("source", csi.filesystem())
    (source.use_on(survive.node) / "file").write_bytes(DATA)
    os.sync()
    copy = cluster.claim("copy", csi.filesystem(mode="SINGLE_NODE_READER_ONLY"),
                         volume_content_source={"volume": {"id": source.handle}})
    source.leave()
    copy.attach(survive.node)
    for step in itertools.count(1):
        was_killed = survive(copy, "Stage", step)
        assert (copy.staging / "file").read_bytes() == DATA and len(loop_devices()) == 1
        survive(copy, "Unstage", step)
        assert_nothing_is_left(cluster)
        assert not list(copy.staging.glob("*"))
        wait_until(lambda: not loop_devices(), "the scratch device to go")
        if not was_killed:
            break
    assert step > 12


@pytest.mark.parametrize("use", [csi.filesystem(), csi.block()], ids=["filesystem", "block"])
def test_publishing_growing_and_unpublishing(cluster, survive, use):
    volume = cluster.claim("data", use).attach(survive.node)
    totals = [0]
    for step in itertools.count(1):
        volume.do("Stage")
        kills = [survive(volume, "Publish", step)]
        assert mounts_under(cluster.root).count(str(volume.target)) == 1
        volume.grow((16 + step) * MIB)
        kills.append(survive(volume, "Expand", step))
        totals.append(volume.do("Stats").usage[0].total)
        assert totals[-1] > totals[-2]
        if "block" in use:
            volume.device().write(DATA, (15 + step) * MIB)
        kills.append(survive(volume, "Unpublish", step))
        assert not volume.target.exists()
        if "block" in use:
            kills.append(survive(volume, "Unstage", step))
            assert_nothing_is_left(cluster)
        assert all(kills) or step > 1
        if not any(kills):
            break


@pytest.mark.parametrize("survive", [{}], ids=["with requests"], indirect=True)
def test_staging_after_a_reboot_has_spent_the_credential(cluster, survive):
    def reboot():
        survive.node.kill()
        forget_mounts(cluster.root)
        survive.node.start()

    volume = cluster.claim("data", csi.block())
    volume.use_on(survive.node)
    volume.device().write(DATA)
    for step in itertools.count(1):
        reboot()
        was_killed = survive(volume, "Stage", step)
        volume.do("Publish")
        assert volume.device().read(4096) == DATA and len(kernel.devices()) == 1
        if not was_killed:
            break
    assert step > 12
    reboot()
    volume.leave()
    assert not volume.target.exists()
