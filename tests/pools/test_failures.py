"""Disks that fail or stall."""

import pytest

from harness import kernel
from harness.daemons import Api, Blockd
from harness.service import MIB, Service
from harness.supervisor import Supervisor
from harness.threads import in_background


@pytest.mark.parametrize("occasion", ["detach", "stop"])
def test_a_failure_of_the_last_sync_is_remembered(folder, cleanup, make_pool, occasion):
    pool = make_pool("xfs")
    service = cleanup.enter_context(Service(
        folder, pool, (), ["--nbd", f"unix:{folder}/nbd.sock"], ",cache=writeback,io=buffered"))
    volume = service.volume()
    export = volume.export()
    export.connect().pwrite(b"a" * 4096, 0)
    kernel.run("xfs_io", "-xc", "shutdown", pool)
    if occasion == "detach":
        export.detach()
    service.blockd.stop()
    kernel.run("umount", pool)
    kernel.run("mount", "-o", "loop", folder / "xfs.image", pool)
    service.blockd.start()
    assert volume.client.get(volume.route)["health"] == "failed"


def test_a_stalled_state_disk_does_not_starve_the_watchdog(make_pool, folder):
    state = make_pool("xfs")
    node = Blockd(folder, arguments=["--state-dir", state])
    supervisor = Supervisor(folder, node)
    with node, Api(folder, node.socket) as api:
        api.operator().create("/v1/tenants", name="acme")
        kernel.run("fsfreeze", "--freeze", state)
        try:
            created = in_background(api.operator().request, "POST", "/v1/tenants/acme/volumes",
                                    {"name": "disk", "size_bytes": MIB})
            supervisor.await_feeding(8)
            assert not created.done()
        finally:
            kernel.run("fsfreeze", "--unfreeze", state)
        created.result()
    assert "is stuck" not in node.log()
