"""XFS uses the page cache for a direct write to part of a block of a file that has been reflinked.
If a direct write to the same page ends meanwhile, Linux reports a lost write at the next sync.

Blocks of 1 KiB in pages of 4 KiB stand in for blocks of 4 KiB in pages of 64 KiB."""

import pytest

from harness import kernel
from harness.contents import snapshot
from harness.disk_pools import new_disk_pool
from harness.pieces import write_beside_a_rival, write_in_pieces, writers
from harness.service import MIB, Service


def new_volume(cleanup, folder, pool):
    service = Service(folder, pool, (), ["--nbd", f"unix:{folder}/nbd.sock"])
    return cleanup.enter_context(service).volume(size=MIB)


def test_one_writer_mixes_whole_and_partial_blocks_of_a_page(cleanup, folder, make_pool):
    volume = new_volume(cleanup, folder, make_pool("xfs", options=["-b", "size=1024"]))
    handles = writers(volume, 1)
    snapshot(volume)
    write_in_pieces(handles, [512, 1024])


@pytest.mark.parametrize("block_bytes, count", [(1024, 1), (4096, 2)])
def test_a_disk_pool_works_in_a_file_that_has_been_copied(
        cleanup, folder, make_pool, block_bytes, count):
    xfs = make_pool("xfs", options=["-b", f"size={block_bytes}"])
    pool = cleanup.enter_context(new_disk_pool(xfs / "disk", size=128 * MIB))
    kernel.run("cp", "--reflink=always", pool.path, xfs / "copy")
    volume = new_volume(cleanup, folder, pool)
    assert volume.client.get(volume.route)["block_bytes"] == 512
    write_in_pieces(writers(volume, count), [512, block_bytes])


@pytest.mark.invariant(4)
@pytest.mark.parametrize("kind", ["sparse", "loop512", "loop4096"])
def test_padding_a_sector_to_a_block_does_not_undo_another_writers_block(
        cleanup, folder, make_pool, kind):
    pool = cleanup.enter_context(new_disk_pool(make_pool("xfs") / "disk", kind, size=128 * MIB))
    service = cleanup.enter_context(Service(folder, pool, (), ["--nbd", f"unix:{folder}/nbd.sock"]))
    write_beside_a_rival(*writers(service.volume(size=MIB, block_bytes=512), 2))
