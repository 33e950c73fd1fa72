"""A compute host that is frozen in the middle of its writes, detached, and woken."""

from harness import kernel, soak
from harness.daemons import wait_until
from harness.peer import OWN_ADDRESS
from harness.service import MIB

SIZE = 2 * MIB
WRITE = kernel.fio_command("/dev/rnbd0", "--rw=randwrite", "--bs=16k", "--iodepth=16",
                           "--buffer_pattern=0xaa", "--time_based", "--runtime=60")
TRY_AGAIN = """
for path in /sys/class/rtrs-client/*/paths/*; do echo 1 >$path/reconnect; done
echo 1 >/sys/block/rnbd0/rnbd/remap_device
dd if=/dev/urandom of=/dev/rnbd0 bs=4k count=1 oflag=direct && echo landed
echo force >/sys/block/rnbd0/rnbd/unmap_device
"""


def test_no_late_write_of_a_frozen_host_lands(start, peer):
    service, dice = start(rdma=[OWN_ADDRESS]), soak.dice()
    for turn in range(soak.rounds(2)):
        volume = service.volume(f"disk{turn}", SIZE)
        # With another volume, the old host's session outlives the detach, and can reconnect.
        spare = service.volume(f"spare{turn}", SIZE).attach("h1")
        old = volume.attach("h1")
        assert peer.run(f"echo {old.line} >/sys/class/rnbd-client/ctl/map_device") == ""
        finish_writing = peer.start(" ".join(WRITE))
        writes = dice.randrange(20, 100)
        wait_until(lambda: volume.io()["write"]["total"]["operations"] > writes, "its writes")

        data = dice.randbytes(SIZE)
        with peer.frozen():
            old.detach()
            if turn % 2:
                service.blockd.kill()
                service.blockd.start()
            new = volume.attach("h2").map()
            new.write(data)
        assert "error" in finish_writing()
        assert "landed" not in peer.run(TRY_AGAIN)
        assert new.read(SIZE) == data
        new.unmap()
        volume.client.delete(f"{volume.route}/attachments")
        spare.detach()
