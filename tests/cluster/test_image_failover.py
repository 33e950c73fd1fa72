"""`volume import` and `export` follow their volume to another node."""

import random

import pytest

from cli.runner import Berthctl, finish
from harness.contents import read, write
from harness.daemons import wait_until
from harness.service import MIB


@pytest.mark.long_tail
def test_both_leave_a_frozen_node_for_its_heir(wary_fleet, ceph_pool, folder):
    fleet, data = wary_fleet, random.Random(1).randbytes(32 * MIB)
    sleeper, heir = fleet.add_nodes(2, pool=ceph_pool)
    target, source = (fleet.volume_on(sleeper, name, len(data)) for name in ("target", "source"))
    write(source, data)
    (folder / "in").write_bytes(data)
    target.set_qos({"write_iops": {"limit": 1}})
    source.set_qos({"read_iops": {"limit": 1}})
    ctl = Berthctl(fleet.api.address, BERTH_TOKEN_FILE=fleet.api.token_file, BERTH_TENANT="acme")
    importing = ctl.start("volume", "import", "target", "--file", folder / "in")
    exporting = ctl.start("volume", "export", "source", "--file", folder / "out")
    wait_until(lambda: target.io()["write"]["total"]["bytes"] >= 2 * MIB, "writes")
    wait_until(lambda: any(path.stat().st_size for path in folder.glob("out*")), "a read")
    with sleeper.frozen():
        assert importing.poll() is None and exporting.poll() is None
        for volume in target, source:
            wait_until(lambda: fleet.node_of(volume) is heir, "the failover")
            volume.set_qos({"write_iops": None, "read_iops": None})
        finish(importing, 0)
        finish(exporting, 0)
        assert (folder / "out").read_bytes() == read(target) == data
        write(target, bytes(reversed(data)))
    sleeper.await_log("has been taken over by another node")
    assert read(target) == bytes(reversed(data))
