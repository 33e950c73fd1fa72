"""A write-back volume whose cache cannot be written."""

import pytest

from harness import kernel
from harness.service import Service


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
