"""A compute host that is frozen in the middle of its writes, detached, and woken."""

import shlex

import pytest

from harness import kernel, nvme, soak
from harness.daemons import wait_until
from harness.peer import OWN_ADDRESS
from harness.service import MIB, NVME, RNBD, TCP_TLS
from lab.cases import over_every_fabric

SIZE = 2 * MIB
WRITE = " ".join(kernel.fio_command("$DEVICE", "--rw=randwrite", "--bs=16k", "--iodepth=16",
                                    "--buffer_pattern=0xaa", "--time_based", "--runtime=60"))
LATE_WRITE = "dd if=/dev/urandom of=$DEVICE bs=4k count=1 oflag=direct conv=nocreat && echo landed"
TRY_RNBD_AGAIN = f"""
for path in /sys/class/rtrs-client/*/paths/*; do echo 1 >$path/reconnect; done
echo 1 >/sys/block/rnbd0/rnbd/remap_device
{LATE_WRITE}
echo force >/sys/block/rnbd0/rnbd/unmap_device
"""
TRY_NVME_AGAIN = f"""
nvme reset /dev/nvme0
{LATE_WRITE}
echo 1 >/sys/class/nvme/nvme0/delete_controller
"""


@pytest.fixture(autouse=True)
def tlshd_on_peer(peer, protocol, cleanup):
    if protocol is TCP_TLS:
        finish = peer.start(
            f"echo $BASHPID >$TMPDIR/tlshd.pid; exec {shlex.join(nvme.tlshd_command())}")
        cleanup.callback(lambda: print(peer.run("kill $(<$TMPDIR/tlshd.pid)"), finish()))
        nvme.await_tlshd(lambda: peer.run("cat /proc/net/netlink"))


def map_on(peer, attachment, protocol):
    """Returns the start of a script that names the device."""
    if protocol == RNBD:
        assert peer.run(f"echo {attachment.line} >/sys/class/rnbd-client/ctl/map_device") == ""
        return "DEVICE=/dev/rnbd0\n"
    arguments = [*attachment.nvme["connect_args"], *attachment.connect_options()]
    connect = shlex.join([nvme.program_for(arguments), "connect", *arguments])
    assert peer.run(f"modprobe -a {protocol} hmac sha256; {connect} >/dev/null") == ""
    find = f"grep -ls {attachment.nvme['namespace_uuid']} /sys/block/nvme0n*/uuid"
    return f"DEVICE=/dev/{wait_until(lambda: peer.run(find), 'the device').split('/')[3]}\n"


@pytest.mark.invariant(5)
@pytest.mark.seeded
@over_every_fabric(RNBD, NVME)
def test_no_late_write_of_a_frozen_host_lands(start, peer, protocol):
    service, dice = start(rdma=[OWN_ADDRESS]), soak.dice()
    for turn in range(soak.rounds(2)):
        volume = service.volume(f"disk{turn}", SIZE)
        # With another volume, the old host's session outlives the detach, and can reconnect.
        spare = service.volume(f"spare{turn}", SIZE).attach("h1")
        old = volume.attach("h1")
        device = map_on(peer, old, protocol)
        finish_writing = peer.start(device + WRITE)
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
        assert "landed" not in peer.run(
            device + (TRY_RNBD_AGAIN if protocol == RNBD else TRY_NVME_AGAIN))
        assert new.read(SIZE) == data
        new.unmap()
        volume.client.delete(f"{volume.route}/attachments")
        spare.detach()
