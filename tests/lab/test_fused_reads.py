"""Who gets fused reads, and that they carry the same data."""

import errno
import json
import os
import subprocess

import pytest

from harness import kernel
from harness.agent import Agent
from harness.service import ADDRESSES, MIB

KERNEL_TAKES_THEM = not os.uname().release.startswith("6.1.")


def is_fused(volume):
    [attachment] = volume.client.items(f"{volume.route}/attachments")
    return volume.client.get(f"{volume.route}/attachments/{attachment['id']}")["fused_reads"]


def messages_received():
    [link] = json.loads(kernel.run("rdma", "-j", "statistic", "show", "link", "rxe0/1"))
    return link["rdma_recvs"]


def messages_in_100_reads(device):
    before = messages_received()
    for _ in range(100):
        device.read(4096)
    return messages_received() - before


def test_berthctl_and_the_agent_ask_only_on_a_kernel_that_takes_them(service):
    by_hand, without, kept = (service.volume(name) for name in ("by-hand", "without", "kept"))
    service.map_with_berthctl("by-hand", "--dedicated").read(4096)
    service.map_with_berthctl("without", "--dedicated", "--no-fused-reads").read(4096)
    with Agent(service) as agent:
        agent.attach(kept)[1].read(4096)
        assert list(map(is_fused, (by_hand, without, kept))) == [
            KERNEL_TAKES_THEM, False, KERNEL_TAKES_THEM]
    with Agent(service, "--fused-reads", "never") as agent:
        agent.await_device(kept).read(4096)
        assert not is_fused(kept)


def test_always_is_refused_on_a_kernel_that_would_hang(service):
    volume = service.volume()
    with Agent(service, "--fused-reads", "always") as agent:
        volume.attach()
        if KERNEL_TAKES_THEM:
            agent.await_device(volume).read(4096)
        else:
            agent.await_log("fused reads would hang")
        assert is_fused(volume) == bool(kernel.devices()) == KERNEL_TAKES_THEM


def test_berthctl_hands_out_no_line_that_would_hang_this_machine(service):
    def attach(volume, *host):
        service.volume(volume)
        return subprocess.run(service.berthctl("volume", "attach", volume, "--fused-reads", *host),
                              capture_output=True, text=True)

    for result in (attach("a"), attach("b", "--host", "h1"),
                   attach("c", "--host", os.uname().nodename)):
        assert ("-fused " in result.stdout) == KERNEL_TAKES_THEM
        assert ("would hang" in result.stderr) != KERNEL_TAKES_THEM
    result = attach("d", "--host", "elsewhere")
    assert "-fused " in result.stdout
    assert "check the kernel of elsewhere" in result.stderr


@pytest.mark.parametrize("keys", ["plain", "per-io"])
def test_a_session_keeps_its_kind_of_reads_until_it_is_mapped_anew(start, keys):
    service = start(rdma=[f"{address},keys={keys}" for address in ADDRESSES])
    first = service.volume("first").attach(fused_reads=KERNEL_TAKES_THEM)
    device = first.map()
    kernel.verify(device.node, "--bsrange=512-1M", "--size=16M")
    service.restart()

    second = service.volume("second", MIB).attach(fused_reads=not KERNEL_TAKES_THEM)
    assert is_fused(second.volume) == KERNEL_TAKES_THEM
    device.reconnect()
    assert second.map().read(512) == bytes(512)
    first.detach()
    assert kernel.errno_of(device.read, 4096) == errno.EREMOTEIO

    kernel.unmap_all()
    second.replace_credential()
    second.map()
    assert not is_fused(second.volume)


def test_a_fused_read_is_one_message_fewer(service):
    plain = messages_in_100_reads(service.volume("plain").attach("h1").map())
    asking = service.volume().attach("h2", fused_reads=KERNEL_TAKES_THEM)
    fused = messages_in_100_reads(asking.map())
    assert round((plain - fused) / 100) == KERNEL_TAKES_THEM
