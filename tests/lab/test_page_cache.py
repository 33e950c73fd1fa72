"""The case of pools/test_page_cache.py that needs Linux 6.12."""

import pytest

from harness import kernel
from harness.contents import snapshot
from harness.pieces import write_in_pieces, writers
from harness.service import MIB


@pytest.mark.one_kernel
def test_two_writers_share_blocks_that_are_larger_than_a_page(
        start, loop_disk, scratch, folder, cleanup):
    node = loop_disk()
    kernel.run("mkfs.xfs", "-q", "-b", "size=16384", node)
    pool = cleanup.enter_context(kernel.mounted(node, scratch / "mounted"))
    service = start(pool, arguments=["--nbd", f"unix:{folder}/nbd.sock"])
    volume = service.volume(size=MIB, block_bytes=4096)
    handles = writers(volume, 2)
    snapshot(volume)
    write_in_pieces(handles, [4096, 16384], rounds=100)
